"""Rank what separates bad runs from good ones, each origin ahead of its symptoms."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from agentrr.analysis.cohorts.candidates import (
    ALPHA,
    Candidate,
    TaskValues,
    candidates,
    phrase_candidates,
    try_rule,
)
from agentrr.analysis.cohorts.features import (
    NO_ERROR,
    PHRASES,
    PRESENT,
    Feature,
    RunFeatures,
    field_of,
    source_of,
)
from agentrr.analysis.cohorts.origins import Role, roles
from agentrr.compare.differences import Cause
from agentrr.diff.vocabulary import ID_WORDS
from agentrr.model import Json
from agentrr.model.paths import format_path
from agentrr.text.words import name_words

RunsByTask = dict[object, tuple[list[int], list[int]]]  # by task, the good and the bad runs


@dataclass(frozen=True)
class CohortRun:
    features: RunFeatures
    task: object
    is_bad: bool


class GroupSizes(msgspec.Struct):
    good: int
    bad: int


class Separator(msgspec.Struct, kw_only=True):
    """A step's field, and the rule by which it tells bad runs from good ones."""

    step: str
    step_a: str | None  # its label in `example_good`, which may lack it
    step_b: str | None  # in `example_bad`
    cause: Cause
    path: str
    a: Json  # a good run's value
    b: Json  # a bad run's, of the same task
    rule: str
    bad: int
    good: int
    first_in: int = 0  # bad runs in which nothing that separates accounts for it
    p: float  # corrected for the number of candidates
    symptom_of: str | None = None
    tied_with: list[str] = []  # other paths of the step that split the runs as well
    example_good: str
    example_bad: str


class Separation(msgspec.Struct, kw_only=True):
    good: int  # runs compared
    bad: int
    sampled_from: GroupSizes | None  # if set, every count but the unmatched is of a sample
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


def separate(
    members: Sequence[CohortRun], unmatched: GroupSizes, sampled_from: GroupSizes | None
) -> Separation:
    """`members` are in order of time, and each task among them has runs of both groups."""
    by_task: RunsByTask = defaultdict(lambda: ([], []))
    for number, member in enumerate(members):
        by_task[member.task][member.is_bad].append(number)
    tasks = list(by_task.values())
    observed = _observations(members, tasks)
    significant, tested = _significant(observed)
    # With enough runs even a slight lead is beyond chance. What most runs of both groups have
    # would come first in each of them, and turn the real origins into its symptoms.
    leading = {f: c for f, c in significant.items() if _leads(c, observed[f])} or significant
    found = _roles(members, by_task, leading)
    if hidden := _hidden_by_origins(observed, leading, found, tested):
        leading = leading | hidden
        found = _roles(members, by_task, leading)
    # A text's wording, numbers and phrases are one finding, and not symptoms of each other.
    separators = [
        _separator(members, by_task, feature, leading[feature], role, tested)
        for feature, role in found.items()
        if role.follows is None or field_of(role.follows) != field_of(feature)
    ]
    origins = [separator for separator in separators if separator.symptom_of is None]
    symptoms = [separator for separator in separators if separator.symptom_of is not None]
    weak = [
        _separator(members, by_task, feature, candidate, Role([], None, []), tested)
        for feature, candidate in significant.items()
        if field_of(feature) not in set(map(field_of, leading))
    ]
    good, bad = (sum(len(group[at]) for group in tasks) for at in (0, 1))
    return Separation(
        good=good,
        bad=bad,
        sampled_from=sampled_from,
        tasks=len(tasks),
        unmatched_good=unmatched.good,
        unmatched_bad=unmatched.bad,
        lacking_content=sum(member.features.lacks_content for member in members),
        candidates=tested,
        origins=sorted(origins, key=lambda origin: (-origin.first_in, origin.p)),
        symptoms=sorted(symptoms, key=lambda symptom: (-symptom.bad, symptom.p)),
        weak=sorted(weak, key=lambda separator: separator.p),
        unexplained=bad - len({run for c in leading.values() for run in c.bad}),
    )


def _significant(observed: dict[Feature, list[TaskValues]]) -> tuple[dict[Feature, Candidate], int]:
    """Each field's best rule, if it has any beyond chance, and how many rules were tried."""
    tested, promising = 0, {}
    for feature, values in observed.items():
        _, cause, keys = feature
        is_id = bool(keys) and name_words(str(keys[-1]))[-1] in ID_WORDS
        tried = list(
            phrase_candidates(values)
            if _is_text(feature, values)
            else candidates(values, may_be_serial=is_id or cause in ("input", "prompt"))
        )
        tested += sum(candidate.tries for candidate in tried)
        promising[feature] = [candidate for candidate in tried if candidate.p < ALPHA]
    return {
        feature: max(passing, key=lambda c: (c.sharpness, -c.obscurity))
        for feature, tried in promising.items()
        if (passing := [candidate for candidate in tried if candidate.p * tested < ALPHA])
    }, tested


