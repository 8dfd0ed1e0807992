"""All that `drift` says about the chosen runs."""

from collections import Counter

import msgspec

from agentrr.analysis.drift.agreement import (
    Agreement,
    DecisionCount,
    Success,
    Task,
    agreement,
    outcomes,
    success,
    unsteady_tasks,
)
from agentrr.analysis.drift.tree import Node, path_tree
from agentrr.analysis.drift.trials import Question, count_trials
from agentrr.analysis.drift.variants import VariantComparison, compare_variants
from agentrr.errors import AgentrrError
from agentrr.query.database import Database

_MOST_DECISIONS = 20
_BRANCHES = 3


class Drift(msgspec.Struct):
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
    success: Success | None
    unsteady_tasks: list[Task]
    tree: Node | None
    comparison: VariantComparison | None

    @property
    def has_answer(self) -> bool:
        return bool(self.comparison or self.decision or self.path or self.success)


def drift(database: Database, question: Question, limit: int) -> Drift:
    """The tree has about three branches for each unit of `limit`."""
    trials = count_trials(database, question)
    cells = trials.cells
    passes = success(cells)
    if question.success and passes is None:
        raise AgentrrError(f"--success {question.success}: it is NULL for every run")
    sizes: Counter[int | None] = Counter()
    for cell in cells:
        sizes[cell.task] += cell.runs
    return Drift(
        runs=sum(cell.runs for cell in cells),
        tasks=len(trials.tasks),
        single_run_tasks=sum(runs == 1 for task, runs in sizes.items() if task is not None),
        forks_left_out=trials.forks_left_out,
        runs_without_task=sum(cell.runs for cell in cells if cell.task is None),
        runs_without_decision=sum(cell.runs for cell in cells if cell.decision is None),
        runs_without_path=sum(cell.runs for cell in cells if cell.path is None),
        decision_fields=trials.decision_fields[:_MOST_DECISIONS],
        decisions=outcomes(cells)[:_MOST_DECISIONS],
        decision=agreement(cells, "decision"),
        path=agreement(cells, "path"),
        success=passes,
        unsteady_tasks=unsteady_tasks(trials),
        tree=path_tree(cells, _BRANCHES * limit),
        comparison=compare_variants(database, cells) if question.variants else None,
    )
