"""Fields that a run does not record, and that a decision may still turn on."""

import re
from collections.abc import Container, Sequence
from datetime import date
from itertools import combinations

from agentrr.analysis.baseline.cases import FEW_VALUES, Case, Column, Table, is_number
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.compare.differences import INPUT
from agentrr.model.paths import format_path
from agentrr.model.times import SECOND

DAYS_AGO, AGAINST = "days_ago", "against"  # keys that follow a recorded field's own
_MOST_PAIRED = 10
_EPOCH, _DAY = date(1970, 1, 1), 86_400 * SECOND


def derived_fields(cases: Sequence[Case], table: Table, odd: Container[Feature]) -> Table:
    """Each date's age when its run began, and whether one figure is above another.

    An odd field is left out, or its oddity would pass for the case's own data.
    """
    varied = {f: c for f, c in table.items() if f not in odd and len(set(c.values())) > FEW_VALUES}
    found: Table = {}
    for (step, cause, keys), column in varied.items():
        if 0 in (ages := _ages(cases, column)):
            found[step, cause, (*keys, DAYS_AGO)] = ages
    figures = [item for item in varied.items() if is_number(item[1][0])][:_MOST_PAIRED]
    for ((step, cause, keys), a), (other, b) in combinations(figures, 2):
        both = (at for at in a.keys() & b.keys() if is_number(a[at]) and is_number(b[at]))
        column = {at: "above" if a[at] > b[at] else "not above" for at in both}
        if len(set(column.values())) > 1:
            found[step, cause, (*keys, AGAINST, field_name(other))] = column
    return found


def field_name(feature: Feature) -> str:
    step, _, keys = feature
    return format_path(keys, None if step == INPUT else step)


def _ages(cases: Sequence[Case], column: Column) -> Column:
    ages = {}
    for at, value in column.items():
        start = cases[at].run.start_ns
        if start and isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value):
            try:
                ages[at] = start // _DAY - (date.fromisoformat(value[:10]) - _EPOCH).days
            except ValueError:
                continue
    return ages
