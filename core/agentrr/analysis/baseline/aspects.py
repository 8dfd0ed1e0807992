"""The respects in which other cases decided otherwise than case 0.

No two customers are paid the same sum, so whole decisions seldom agree. A decision is therefore
taken apart: its kind, each of its labels, and how each amount relates to the case's data.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from agentrr.analysis.baseline.cases import Case, Column, Table, is_number
from agentrr.analysis.baseline.oddities import far_values
from agentrr.analysis.baseline.rules import Agreement
from agentrr.decision.normal_form import Decided, NormalForm, normal_forms
from agentrr.decision.outcome import BARE, names_decision
from agentrr.decision.writes import ToolEffects
from agentrr.diff import weights
from agentrr.diff.noise import is_masked
from agentrr.diff.options import CompareOptions
from agentrr.model import Json
from agentrr.model.paths import Keys, format_path, parse_path
from agentrr.text.jsontext import loads

_MOST_LABELS, _MOST_DETAILS = 8, 6


@dataclass(frozen=True)
class Aspect:
    """A decision's kind is its named value or its set of writes. Its fields are within one kind."""

    respect: Literal["kind", "writes", "far_amount", "label", "proportion", "whole"]
    path: str | None  # for a field
    agrees: Agreement
    own: list[Json]  # case 0's values, or the tools that it wrote with
    is_asked_for: bool = False  # a label that repeats what each user said, so nobody decided it


def decisions_of(
    cases: Sequence[Case], options: CompareOptions
) -> tuple[dict[int, NormalForm], bool]:
    """The known decisions by case, and whether they are sets of writes."""
    effects = ToolEffects.of(options.tools, *(case.run for case in cases))
    found = normal_forms([Decided.of(case.run, options, effects) for case in cases], options)
    return {at: form for at, form in enumerate(found.forms) if form is not None}, found.by_writes


def find_aspects(
    cases: Sequence[Case],
    forms: dict[int, NormalForm],
    by_writes: bool,
    table: Table,
    in_order: Sequence[int],
) -> list[Aspect]:
    """Those in which some case differs, the most telling first."""
    kinds = {at: decision_kind(form, by_writes) for at, form in forms.items()}
    columns: dict[str, Column] = {}
    for at, form in forms.items():
        for path, value in decision_leaves(form) if kinds[at] == kinds[0] else ():
            columns.setdefault(path, {})[at] = value
    # A field that names the case is masked in most runs, and not in two tries at one case.
    columns = {
        path: column
        for path, column in columns.items()
        if 0 in column and 2 * sum(map(is_masked, column.values())) < len(column)
    }
    found = [
        Aspect("far_amount", path, {at: at in far for at in column}, [column[0]])
        for path, column in columns.items()
        if (far := far_values(column, in_order))
    ]
    own = list(kinds[0].values())
    found.append(Aspect("writes" if by_writes else "kind", None, _agreement(kinds), own))
    details = (_detail(path, column, table, cases) for path, column in columns.items())
    varying = (aspect for aspect in details if aspect and _varies(aspect))
    found += sorted(varying, key=lambda aspect: aspect.is_asked_for)[:_MOST_DETAILS]
    whole = Aspect("whole", None, _agreement(forms), [])
    return list(filter(_varies, found)) or list(filter(_varies, [whole]))


def decision_kind(form: NormalForm, by_writes: bool) -> dict[str, Json]:
    """What was decided, without its amounts and other details."""
    if by_writes:
        tools = (path.split("#")[0] for path in form if path != BARE)
        return {tool: tool.removeprefix("tool:") for tool in tools}
    return {
        path: loads(text)
        for path, text in form.items()
        if path == BARE or names_decision(tuple(map(str, parse_path(path).keys)))
        if not is_number(loads(text))
    }


def _detail(path: str, column: Column, table: Table, cases: Sequence[Case]) -> Aspect | None:
    distinct = len(set(column.values()))
    if distinct <= _MOST_LABELS and (distinct <= 2 or 3 * distinct <= len(column)):
        asked = {at for at, value in column.items() if cases[at].was_asked_for(value)}
        is_asked_for = 0 in asked and len(asked) >= weights.NEARLY_ALL * len(column)
        return Aspect("label", path, _agreement(column), [column[0]], is_asked_for)
    best: Column = {}
    most = max(weights.PROPORTIONAL * len(column), 2)
    for source in table.values() if is_number(column[0]) else ():
        ratios = {
            at: round(value / source[at], 2)
            for at, value in column.items()
            if is_number(value) and is_number(source.get(at)) and source[at]
        }
        count = max(Counter(filter(None, ratios.values())).values(), default=0)
        if 0 in ratios and count > most and len(set(source.values())) > _MOST_LABELS:
            best, most = ratios, count
    return Aspect("proportion", path, _agreement(best), [column[0]]) if best else None


def _agreement(column: Column) -> Agreement:
    return {at: value == column[0] for at, value in column.items()}


def _varies(aspect: Aspect) -> bool:
    return not all(aspect.agrees.values())


def decision_leaves(form: NormalForm) -> Iterator[tuple[str, Json]]:
    pending: list[tuple[str, Keys, Json]] = [(path, (), loads(text)) for path, text in form.items()]
    for path, keys, value in pending:
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [(path, (*keys, key), item) for key, item in items]
        else:
            rest = format_path(keys)
            yield path + ("." if rest[:1] not in ("", "[") else "") + rest, value
