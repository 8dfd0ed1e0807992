"""Numbers in tool calls that are far outside their usual range, such as cents taken for euros.

Amounts are unusual if all of this holds:

- They are under 45% of the calls, and typically 20 times above or below the median. None is within
  8 times.
- A nearly empty stretch, a factor of 3 wide, parts them from the others.
- That gap is wider than the spread of the others explains.

Zero, signs, and numbers named like ids, codes or times are left out.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from agentrr.analysis.calls import CallRef, group_id, is_one_of
from agentrr.analysis.decision_runs import stored_effects
from agentrr.analysis.triage import names
from agentrr.decision.writes import ToolEffects
from agentrr.diff import vocabulary, weights
from agentrr.diff.ignores import Place
from agentrr.diff.noise import mask_by_key
from agentrr.diff.options import CompareOptions
from agentrr.query.database import Database
from agentrr.query.views import literal
from agentrr.text.words import name_words

PATTERN = "unusual_amount"


_FEWEST_USUAL = 10
_VALLEY = math.log(3)  # the width of the nearly empty stretch between usual values and others
_NEAREST, _TYPICAL = math.log(8), math.log(20)  # from the median: each outlier, and their median
_SPREADS = 3  # their distance, against the spread of the usual values

_NUMBER = r"""["'](\w+)\\?["']:\s*(?:Decimal\()?\\?["']?(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)[\\"',}\s]"""
_UNIT = rf"""(?i)["']{vocabulary.UNIT_KEYS}\\?["']:\s*\\?["']([^"'\\]{{1,20}})"""


@dataclass(frozen=True)
class Outliers:
    tool: str
    side: Literal["input", "output"]
    field: str  # the number's own key
    unit: str | None
    low: float  # these four describe the usual values, without their signs
    median: float
    high: float
    usual: int
    is_above: bool
    found: list[tuple[CallRef, float]]  # oldest first
    is_reported: bool  # triage shows only the arguments of writes

    @property
    def detail(self) -> str:
        where = "above" if self.is_above else "below"
        return f"was called with {self.field} far {where} its usual range"

    @property
    def group_id(self) -> str | None:
        return group_id(PATTERN, self.tool, self.detail) if self.is_reported else None


def outliers(
    database: Database,
    options: CompareOptions,
    run_id: str | None = None,
    effects: ToolEffects | None = None,
) -> list[Outliers]:
    """Those in the arguments of writes. With a run, its own in any arguments or result."""
    effects = effects or stored_effects(database, options)
    own = f"run_id = {literal(run_id)}" if run_id else "true"
    called = database.rows(f"SELECT DISTINCT tool FROM work.calls WHERE {own}")
    tools = [t for (t,) in called if (run_id or effects.writes(t)) and not names.runs_commands(t)]
    if not tools:
        return []
    _keep_numbers(database, tools, ("input", "output") if run_id else ("input",))
    found = []
    for tool, side, field, unit, sizes in database.rows(f"""
        SELECT tool, side, field, unit, list(abs(value) ORDER BY abs(value)) FROM work.numbers
        GROUP BY tool, side, field, unit
        HAVING count(*) > {_FEWEST_USUAL}
            AND coalesce(max(abs(ln(abs(value)) - middle)) FILTER ({own}), 0) >= {_NEAREST}
        ORDER BY tool, side, field, unit"""):
        if not _is_amount(tool, side, field, options):
            continue
        logs = list(map(math.log, sizes))
        above, below = count_far_above(logs), count_far_above([-x for x in reversed(logs)])
        usual = sizes[below : len(sizes) - above]
        for is_above in [True] * bool(above) + [False] * bool(below):
            rows = database.rows(
                f"""SELECT run_id, step, start_ns, value FROM work.numbers
                WHERE {is_one_of("tool", [tool])} AND side = '{side}' AND field = ?
                    AND {is_one_of("coalesce(unit, '')", [unit or ""])}
                    AND abs(value) {">" if is_above else "<"} ?
                ORDER BY start_ns, run_id, seq""",
                [field, usual[-1] if is_above else usual[0]],
            )
            if run_id is None or any(row[0] == run_id for row in rows):
                calls = [(CallRef(*row[:3]), row[3]) for row in rows]
                extent = usual[0], usual[len(usual) // 2], usual[-1], len(usual)
                is_write = side == "input" and effects.writes(tool)
                found.append(Outliers(tool, side, field, unit, *extent, is_above, calls, is_write))
    return found


def _is_amount(tool: str, side: str, field: str, options: CompareOptions) -> bool:
    return not (
        name_words(field)[-1] in vocabulary.NO_AMOUNT_WORDS
        or mask_by_key(("output", field), None, 0)
        or options.ignores.hiding(Place((f"tool:{tool}",), (side, field)))
    )


def _keep_numbers(database: Database, tools: Sequence[str], sides: Sequence[str]) -> None:
    """By a pattern, since results are often Python's reprs, which SQL cannot parse."""
    texts = " UNION ALL ".join(
        f"SELECT run_id, seq, c.step, c.tool, c.start_ns, '{side}' AS side, {side} AS text "
        f"FROM (FROM work.calls WHERE failure IS NULL AND {is_one_of('tool', tools)}) c "
        "JOIN stored.spans USING (run_id, seq)"
        for side in sides
    )
    database.keep(
        "numbers",
        f"""SELECT *, median(ln(abs(value))) OVER (PARTITION BY tool, side, field, unit) AS middle
        FROM (
            SELECT * EXCLUDE (pair), pair.field AS field, try_cast(pair.value AS DOUBLE) AS value
            FROM (
                SELECT * EXCLUDE (text),
                    nullif(upper(regexp_extract(text, {literal(_UNIT)}, 1)), '') AS unit,
                    unnest(regexp_extract_all(text, {literal(_NUMBER)}, ['field', 'value'])) AS pair
                FROM ({texts})))
        WHERE value <> 0 AND isfinite(value)""",
    )


def count_far_above(logs: Sequence[float]) -> int:
    """How many of these sorted logarithms stand apart at the top.

    Amounts often have a long tail, so being large is not enough. A nearly empty stretch must part
    them from the rest, and they must be further off than the tail of the rest would reach.
    """
    total = len(logs)
    fewest = max(_FEWEST_USUAL, math.ceil(total * (1 - weights.MOST_OUTLIERS)))
    for cut in range(max(fewest, bisect_left(logs, logs[fewest // 2] + _NEAREST)), total):
        far = total - cut
        below = bisect_right(logs, logs[cut] - _VALLEY)
        median, typical = logs[below // 2], logs[cut + far // 2]
        if cut - below > far // 10 or below < fewest or logs[cut] - median < _NEAREST:
            continue
        gap, middle_half = logs[cut] - logs[below - 1], logs[below * 3 // 4] - logs[below // 4]
        if typical - median < max(_TYPICAL, _SPREADS * middle_half):
            continue
        # In a power law's tail, gaps between logarithms are exponential, and shrink with the rank.
        start, *tail = logs[below * 2 // 3 - 1 : below]
        length = sum(x - start for x in tail)
        is_plain = gap >= max(_TYPICAL, _SPREADS * (logs[below - 1] - median)) or length == 0
        if is_plain or (1 + far * gap / length) ** -len(tail) < weights.GAP_CHANCE:
            return far
    return 0
