"""What a trial decided, beside recorded runs. One that cannot be read is never a different one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from agentrr.analysis.baseline.aspects import decision_kind, decision_leaves
from agentrr.analysis.baseline.cases import is_number
from agentrr.decision.compare import DecisionDiff, compare_decisions
from agentrr.decision.normal_form import Decided, normal_forms
from agentrr.decision.outcome import BARE
from agentrr.decision.read import is_in_outcome
from agentrr.decision.writes import ToolEffects
from agentrr.diff.options import CompareOptions
from agentrr.experiments.trials import Trial
from agentrr.model import Json, Run
from agentrr.model.paths import parse_path

Side: TypeAlias = Literal["good", "bad", "other", "unread"]


def compare_read_decisions(before: Run, after: Run, options: CompareOptions) -> DecisionDiff:
    """Not known, if the answers have no decision field in common: one is prose, or malformed."""
    diff = compare_decisions(before, after, options)
    if diff.a and diff.b and not diff.by_writes and is_in_outcome(options.decision):
        is_unread = diff.changed and diff.a.fields.keys().isdisjoint(diff.b.fields)
        return replace(diff, changed=None, changes=[]) if is_unread else diff
    return diff


def attempts_new_write(parent: Run, trial: Trial, options: CompareOptions) -> bool:
    """Whether the trial was stopped at a write that its parent did not make."""
    if trial.as_attempted is None:
        return False
    old, new = _read([parent, trial.as_attempted], replace(options, decision=None), True)
    if old is None or new is None:
        return False
    return any(
        old.values.get(path) != value
        for path, value in new.values.items()
        if _is_attempted(path, trial) and (path in old.values or path in new.calls)
    )


@dataclass(frozen=True)
class _Reading:
    """A decision in normal form, taken apart."""

    values: dict[str, Json]  # by path
    kind: set[str]  # the paths that say what was decided, rather than for how much
    calls: set[str]  # the paths that stand for a whole write


def _read(runs: Sequence[Run], options: CompareOptions, by_writes: bool) -> list[_Reading | None]:
    effects, group = ToolEffects.of(options.tools, *runs), []
    for run in runs:
        decided = Decided.of(run, options, effects)
        if (decision := decided.decision) and by_writes:
            bare = decision.fields if decision.fields.keys() == {BARE} else {}
            decision = replace(decision, fields=bare, prose=None)
        elif decision:
            decision = replace(decision, actions=None)
        group.append(decided._replace(decision=decision))
    readings: list[_Reading | None] = []
    for form in normal_forms(group, options).forms:
        calls = (form or {}).keys() - {BARE} if by_writes else set()
        values = dict(decision_leaves(form or {})) | dict.fromkeys(calls, True)
        kind = set(decision_kind(form or {}, by_writes))
        readings.append(None if form is None else _Reading(values, kind, calls))
    return readings


def _is_attempted(path: str, trial: Trial) -> bool:
    label = (parse_path(path).label or "").partition("#")[0]
    return any(label == f"tool:{call.title}" for call in trial.attempted)


@dataclass(frozen=True)
class DecisionSides:
    """Tells whether a trial decided as the good run or as the bad one, where those two differ."""

    good: Run
    bad: Run
    options: CompareOptions
    by_writes: bool
    # No two customers are paid the same sum. Then the kind of decision counts, or else which of
    # the two amounts a trial's is nearer to.
    is_other_case: bool = False
    path: str | None = None  # the one field that counts, if it differs

    def side_of(self, trial: Trial) -> Side:
        run, options, by_writes = trial.as_attempted or trial.run, self.options, self.by_writes
        if run is None:
            return "unread"
        in_call = options.decision is not None and _is_attempted(options.decision.text, trial)
        if trial.as_attempted and not in_call:
            options, by_writes = replace(options, decision=None), True
        good, bad, own = _read([self.good, self.bad, run], options, by_writes)
        if good is None or bad is None or own is None:
            return "unread"
        paths = good.values.keys() | bad.values.keys()
        paths = {path for path in paths if good.values.get(path) != bad.values.get(path)}
        if trial.as_attempted:  # what it would have done after that is not known
            paths = {path for path in paths if _is_attempted(path, trial)}
            if not paths:
                return "other" if own.kind - bad.kind else "unread"
        if self.is_other_case:
            paths = paths & {self.path} or paths & (good.kind | bad.kind) or paths
        if not by_writes and is_in_outcome(options.decision):
            # An answer that lacks the field may have said it in other words.
            lacking = paths - own.values.keys()
            if lacking & good.values.keys() & bad.values.keys():
                return "unread"
            if not own.values and bad.values:
                return "unread"
        sides = {self._side(*(r.values.get(path) for r in (good, bad, own))) for path in paths}
        return "unread" if not sides else sides.pop() if len(sides) == 1 else "other"

    def _side(self, good: Json, bad: Json, own: Json) -> Side:
        if self.is_other_case and is_number(good) and is_number(bad) and is_number(own):
            return "good" if abs(own - good) < abs(own - bad) else "bad"
        return "good" if own == good else "bad" if own == bad else "other"
