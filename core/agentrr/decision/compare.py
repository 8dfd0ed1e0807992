"""How the decisions of two runs differ."""

from collections import Counter
from dataclasses import dataclass, field, replace

from agentrr.decision.normal_form import Decided, GroupForms, normal_forms
from agentrr.decision.outcome import BARE, outcome_decision
from agentrr.decision.read import Decision, is_attribute
from agentrr.decision.writes import ToolEffects
from agentrr.diff.fields import Change, one_sided
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.model import Run, Span
from agentrr.model.paths import FieldPath
from agentrr.text.jsontext import loads

_LISTED = 20


@dataclass(frozen=True)
class DecisionDiff:
    a: Decision | None  # with just the fields that were compared
    b: Decision | None
    changed: bool | None  # None if the runs do not show it
    changes: list[Change] = field(default_factory=list)  # each path has one key: the whole path
    by_writes: bool = False
    # For each run, the successful writes that the other did not make with the same arguments.
    unmatched: tuple[list[Span], list[Span]] = field(default_factory=lambda: ([], []))

    @property
    def why_unknown(self) -> str:
        if self.a is None or self.b is None:
            return "the decision was not recorded"
        if self.by_writes:
            return (
                "the known writes are alike, but a message or a tool that may write differs; "
                "[tools] in agentrr.toml says which tools write"
            )
        return "the outcome is prose, and differs; --decision PATH says what the decision is"


def compare_decisions(a: Run, b: Run, options: CompareOptions) -> DecisionDiff:
    effects = ToolEffects.of(options.tools, a, b)
    group = [Decided.of(run, options, effects) for run in (a, b)]
    found = normal_forms(group, options)
    first, second = (_as_compared(decided.decision, found) for decided in group)
    if options.decision is not None:
        _require_somewhere(options.decision, a, b, first, second)
    old, new = found.forms
    if first is None or second is None or old is None or new is None:
        return DecisionDiff(first, second, None, by_writes=found.by_writes)
    unmatched = _unmatched(first, second, found.writes)
    if found.by_writes:
        changes = [
            one_sided((step.label,), decision.fields[step.label], side)
            for side, decision in enumerate((first, second))
            for step in unmatched[side]
        ]
        if old.get(BARE) != new.get(BARE):
            changes.append(Change((BARE,), loads(old[BARE]), loads(new[BARE])))
        return DecisionDiff(first, second, old != new, changes, True, unmatched)
    first, second = (
        replace(decision, fields={path: decision.fields[path] for path in form})
        for decision, form in ((first, old), (second, new))
    )
    changes = []
    for path in old | new:
        if path not in old or path not in new:
            side = int(path in new)
            changes.append(one_sided((path,), (first, second)[side].fields[path], side))
        elif old[path] != new[path]:
            changes.append(Change((path,), first.fields[path], second.fields[path]))
    return DecisionDiff(first, second, bool(changes), changes, False, unmatched)


def _as_compared(decision: Decision | None, found: GroupForms) -> Decision | None:
    if decision is None or not found.by_writes:
        return decision if decision and decision.is_answered else None
    if decision.actions is None:
        return None
    writes = decision.actions.writes
    return replace(decision, fields={s.label: writes[s] for s in writes}, steps=tuple(writes))


def _unmatched(a: Decision, b: Decision, forms: dict[Span, str]) -> tuple[list[Span], list[Span]]:
    if a.actions is None or b.actions is None:
        return [], []
    unmatched: tuple[list[Span], list[Span]] = [], []
    for side, (own, other) in enumerate(((a.actions, b.actions), (b.actions, a.actions))):
        left = Counter((step.title, forms[step]) for step in other.writes)
        for step in own.writes:
            left[step.title, forms[step]] -= 1
            if left[step.title, forms[step]] < 0:
                unmatched[side].append(step)
    return unmatched


def _require_somewhere(
    path: FieldPath, a: Run, b: Run, first: Decision | None, second: Decision | None
) -> None:
    """A path that finds nothing in either run is a typo, and must not pass for "the same"."""
    if is_attribute(path) and first is None and second is None:
        known = ", ".join(list(a.attributes | b.attributes)[:_LISTED]) or "none"
        hint = f"their attributes are {known}"
    elif first is None or second is None or first.fields or second.fields:
        return
    elif path.label is None:
        known = ", ".join(sorted(outcome_decision(a.outcome) or {}, key=len)[: _LISTED // 2])
        hint = f"the outcome's short fields are {known}" if known else "the outcome is prose"
    elif first.steps or second.steps:
        hint = "the step has no such field"
    else:
        labels = list(dict.fromkeys(step.label for step in a.steps + b.steps))
        hint = f"the steps are {', '.join(labels[:_LISTED])}"
    raise AgentrrError(f"--decision {path.text} is in neither run; {hint}")