def _is_text(feature: Feature, values: Sequence[TaskValues]) -> bool:
    seen = (value for task in values for side in task for _, value in side)
    return feature[2][-1:] == (PHRASES,) and all(isinstance(value, tuple) for value in seen)


def _hidden_by_origins(
    observed: dict[Feature, list[TaskValues]],
    leading: dict[Feature, Candidate],
    found: dict[Feature, Role],
    tested: int,
) -> dict[Feature, Candidate]:
    """What separates only once the bad runs that an origin marks are set aside.

    A new fault may be a small part of the bad runs, most of which are bad for an old reason.
    """
    origins = [leading[feature] for feature, role in found.items() if role.follows is None]
    explained = {run for origin in origins for run in origin.bad}
    rest = {
        feature: tasks
        for feature, values in observed.items()
        if explained
        and feature not in leading
        and (
            tasks := [
                (good, left)
                for good, bad in values
                if (left := [seen for seen in bad if seen[0] not in explained])
            ]
        )
    }
    return {
        feature: replace(try_rule(observed[feature], c.rule, c.marks), p=2 * c.p, phrase=c.phrase)
        for feature, c in _significant(rest)[0].items()
        if c.marks and 2 * c.p * tested < ALPHA and _leads(c, rest[feature])
    }


def _is_strong(marked_bad: int, bad: int, marked_good: int, good: int) -> bool:
    """Whether a rule marks at least twice the share of bad runs that it marks of good ones."""
    return marked_bad * good >= 2 * marked_good * bad


def _leads(candidate: Candidate, tasks: Sequence[TaskValues]) -> bool:
    good, bad = (sum(len(task[at]) for task in tasks) for at in (0, 1))
    return _is_strong(len(candidate.bad), bad, len(candidate.good), good)


def _observations(
    members: Sequence[CohortRun], tasks: Sequence[tuple[list[int], list[int]]]
) -> dict[Feature, list[TaskValues]]:
    """A run that lacks a field is left out for that field. A step that it lacks is a value."""
    observed: dict[Feature, list[TaskValues]] = defaultdict(list)
    for task in tasks:
        in_task: dict[Feature, TaskValues] = defaultdict(lambda: ([], []))
        for at, runs in enumerate(task):
            for run in runs:
                features = members[run].features
                for feature, value in (features.values | features.texts).items():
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


def _roles(
    members: Sequence[CohortRun], by_task: RunsByTask, leading: dict[Feature, Candidate]
) -> dict[Feature, Role]:
    def order_of(run: int) -> dict[Feature, int]:
        # A step that the run skipped has its place from a good run of the task.
        order: dict[Feature, int] = {}
        for one in (by_task[members[run].task][0][0], run):
            sources = dict.fromkeys(map(source_of, members[one].features.values))
            order |= {source: at for at, source in enumerate(sources)}
        return order

    return roles(_without_repeated_input(leading), order_of)


def _separator(
    members: Sequence[CohortRun],
    by_task: RunsByTask,
    feature: Feature,
    candidate: Candidate,
    role: Role,
    tested: int,
) -> Separator:
    step, cause, _ = feature
    example = (role.first_in or candidate.bad)[0]
    marked, bad = set(candidate.good), members[example].features
    good = min(
        by_task[members[example].task][0],
        key=lambda run: (run in marked, field_of(feature) not in members[run].features.values),
    )
    examples = members[good].features, bad
    step_a, step_b = (
        one.relabelled.get(step, step) if any(f[0] == step for f in one.values) else None
        for one in examples
    )
    a, b = candidate.example
    if candidate.phrase:
        a, b = (None, candidate.phrase)[:: 1 if candidate.rule.startswith("has") else -1]
    follows = role.follows and field_of(role.follows)
    return Separator(
        step=step,
        step_a=step_a,
        step_b=step_b,
        cause=cause,
        path=_path(feature),
        a=a,
        b=b,
        rule=candidate.rule,
        bad=len(candidate.bad),
        good=len(candidate.good),
        first_in=len(role.first_in),
        p=min(1.0, candidate.p * tested),
        symptom_of=follows
        and format_path(follows[2], follows[0] if follows[0] != "input" else None),
        tied_with=[_path(tie) for tie in role.ties],
        example_good=examples[0].run_id,
        example_bad=bad.run_id,
    )


def _path(feature: Feature) -> str:
    keys = feature[2]
    return format_path(keys[:-1] if keys[-1:] == (PHRASES,) else keys)


def _without_repeated_input(significant: dict[Feature, Candidate]) -> dict[Feature, Candidate]:
    """The run's input is also the first request's, and is shown once, where the model got it."""
    in_requests = {
        tuple(c.bad) for f, c in significant.items() if f[1] == "input" and f[0] != "input"
    }
    return {
        f: c for f, c in significant.items() if f[0] != "input" or tuple(c.bad) not in in_requests
    }
