"""Rank what separates bad runs from good ones, each origin ahead of its symptoms."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from agentrr.analysis.cohorts.candidates import ALPHA, Candidate, Evidence, Trial, is_strong
from agentrr.analysis.cohorts.flatten import PHRASES, Feature, field_of
from agentrr.analysis.cohorts.origins import Role, roles
from agentrr.analysis.cohorts.values import Observed
from agentrr.compare.differences import Cause
from agentrr.model import Json
from agentrr.model.paths import format_path
from agentrr.query.database import Database


class Member(NamedTuple):
    run_id: str
    task: int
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
        return not any(is_strong(o.bad, self.bad, o.good, self.good) for o in self.origins)


def separate(
    database: Database, observed: Observed, members: Sequence[Member], unmatched: GroupSizes
) -> Separation:
    """`members` are in order of time, and each task among them has runs of both groups."""
    runs, evidence = _Runs(members, observed), Evidence(database, observed.features)
    trials = evidence.trials()
    tested = sum(trial.rule.tries for trial in trials)
    significant = evidence.candidates(_best(trials))
    # With enough runs even a slight lead is beyond chance. What most runs of both groups have
    # would come first in each of them, and turn the real origins into its symptoms.
    leading = {f: c for f, c in significant.items() if c.trial.leads} or significant
    found = roles(_without_repeated_input(leading), runs.order_of)
    if hidden := _hidden_by_origins(evidence, leading, found, tested):
        leading = leading | hidden
        found = roles(_without_repeated_input(leading), runs.order_of)
    # A text's wording, numbers and phrases are one finding, and not symptoms of each other.
    separators = [
        runs.separator(feature, leading[feature], role, tested)
        for feature, role in found.items()
        if role.follows is None or field_of(role.follows) != field_of(feature)
    ]
    origins = [separator for separator in separators if separator.symptom_of is None]
    symptoms = [separator for separator in separators if separator.symptom_of is not None]
    weak = [
        runs.separator(feature, candidate, Role([], None, []), tested)
        for feature, candidate in significant.items()
        if field_of(feature) not in set(map(field_of, leading))
    ]
    bad = sum(member.is_bad for member in members)
    return Separation(
        good=len(members) - bad,
        bad=bad,
        tasks=len({member.task for member in members}),
        unmatched_good=unmatched.good,
        unmatched_bad=unmatched.bad,
        lacking_content=sum(observed.outlines[shape].lacks_content for shape in observed.shapes),
        candidates=tested,
        origins=sorted(origins, key=lambda origin: (-origin.first_in, origin.p)),
        symptoms=sorted(symptoms, key=lambda symptom: (-symptom.bad, symptom.p)),
        weak=sorted(weak, key=lambda separator: separator.p),
        unexplained=bad - len({run for c in leading.values() for run in c.bad}),
    )


def _best(trials: Sequence[Trial]) -> list[Trial]:
    """Each field's best rule, if it has any beyond chance."""
    tested, passing = sum(trial.rule.tries for trial in trials), defaultdict(list)
    for trial in trials:
        if trial.p * tested < ALPHA:
            passing[trial.rule.feature].append(trial)
    return [
        max(passing[f], key=lambda t: (t.sharpness, -t.rule.obscurity)) for f in sorted(passing)
    ]


def _hidden_by_origins(
    evidence: Evidence, leading: dict[Feature, Candidate], found: dict[Feature, Role], tested: int
) -> dict[Feature, Candidate]:
    """What separates only once the bad runs that an origin marks are set aside.

    A new fault may be a small part of the bad runs, most of which are bad for an old reason.
    """
    origins = [leading[feature] for feature, role in found.items() if role.follows is None]
    if not (explained := {run for origin in origins for run in origin.bad}):
        return {}
    trials = evidence.trials(explained, {c.trial.rule.feature for c in leading.values()})
    return evidence.candidates(
        [
            replace(trial, p=2 * trial.p)
            for trial in _best(trials)
            if trial.rule.kind != "departs" and 2 * trial.p * tested < ALPHA and trial.leads
        ]
    )


class _Runs:
    """The members, by their places in time."""

    def __init__(self, members: Sequence[Member], observed: Observed) -> None:
        self._members = members
        self._outlines = [observed.outlines[shape] for shape in observed.shapes]
        good = [(member.task, run) for run, member in enumerate(members) if not member.is_bad]
        self._first_good = dict(reversed(good))

    def order_of(self, run: int) -> dict[Feature, int]:
        """A step that the run skipped has its place from a good run of the task."""
        good = self._first_good[self._members[run].task]
        return self._outlines[good].places | self._outlines[run].places

    def separator(
        self, feature: Feature, candidate: Candidate, role: Role, tested: int
    ) -> Separator:
        step, cause, _ = feature
        bad, rule = (role.first_in or candidate.bad)[0], candidate.trial.rule
        task = self._members[bad].task
        good = candidate.unmarked_good.get(task, self._first_good[task])
        a, b = candidate.example
        if rule.is_phrase:
            a, b = (None, rule.operand) if rule.kind == "has" else (rule.operand, None)
        follows = role.follows and field_of(role.follows)
        return Separator(
            step=step,
            step_a=self._outlines[good].label_of(step),
            step_b=self._outlines[bad].label_of(step),
            cause=cause,
            path=_path(feature),
            a=a,
            b=b,
            rule=str(rule),
            bad=len(candidate.bad),
            good=len(candidate.good),
            first_in=len(role.first_in),
            p=min(1.0, candidate.trial.p * tested),
            symptom_of=follows
            and format_path(follows[2], follows[0] if follows[0] != "input" else None),
            tied_with=[_path(tie) for tie in role.ties],
            example_good=self._members[good].run_id,
            example_bad=self._members[bad].run_id,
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
