"""Ask the store whether a field of a result varies all the time, and to no effect."""

from collections import Counter, defaultdict
from itertools import combinations, pairwise

from agentrr.decision.compare import compare_decisions
from agentrr.diff import weights
from agentrr.diff.fields import Change
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.model import Json, Run, Span
from agentrr.model.paths import select
from agentrr.query.database import open_database
from agentrr.store.catalog import Catalog, stored_entries
from agentrr.store.entries import load
from agentrr.text.structure import parse_payload

_MOST_CALLS, _MOST_PAIRS = 400, 30
# The newest calls of a tool whose arguments several runs share.
_REPEATED_CALLS = f"""
    SELECT run_id, input, output FROM stored.spans
    WHERE step IS NOT NULL AND coalesce(tool, name) = ? AND output IS NOT NULL
        AND run_id IN (SELECT run_id FROM stored.runs WHERE origin <> 'forked')
    QUALIFY count(DISTINCT run_id) OVER (PARTITION BY input) > 2
    ORDER BY input = ? DESC, start_ns DESC, run_id LIMIT {_MOST_CALLS}"""


def varies_in_store(catalog: Catalog, options: CompareOptions, step: Span, change: Change) -> bool:
    """Whether one call gives this field other values, to and fro, in runs that decided alike.

    A value that changed once and then held is news, and so is a figure beyond the usual spread.
    """
    if len(change.path) < 2:
        return False
    with open_database(catalog) as database:
        rows = database.rows(_REPEATED_CALLS, [step.title, step.input or ""])
    by_call: dict[str, dict[str, Json]] = defaultdict(dict)
    for run_id, arguments, output in rows:
        for _, value in select(parse_payload(output), change.path[1:]):
            by_call[arguments][run_id] = value
    unusual = {
        call: len(values) - max(Counter(map(str, values.values())).values())
        for call, values in by_call.items()
    }
    # Among many calls, a rare fault strikes some twice by chance.
    if sum(unusual.values()) < weights.VARYING_OVERALL * sum(map(len, by_call.values())):
        return False
    recurs = sum(v == change.b for values in by_call.values() for v in values.values()) > 1
    by_spread: dict[bool, list[tuple[str, str]]] = {True: [], False: []}
    for call, values in by_call.items():
        switches = sum(x != y for x, y in pairwise(values.values()))
        if switches > 1 and min(switches, unusual[call]) >= weights.VARYING_SHARE * len(values):
            for a, b in combinations(list(values)[:_MOST_PAIRS], 2):
                by_spread[_is_as_far(values[a], values[b], change, recurs)].append((a, b))
    far, near = (pairs[:: len(pairs) // _MOST_PAIRS + 1] for pairs in by_spread.values())
    if not far:
        return False
    run_ids = [run_id for pair in far + near for run_id in pair]
    runs = {run.run_id: run for run in load(stored_entries(catalog, run_ids))}
    # If the field mattered, runs that differ in it would agree less often than those that do not.
    alike_far, alike_near = (
        sum(_decided_alike(runs[a], runs[b], options) for a, b in pairs) / (len(pairs) or 1)
        for pairs in (far, near)
    )
    return alike_far > 0 and alike_far >= weights.STILL_ALIKE * alike_near


def _is_as_far(x: Json, y: Json, change: Change, recurs: bool) -> bool:
    """Whether two stored values differ as the change does. Its new value may have recurred."""
    if all(
        isinstance(v, int | float) and not isinstance(v, bool) for v in (x, y, change.a, change.b)
    ):
        return bool(x != y and 2 * abs(x - y) >= abs(change.a - change.b))
    if bool(change.a) != bool(change.b):  # to find nothing is not to find something else
        return bool(x) != bool(y)
    # A label is ordinary only if this very value was seen to make no difference.
    if isinstance(change.b, bool) or str(change.b).replace("_", "").isalpha():
        return x != y and {str(x), str(y)} == {str(change.a), str(change.b)}
    return bool(x != y) and (not recurs or change.b in (x, y))


def _decided_alike(a: Run, b: Run, options: CompareOptions) -> bool:
    try:
        return compare_decisions(a, b, options).changed is False
    except AgentrrError:
        return False
