"""Measure the drift of a store's runs, and hold it to a gate."""

from collections import Counter
from typing import Literal

import msgspec

from agentrr.analysis.drift.agreement import (
    Agreement,
    DecisionCount,
    InconsistentTask,
    SuccessRates,
    agreement,
    decision_counts,
    inconsistent_tasks,
    success,
)
from agentrr.analysis.drift.buckets import DriftRequest, GateRule, bucket_runs, total_runs
from agentrr.analysis.drift.tree import PathNode, path_tree
from agentrr.analysis.drift.variants import VariantComparison, compare_variants
from agentrr.errors import AgentrrError
from agentrr.query.database import Database, open_database
from agentrr.stats import LEVEL, runs_to_bound
from agentrr.store.catalog import Catalog

_MOST_DECISIONS = 20
_RUNS_FOR_ZERO = 30  # no number of runs proves a rate of 0
_ROUNDING = 1e-12


class Gate(msgspec.Struct, kw_only=True):
    verdict: Literal["passed", "failed", "too_few_runs"] = "too_few_runs"
    measure: str  # decision or path
    divergence: float | None = None
    limit: float
    runs: int = 0
    runs_needed: int
    beyond_chance: bool = False  # the 95% interval is all on one side of the limit; or p < 0.05
    unknown: float = 0  # the share of runs with no value; with variants, the candidate's excess
    too_rare: float = 0  # both as in the variants' shift
    on_other_tasks: float = 0

    @property
    def leaves_out_too_many(self) -> bool:
        """Leaving runs out must not earn a pass: those that crash, for one, record no decision."""
        return max(self.unknown, self.too_rare, self.on_other_tasks) > self.limit + _ROUNDING


def apply_gate(
    rule: GateRule, agreed: Agreement | None, compared: VariantComparison | None
) -> Gate:
    """Too few runs never pass. They do fail, where chance cannot explain what they show."""
    measure, limit = rule.measure, rule.max_divergence
    needed = rule.min_runs or (runs_to_bound(limit) if limit > _ROUNDING else _RUNS_FOR_ZERO)
    result = Gate(measure=measure, limit=limit, runs_needed=needed)
    if compared:
        if shift := compared.decision if measure == "decision" else compared.path:
            result.divergence, result.runs = shift.divergence, shift.compared_runs
            result.beyond_chance = shift.test.p_value < LEVEL
            result.too_rare, result.on_other_tasks = shift.too_rare, shift.on_other_tasks
            known = shift.baseline_runs / compared.baseline.runs
            result.unknown = max(known - shift.candidate_runs / compared.candidate.runs, 0)
    elif agreed:
        rate = agreed.runs
        result.divergence, result.runs = (rate.total - rate.count) / rate.total, rate.total
        result.beyond_chance = not 1 - rate.high <= limit < 1 - rate.low
        result.unknown = agreed.unknown / (rate.total + agreed.unknown)
    if result.divergence is None:
        return result
    enough = result.runs >= needed
    if result.divergence > limit + _ROUNDING:
        if enough or result.beyond_chance:
            result.verdict = "failed"
    elif enough and not result.leaves_out_too_many:
        result.verdict = "passed"
    return result


class Drift(msgspec.Struct):
    """The fields are the keys of `drift --json`."""

    runs: int
    tasks: int
    single_run_tasks: int
    forks_left_out: int
    runs_without_task: int
    runs_without_decision: int
    runs_without_path: int
    decision_fields: list[str]
    decisions: list[DecisionCount]  # the most common
    decision: Agreement | None
    path: Agreement | None
    success: SuccessRates | None
    unsteady_tasks: list[InconsistentTask]
    tree: PathNode | None
    comparison: VariantComparison | None
    gate: Gate | None
    settings: str | None  # the file that chose the decision

    @property
    def has_answer(self) -> bool:
        return bool(self.comparison or self.decision or self.path or self.success)


def measure_drift(catalog: Catalog, request: DriftRequest) -> Drift:
    """How far the chosen runs agree, and whether that passes the request's gate."""
    with open_database(catalog) as database:
        return drift(database, request)


def drift(database: Database, request: DriftRequest) -> Drift:
    bucketed = bucket_runs(database, request)
    buckets = bucketed.buckets
    passes = success(buckets)
    if request.success and passes is None:
        raise AgentrrError(f"--success {request.success}: it is NULL for every run")
    sizes: Counter[int | None] = Counter()
    for bucket in buckets:
        sizes[bucket.task] += bucket.runs
    agreed = {measure: agreement(buckets, measure) for measure in ("decision", "path")}
    compared = compare_variants(database, buckets) if request.variants else None
    rule = request.gate
    return Drift(
        runs=total_runs(buckets),
        tasks=len(bucketed.tasks),
        single_run_tasks=sum(runs == 1 for task, runs in sizes.items() if task is not None),
        forks_left_out=bucketed.forks_left_out,
        runs_without_task=total_runs(b for b in buckets if b.task is None),
        runs_without_decision=total_runs(b for b in buckets if b.decision is None),
        runs_without_path=total_runs(b for b in buckets if b.path is None),
        decision_fields=bucketed.decision_fields[:_MOST_DECISIONS],
        decisions=decision_counts(buckets)[:_MOST_DECISIONS],
        decision=agreed["decision"],
        path=agreed["path"],
        success=passes,
        unsteady_tasks=inconsistent_tasks(bucketed),
        tree=path_tree(buckets, request.tree_branches),
        comparison=compared,
        gate=apply_gate(rule, agreed[rule.measure], compared) if rule else None,
        settings=str(request.settings_file) if request.settings_file else None,
    )
