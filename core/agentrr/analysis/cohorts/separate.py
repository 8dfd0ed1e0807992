"""Rank what separates bad runs from good ones, each origin ahead of its symptoms."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from agentrr.analysis.cohorts.candidates import Candidate, TaskValues, candidates
from agentrr.analysis.cohorts.features import NO_ERROR, PRESENT, Feature, RunFeatures
from agentrr.compare.differences import Cause
from agentrr.model import Json
from agentrr.model.paths import format_path

ALPHA = 0.01

RunsByTask = dict[object, tuple[list[int], list[int]]]  # by task, the good and the bad runs


@dataclass(frozen=True)
class CohortRun:
    features: RunFeatures
    task: object
    is_bad: bool


class Separator(msgspec.Struct, kw_only=True):
    """A step's field, and the rule by which it tells bad runs from good ones."""

    step: str
    cause: Cause
    path: str
    a: Json  # a good run's value
    b: Json  # a bad run's, of the same task
    rule: str
    bad: int
    good: int
    first_in: int = 0  # bad runs in which nothing that separates comes before it
    p: float  # corrected for the number of candidates
    symptom_of: str | None = None
    example_good: str
    example_bad: str


class Separation(msgspec.Struct, kw_only=True):
    good: int  # runs compared
    bad: int
    tasks: int
    unmatched_good: int  # runs whose task has no run of the other group
    unmatched_bad: int
    lacking_content: int
    candidates: int
    origins: list[Separator]
    symptoms: list[Separator]
    weak: list[Separator]  # beyond chance, but nearly as common in good runs
    unexplained: int  # bad runs that no origin or symptom marks

    @property
    def origins_are_weak(self) -> bool:
        """Whether every origin is common in good runs too."""
        return not any(_is_strong(o.bad, self.bad, o.good, self.good) for o in self.origins)


def separate(members: Sequence[CohortRun]) -> Separation:
    by_task: RunsByTask = defaultdict(lambda: ([], []))
    for number, member in enumerate(members):
        by_task[member.task][member.is_bad].append(number)
    tasks = [group for group in by_task.values() if group[0] and group[1]]
    observed = _observations(members, tasks)
    found = {feature: list(candidates(values)) for feature, values in observed.items()}
    tested = sum(candidate.tries for tried in found.values() for candidate in tried)
    significant = {
        feature: max(passing, key=lambda c: (c.sharpness, not c.is_departure))
        for feature, tried in found.items()
        if (passing := [candidate for candidate in tried if candidate.p * tested < ALPHA])
    }
    # With enough runs even a slight lead is beyond chance. What most runs of both groups have
    # would come first in each of them, and turn the real origins into its symptoms.
    leading = {f: c for f, c in significant.items() if _leads(c, observed[f])} or significant
    origins, symptoms = _ranked(members, by_task, leading, tested)
    weak = [
        _separator(members, by_task, feature, candidate, candidate.bad[0], tested)
        for feature, candidate in significant.items()
        if feature not in leading
    ]
    good, bad = (sum(len(group[at]) for group in tasks) for at in (0, 1))
    all_bad = sum(member.is_bad for member in members)
    return Separation(
        good=good,
        bad=bad,
        tasks=len(tasks),
        unmatched_good=len(members) - all_bad - good,
        unmatched_bad=all_bad - bad,
        lacking_content=sum(member.features.lacks_content for member in members),
        candidates=tested,
        origins=origins,
        symptoms=symptoms,
        weak=sorted(weak, key=lambda separator: separator.p),
        unexplained=bad - len({run for c in leading.values() for run in c.bad}),
    )


def _is_strong(marked_bad: int, bad: int, marked_good: int, good: int) -> bool:
    """Whether a rule marks at least twice the share of bad runs that it marks of good ones."""
    return marked_bad * good >= 2 * marked_good * bad


def _leads(candidate: Candidate, tasks: Sequence[TaskValues]) -> bool:
    good, bad = (sum(len(task[at]) for task in tasks) for at in (0, 1))
    return _is_strong(len(candidate.bad), bad, candidate.good, good)


