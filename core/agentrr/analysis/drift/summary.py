"""All that `drift` says about the chosen runs, and the gate on it."""

from typing import Literal

import msgspec

from agentrr.analysis.drift.agreement import (
    Agreement,
    Measure,
    Outcome,
    Success,
    Task,
    agreement,
    outcomes,
    success,
    unsteady_tasks,
)
from agentrr.analysis.drift.tree import Node, path_tree
from agentrr.analysis.drift.trials import Question, count_trials
from agentrr.analysis.drift.variants import Comparison, compare_variants
from agentrr.analysis.statistics import LEVEL, runs_to_bound
from agentrr.errors import AgentrrError
from agentrr.query.database import Database

_MOST_DECISIONS = 20
_BRANCHES = 3
_RUNS_FOR_ZERO = 30  # no number of runs proves a rate of 0


class Drift(msgspec.Struct):
    runs: int
    tasks: int
    forks_left_out: int
    runs_without_task: int
    runs_without_decision: int
    runs_without_path: int
    decision_fields: list[str]
    decisions: list[Outcome]  # the most common
    decision: Agreement | None
    path: Agreement | None
    success: Success | None
    unsteady_tasks: list[Task]
    tree: Node | None
    comparison: Comparison | None

    @property
    def has_answer(self) -> bool:
        return bool(self.comparison or self.decision or self.path or self.success)


class Gate(msgspec.Struct):
    verdict: Literal["passed", "failed", "too_few_runs"]
    measure: Measure
    divergence: float | None
    limit: float
    runs: int
    runs_needed: int
    beyond_chance: bool  # the 95% interval is all on one side of the limit; or p < 0.05


def drift(database: Database, question: Question, limit: int) -> Drift:
    """The tree has about three branches for each unit of `limit`."""
    trials = count_trials(database, question)
    cells = trials.cells
    passes = success(cells)
    if question.success and passes is None:
        raise AgentrrError(f"--success {question.success}: it is NULL for every run")
    return Drift(
        runs=sum(cell.runs for cell in cells),
        tasks=len(trials.tasks),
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


def gate(found: Drift, measure: Measure, limit: float, min_runs: int | None) -> Gate:
    """Too few runs never pass. They do fail, where chance cannot explain what they show."""
    needed = min_runs or (runs_to_bound(limit) if limit else _RUNS_FOR_ZERO)
    if found.comparison:
        shift = found.comparison.decision if measure == "decision" else found.comparison.path
        if shift is None:
            return Gate("too_few_runs", measure, None, limit, 0, needed, False)
        divergence, runs, sure = shift.divergence, shift.compared_runs, shift.test.p_value < LEVEL
    else:
        if (agreed := found.decision if measure == "decision" else found.path) is None:
            return Gate("too_few_runs", measure, None, limit, 0, needed, False)
        rate, runs = agreed.runs, agreed.runs.total
        divergence, sure = (runs - rate.count) / runs, not 1 - rate.high <= limit < 1 - rate.low
    over = divergence > limit + 1e-12
    if runs < needed and not (over and sure):
        return Gate("too_few_runs", measure, divergence, limit, runs, needed, sure)
    return Gate("failed" if over else "passed", measure, divergence, limit, runs, needed, sure)
