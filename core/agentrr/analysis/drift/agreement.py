"""How often runs of one task agree, and how reliably they pass."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import msgspec

from agentrr.analysis.drift.trials import ToolPath, TrialCount, Trials
from agentrr.stats import Rate, all_pass, rate_of

Value: TypeAlias = str | ToolPath | bool
Tallies: TypeAlias = dict[int | None, dict[Value, int]]

_HIGHEST_K = 10


class Agreement(msgspec.Struct):
    """Over the tasks with two runs or more."""

    runs: Rate  # those that go with their task's most common value
    tasks: int
    unanimous_tasks: int
    pairs: int
    agreeing_pairs: int
    unknown: int  # runs of any task that recorded no value


class PassK(msgspec.Struct):
    k: int
    value: float
    tasks: int  # those with k runs or more


class Success(msgspec.Struct):
    runs: Rate
    unknown: int  # runs for which the condition is NULL
    pass_k: list[PassK]
    always_pass: int
    sometimes_fail: int
    always_fail: int


class DecisionCount(msgspec.Struct):
    decision: str | None
    runs: int
    example: str


class Task(msgspec.Struct):
    task: str
    runs: int
    decisions: list[DecisionCount]
    paths: int
    passed: int | None
    failed: int | None
    examples: list[str]  # two runs that differ, the better or more usual first; or one that failed


def tallies(cells: Iterable[TrialCount], measure: str) -> Tallies:
    """For each task, the runs with each recorded value of one field of the cells."""
    found: Tallies = defaultdict(dict)
    for cell in cells:
        if (value := getattr(cell, measure)) is not None:
            own = found[cell.task]
            own[value] = own.get(value, 0) + cell.runs
    return dict(found)


def agreement(cells: Sequence[TrialCount], measure: str) -> Agreement | None:
    counts = [
        list(own.values())
        for task, own in tallies(cells, measure).items()
        if task is not None and sum(own.values()) > 1
    ]
    if not counts:
        return None
    return Agreement(
        runs=rate_of([(max(own), sum(own)) for own in counts]),
        tasks=len(counts),
        unanimous_tasks=sum(len(own) == 1 for own in counts),
        pairs=sum(math.comb(sum(own), 2) for own in counts),
        agreeing_pairs=sum(math.comb(count, 2) for own in counts for count in own),
        unknown=sum(c.runs for c in cells if c.task is not None and getattr(c, measure) is None),
    )


def success(cells: Sequence[TrialCount]) -> Success | None:
    by_task = {
        t: (own.get(True, 0), sum(own.values())) for t, own in tallies(cells, "passed").items()
    }
    if not by_task:
        return None
    scores = Counter(score for task, score in by_task.items() if task is not None)
    pass_k = []
    for k in range(1, min(max((n for _, n in scores), default=0), _HIGHEST_K) + 1):
        enough = {score: tasks for score, tasks in scores.items() if score[1] >= k}
        total = sum(all_pass(*score, k) * tasks for score, tasks in enough.items())
        pass_k.append(PassK(k, total / sum(enough.values()), sum(enough.values())))
    return Success(
        runs=rate_of(list(by_task.values())),
        unknown=sum(cell.runs for cell in cells if cell.passed is None),
        pass_k=pass_k,
        always_pass=sum(tasks for (passed, n), tasks in scores.items() if passed == n),
        sometimes_fail=sum(tasks for (passed, n), tasks in scores.items() if 0 < passed < n),
        always_fail=sum(tasks for (passed, _), tasks in scores.items() if passed == 0),
    )


def outcomes(cells: Iterable[TrialCount]) -> list[DecisionCount]:
    """Most common first."""
    found: dict[str | None, DecisionCount] = {}
    for cell in cells:
        if cell.decision not in found:
            found[cell.decision] = DecisionCount(cell.decision, 0, cell.example)
        found[cell.decision].runs += cell.runs
    return sorted(found.values(), key=lambda o: (-o.runs, o.decision is None, o.decision or ""))


def unsteady_tasks(trials: Trials) -> list[Task]:
    """The tasks that ever fail or whose runs disagree, worst first."""
    by_task: dict[int, list[TrialCount]] = defaultdict(list)
    for cell in trials.cells:
        if cell.task is not None:
            by_task[cell.task].append(cell)
    tasks = [
        task
        for number, cells in by_task.items()
        if len(cells) > 1 or cells[0].passed is False
        if (task := _task(trials.tasks[number], cells))
    ]
    return sorted(tasks, key=lambda t: (-(t.failed or 0), -dissent(t), -t.paths, t.task))


def dissent(task: Task) -> int:
    """How many runs did not reach the task's most common decision."""
    counts = [outcome.runs for outcome in task.decisions if outcome.decision is not None]
    return sum(counts[1:])


def _task(title: str, cells: list[TrialCount]) -> Task | None:
    decisions = outcomes(cells)
    passing, failing = ([c for c in cells if c.passed is verdict] for verdict in (True, False))
    by_path = {c.path: c for c in sorted(cells, key=lambda c: -c.runs) if c.path is not None}
    differing = (
        [side[0].example for side in (passing, failing) if side],
        [outcome.example for outcome in decisions if outcome.decision is not None],
        [cell.example for cell in by_path.values()],
    )
    examples = next((ids[:2] for ids in differing if len(ids) > 1), [])
    if not examples and not failing:
        return None
    judged = bool(passing or failing)
    return Task(
        task=title,
        runs=sum(cell.runs for cell in cells),
        decisions=decisions,
        paths=len(by_path),
        passed=sum(cell.runs for cell in passing) if judged else None,
        failed=sum(cell.runs for cell in failing) if judged else None,
        examples=[failing[0].example] if failing and not passing else examples,
    )