def _observations(
    members: Sequence[CohortRun], tasks: Sequence[tuple[list[int], list[int]]]
) -> dict[Feature, list[TaskValues]]:
    """A run that lacks a field is left out for that field. A step that it lacks is a value."""
    observed: dict[Feature, list[TaskValues]] = defaultdict(list)
    for task in tasks:
        in_task: dict[Feature, TaskValues] = defaultdict(lambda: ([], []))
        for at, runs in enumerate(task):
            for run in runs:
                for feature, value in members[run].features.values.items():
                    in_task[feature][at].append((run, value))
        for feature, (good, bad) in in_task.items():
            step, _, keys = feature
            is_llm_error = step.startswith("llm#") and keys == ("error",)
            if keys == PRESENT or is_llm_error:
                default = NO_ERROR if is_llm_error else "not called"
                for runs, seen in zip(task, (good, bad), strict=True):
                    seen += [(run, default) for run in sorted(set(runs) - {run for run, _ in seen})]
            if good and bad:
                observed[feature].append((good, bad))
    return {
        feature: values
        for feature, values in observed.items()
        if any(value != good[0][1] for good, bad in values for _, value in good + bad)
    }


def _ranked(
    members: Sequence[CohortRun],
    by_task: RunsByTask,
    significant: dict[Feature, Candidate],
    tested: int,
) -> tuple[list[Separator], list[Separator]]:
    """The origins and the symptoms. An origin comes first in most of the runs that it marks."""
    significant = _without_repeated_input(significant)
    marks: dict[int, list[Feature]] = defaultdict(list)
    for feature, candidate in significant.items():
        for run in candidate.bad:
            marks[run].append(feature)
    earliest = {}
    for run, features in marks.items():
        # A step that the run skipped has its place from a good run of the task.
        peer = members[by_task[members[run].task][0][0]].features
        order = {f: at for one in (peer, members[run].features) for at, f in enumerate(one.values)}
        earliest[run] = min(features, key=lambda f: (order.get(f, len(order)), f[0]))
    firsts = Counter(earliest.values())
    origins, symptoms = [], []
    for feature, candidate in significant.items():
        run = next((r for r in candidate.bad if earliest[r] == feature), candidate.bad[0])
        separator = _separator(members, by_task, feature, candidate, run, tested)
        separator.first_in = firsts[feature]
        if 2 * firsts[feature] >= len(candidate.bad) - candidate.good and firsts[feature]:
            origins.append(separator)
        else:
            before = Counter(earliest[r] for r in candidate.bad if earliest[r] != feature)
            label, _, keys = before.most_common(1)[0][0]
            separator.symptom_of = format_path(keys, label if label != "input" else None)
            symptoms.append(separator)
    origins.sort(key=lambda origin: (-origin.first_in, origin.p))
    return origins, sorted(symptoms, key=lambda symptom: (-symptom.bad, symptom.p))


def _separator(
    members: Sequence[CohortRun],
    by_task: RunsByTask,
    feature: Feature,
    candidate: Candidate,
    example: int,
    tested: int,
) -> Separator:
    return Separator(
        step=feature[0],
        cause=feature[1],
        path=format_path(feature[2]),
        a=candidate.example[0],
        b=candidate.example[1],
        rule=candidate.rule,
        bad=len(candidate.bad),
        good=candidate.good,
        p=min(1.0, candidate.p * tested),
        example_good=members[by_task[members[example].task][0][0]].features.run_id,
        example_bad=members[example].features.run_id,
    )


def _without_repeated_input(significant: dict[Feature, Candidate]) -> dict[Feature, Candidate]:
    """The run's input is also the first request's, and is shown once, where the model got it."""
    in_requests = {
        tuple(c.bad) for f, c in significant.items() if f[1] == "input" and f[0] != "input"
    }
    return {
        f: c for f, c in significant.items() if f[0] != "input" or tuple(c.bad) not in in_requests
    }
