"""How often runs of one task agree, and how reliably they pass."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import msgspec

from agentrr.analysis.drift.buckets import BucketedRuns, RunBucket, ToolPath, total_runs
from agentrr.stats import Rate, all_pass, rate_of

Measured: TypeAlias = str | ToolPath | bool
Tallies: TypeAlias = dict[int | None, dict[Measured, int]]

_HIGHEST_K = 10


class Agreement(msgspec.Struct):
    """How far runs of one task agree, over the tasks with two runs or more."""

    runs: Rate  # those that go with their task's most common value
    tasks: int
    unanimous_tasks: int
    pairs: int
    agreeing_pairs: int
    unknown: int  # runs of any task that recorded no value


class PassK(msgspec.Struct):
    """The chance that k runs of a task all pass, averaged over the tasks."""

    k: int
    value: float
    tasks: int  # those with k runs or more


class SuccessRates(msgspec.Struct):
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


class InconsistentTask(msgspec.Struct):
    task: str
    runs: int
    decisions: list[DecisionCount]
    paths: int
    passed: int | None
    failed: int | None
    examples: list[str]  # two runs that differ, the passing or commoner first; or one that failed


def tallies(buckets: Iterable[RunBucket], measure: str) -> Tallies:
    """For each task, the runs with each recorded value of one field of the buckets."""
    found: Tallies = defaultdict(dict)
    for bucket in buckets:
        if (value := getattr(bucket, measure)) is not None:
            tally = found[bucket.task]
            tally[value] = tally.get(value, 0) + bucket.runs
    return dict(found)


def agreement(buckets: Sequence[RunBucket], measure: str) -> Agreement | None:
    counts = [
        list(tally.values())
        for task, tally in tallies(buckets, measure).items()
        if task is not None and sum(tally.values()) > 1
    ]
    if not counts:
        return None
    return Agreement(
        runs=rate_of([(max(tally), sum(tally)) for tally in counts]),
        tasks=len(counts),
        unanimous_tasks=sum(len(tally) == 1 for tally in counts),
        pairs=sum(math.comb(sum(tally), 2) for tally in counts),
        agreeing_pairs=sum(math.comb(count, 2) for tally in counts for count in tally),
        unknown=total_runs(
            b for b in buckets if b.task is not None and getattr(b, measure) is None
        ),
    )


def success(buckets: Sequence[RunBucket]) -> SuccessRates | None:
    by_task = {
        t: (tally.get(True, 0), sum(tally.values()))
        for t, tally in tallies(buckets, "passed").items()
    }
    if not by_task:
        return None
    scores = Counter(score for task, score in by_task.items() if task is not None)
    pass_k = []
    for k in range(1, min(max((n for _, n in scores), default=0), _HIGHEST_K) + 1):
        enough = {score: tasks for score, tasks in scores.items() if score[1] >= k}
        total = sum(all_pass(*score, k) * tasks for score, tasks in enough.items())
        pass_k.append(PassK(k, total / sum(enough.values()), sum(enough.values())))
    return SuccessRates(
        runs=rate_of(list(by_task.values())),
        unknown=total_runs(b for b in buckets if b.passed is None),
        pass_k=pass_k,
        always_pass=sum(tasks for (passed, n), tasks in scores.items() if passed == n),
        sometimes_fail=sum(tasks for (passed, n), tasks in scores.items() if 0 < passed < n),
        always_fail=sum(tasks for (passed, _), tasks in scores.items() if passed == 0),
    )


def decision_counts(buckets: Iterable[RunBucket]) -> list[DecisionCount]:
    """The runs with each decision, most common first."""
    found: dict[str | None, DecisionCount] = {}
    for bucket in buckets:
        if bucket.decision not in found:
            found[bucket.decision] = DecisionCount(bucket.decision, 0, bucket.example)
        found[bucket.decision].runs += bucket.runs
    return sorted(found.values(), key=lambda o: (-o.runs, o.decision is None, o.decision or ""))


def inconsistent_tasks(bucketed: BucketedRuns) -> list[InconsistentTask]:
    """The tasks that ever fail or whose runs disagree, worst first."""
    by_task: dict[int, list[RunBucket]] = defaultdict(list)
    for bucket in bucketed.buckets:
        if bucket.task is not None:
            by_task[bucket.task].append(bucket)
    tasks = [
        task
        for number, buckets in by_task.items()
        if len(buckets) > 1 or buckets[0].passed is False
        if (task := _task(bucketed.tasks[number], buckets))
    ]
    return sorted(tasks, key=lambda t: (-(t.failed or 0), -minority_runs(t), -t.paths, t.task))


def minority_runs(task: InconsistentTask) -> int:
    """How many runs did not reach the task's most common decision."""
    counts = [count.runs for count in task.decisions if count.decision is not None]
    return sum(counts[1:])


def _task(title: str, buckets: list[RunBucket]) -> InconsistentTask | None:
    decisions = decision_counts(buckets)
    passing, failing = ([b for b in buckets if b.passed is passed] for passed in (True, False))
    by_path = {b.path: b for b in sorted(buckets, key=lambda b: -b.runs) if b.path is not None}
    differing = (
        [side[0].example for side in (passing, failing) if side],
        [count.example for count in decisions if count.decision is not None],
        [bucket.example for bucket in by_path.values()],
    )
    examples = next((ids[:2] for ids in differing if len(ids) > 1), [])
    if not examples and not failing:
        return None
    has_result = bool(passing or failing)
    return InconsistentTask(
        task=title,
        runs=total_runs(buckets),
        decisions=decisions,
        paths=len(by_path),
        passed=total_runs(passing) if has_result else None,
        failed=total_runs(failing) if has_result else None,
        examples=[failing[0].example] if failing and not passing else examples,
    )
