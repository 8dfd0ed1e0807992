"""Compare a baseline with a candidate: their decisions, paths, success, errors and cost.

On shared tasks, the divergence is the larger of:

- how much likelier a baseline run is to disagree with a candidate run of its task than with another
  baseline run. Flips in both directions do not cancel, and the agent's own randomness is taken off.
  That needs some tasks that the baseline ran twice; without any, every flip counts;
- the share of the candidate's runs that would have to change for the two mixes to be equal (the
  total variation distance), with the baseline weighted to the candidate's tasks.

In the distance, values seen in under 10 runs and under 10% of each side count as one. `too_rare` is
what it would gain if they were kept apart; on shared tasks, at most the baseline's disagreement
with itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from agentrr.analysis.drift.agreement import (
    Agreement,
    Measured,
    SuccessRates,
    agreement,
    success,
    tallies,
)
from agentrr.analysis.drift.buckets import RunBucket
from agentrr.decision.failures import FAILURE_SQL
from agentrr.model import Json
from agentrr.query.database import Database
from agentrr.stats import Significance, independence

_MOST_VALUES = 20
_RARE_RUNS, _RARE_SHARE = 10, 0.1

_Pair = tuple[Mapping[Measured, int], Mapping[Measured, int]]  # one task's baseline and candidate


class Variant(msgspec.Struct):
    runs: int
    runs_with_errors: int
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    mean_input_tokens: float | None
    mean_output_tokens: float | None
    decision: Agreement | None
    path: Agreement | None
    success: SuccessRates | None


class ValueCounts(msgspec.Struct):
    value: Measured
    baseline: int
    candidate: int


class Shift(msgspec.Struct):
    """How the decisions, or the paths, differ between the variants."""

    values: list[ValueCounts]  # the most common
    baseline_runs: int  # those that recorded a value
    candidate_runs: int
    test: Significance
    divergence: float  # the share of candidate runs that depart from the baseline
    shared_tasks: int  # 0 if the divergence is over all runs, and not task by task
    compared_runs: int  # on the smaller side
    # Further shares of the candidate's runs that may depart, though the divergence cannot show it.
    too_rare: float  # their values were pooled
    on_other_tasks: float  # they look different, on tasks that the baseline did not run


class VariantComparison(msgspec.Struct):
    baseline: Variant
    candidate: Variant
    decision: Shift | None
    path: Shift | None
    success_test: Significance | None
    errors_test: Significance | None


def compare_variants(database: Database, buckets: Sequence[RunBucket]) -> VariantComparison:
    sides = [[bucket for bucket in buckets if bucket.candidate is side] for side in (False, True)]
    measured = database.rows(f"""
        SELECT count(*), count(*) FILTER (error IS NOT NULL OR run_id IN (
                SELECT run_id FROM stored.spans
                WHERE step IS NOT NULL AND {FAILURE_SQL} IS NOT NULL)),
            median(duration_ms), quantile_cont(duration_ms, 0.95),
            avg(input_tokens), avg(output_tokens)
        FROM work.chosen GROUP BY candidate ORDER BY candidate""")
    a, b = map(_variant, measured, sides)
    passes = [(v.success.runs.count, v.success.runs.total) if v.success else (0, 0) for v in (a, b)]
    return VariantComparison(
        baseline=a,
        candidate=b,
        decision=_shift(sides, "decision"),
        path=_shift(sides, "path"),
        success_test=_two_rates(*passes),
        errors_test=_two_rates((a.runs_with_errors, a.runs), (b.runs_with_errors, b.runs)),
    )


def _variant(measured: tuple[Json, ...], buckets: Sequence[RunBucket]) -> Variant:
    agreed = (agreement(buckets, measure) for measure in ("decision", "path"))
    values: Json = *measured, *agreed, success(buckets)
    return Variant(*values)


def _two_rates(a: tuple[int, int], b: tuple[int, int]) -> Significance | None:
    return independence([(a[0], b[0]), (a[1] - a[0], b[1] - b[0])])


def _shift(sides: Sequence[Sequence[RunBucket]], measure: str) -> Shift | None:
    before, after = (tallies(side, measure) for side in sides)
    a, b = _total(before.values()), _total(after.values())
    size_a, size_b = a.total(), b.total()
    values = sorted(a | b, key=lambda value: (-a[value] * size_b - b[value] * size_a, str(value)))
    if (test := independence([(a[value], b[value]) for value in values])) is None:
        return None
    shared = [task for task in after if task is not None and task in before]
    matched = [sum(sum(side[task].values()) for task in shared) for side in (before, after)]
    # Live traffic seldom repeats a task, and the few that it does are no fair sample.
    if 2 * matched[1] >= size_b:
        pairs = [(before[task], after[task]) for task in shared]
        (across, within), (distance, pooled) = _disagreement(pairs), _matched_distance(pairs)
        # Pooled values hide nothing where the baseline agrees with itself: then each flip counts.
        divergence, too_rare = max(across - within, distance), min(pooled, within)
        tasks, compared = len(shared), min(matched)
        others = b - _total(after[task] for task in shared)
        unmatched = sum(_distance(a, others)) * others.total() / size_b if others else 0
    else:
        divergence, too_rare = _distance(a, b)
        tasks, compared, unmatched = 0, min(size_a, size_b), 0
    shares = [ValueCounts(value, a[value], b[value]) for value in values[:_MOST_VALUES]]
    return Shift(shares, size_a, size_b, test, divergence, tasks, compared, too_rare, unmatched)


def _total(tasks: Iterable[Mapping[Measured, int]]) -> Counter[Measured]:
    total: Counter[Measured] = Counter()
    for tally in tasks:
        total.update(tally)
    return total


def _disagreement(pairs: Sequence[_Pair]) -> tuple[float, float]:
    """How likely a baseline run is to disagree with a candidate run, and with a baseline run.

    For variants that are alike the two are equal on average, however random the agent.
    """
    across = within = runs = repeated = 0.0
    for a, b in pairs:
        size_a, size_b = sum(a.values()), sum(b.values())
        runs += size_b
        across += size_b - sum(count * a.get(value, 0) for value, count in b.items()) / size_a
        if size_a > 1:
            repeated += size_b
            within += size_b * (1 - sum(n * (n - 1) for n in a.values()) / (size_a * (size_a - 1)))
    return across / runs, within / repeated if repeated else 0


def _matched_distance(pairs: Sequence[_Pair]) -> tuple[float, float]:
    """The distance between the variants, had the baseline run each task as often."""
    expected: dict[Measured, float] = defaultdict(float)
    seen: Counter[Measured] = Counter()
    for a, b in pairs:
        seen.update(b)
        for value, count in a.items():
            expected[value] += count * sum(b.values()) / sum(a.values())
    return _distance(expected, seen)


def _distance(a: Mapping[Measured, float], b: Mapping[Measured, float]) -> tuple[float, float]:
    """Total variation: the share of one sample that must move for it to look like the other.

    Which side a rare value fell on is mostly chance, so the rare values count as one. The
    second result is how much more the distance would be if they did not.
    """
    size_a, size_b = sum(a.values()), sum(b.values())
    shifts: dict[Measured | None, float] = defaultdict(float)
    unpooled = 0.0
    for value in {**a, **b}:
        old, new = a.get(value, 0), b.get(value, 0)
        is_rare = old + new < _RARE_RUNS and max(old / size_a, new / size_b) < _RARE_SHARE
        shifts[None if is_rare else value] += new / size_b - old / size_a
        unpooled += abs(new / size_b - old / size_a)
    pooled = sum(map(abs, shifts.values()))
    return round(pooled / 2, 12), round(max(unpooled - pooled, 0) / 2, 12)
