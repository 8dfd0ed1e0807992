"""Changed answers and unusual amounts, as hits and as the facts that their groups show."""

from collections import defaultdict
from typing import NamedTuple

import msgspec
import pyarrow as pa

from agentrr.analysis import changes, outliers
from agentrr.analysis.calls import CallRef
from agentrr.bundle.to_tables import text_array
from agentrr.decision.writes import ToolEffects
from agentrr.diff.options import CompareOptions
from agentrr.query.database import Database


class ChangeFacts(msgspec.Struct):
    arguments: str | None
    since_ns: int
    until_ns: int | None
    fields: list[changes.FieldChange]
    runs_before: int
    runs_after: int
    last_before: str  # the ids of the runs on either side of the change
    first_after: str


class RangeFacts(msgspec.Struct):
    field: str
    unit: str | None
    least: float  # of the unusual amounts
    most: float
    low: float  # of the usual ones
    median: float
    high: float
    usual_calls: int


class Unusual(NamedTuple):
    hits: str  # a SELECT
    changes: dict[str, list[ChangeFacts]]  # by the id of their group
    ranges: dict[str, list[RangeFacts]]


def find_unusual(database: Database, options: CompareOptions, effects: ToolEffects) -> Unusual:
    found = Unusual(
        "FROM work.unusual JOIN (SELECT run_id, step, seq FROM work.calls) USING (run_id, step)",
        defaultdict(list),
        defaultdict(list),
    )
    hits: dict[tuple[CallRef, str, str, str], None] = {}
    for change in changes.changed_answers(database, options, effects=effects):
        if change.is_reported:
            hits |= {(c, changes.PATTERN, change.tool, changes.DETAIL): None for c in change.new}
            found.changes[change.group_id].append(_change_facts(change))
    for far in outliers.outliers(database, options, effects=effects):
        hits |= {(call, outliers.PATTERN, far.tool, far.detail): None for call, _ in far.found}
        amounts = [amount for _, amount in far.found]
        usual = far.low, far.median, far.high, far.usual
        facts = RangeFacts(far.field, far.unit, min(amounts), max(amounts), *usual)
        found.ranges[str(far.group_id)].append(facts)
    rows = [(call.run_id, call.step, *group) for call, *group in hits]
    names = "run_id", "step", "pattern", "subject", "detail"
    columns = {name: text_array([row[at] for row in rows]) for at, name in enumerate(names)}
    database.keep_table("unusual", pa.table(columns))
    return found


def _change_facts(change: changes.AnswerChange) -> ChangeFacts:
    return ChangeFacts(
        arguments=change.arguments,
        since_ns=change.window[1],
        until_ns=change.until_ns,
        fields=change.fields,
        runs_before=change.old_calls,
        runs_after=len(change.new),
        last_before=change.last_old.run_id,
        first_after=change.new[0].run_id,
    )
