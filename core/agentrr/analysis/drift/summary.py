"""Measure the drift of a store's runs."""

from collections import Counter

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
from agentrr.analysis.drift.buckets import DriftRequest, bucket_runs, total_runs
from agentrr.analysis.drift.gate import Gate, apply_gate
from agentrr.analysis.drift.tree import PathNode, path_tree
from agentrr.analysis.drift.variants import VariantComparison, compare_variants
from agentrr.errors import AgentrrError
from agentrr.query.database import Database, open_database
from agentrr.store.catalog import Catalog

_MOST_DECISIONS = 20


class Drift(msgspec.Struct):
    """The fields are the keys of `drift --json`."""

    runs: int
    tasks: int
    single_run_tasks: int
    forks_left_out: int
    partial_runs: int  # left out too, since the store lacks their other part
    runs_without_task: int
    runs_without_decision: int
    runs_without_path: int
    decision_fields: list[str]
    decided_by_writes: bool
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
        partial_runs=bucketed.partial_runs,
        runs_without_task=total_runs(b for b in buckets if b.task is None),
        runs_without_decision=total_runs(b for b in buckets if b.decision is None),
        runs_without_path=total_runs(b for b in buckets if b.path is None),
        decision_fields=bucketed.decision_fields[:_MOST_DECISIONS],
        decided_by_writes=bucketed.by_writes,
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
