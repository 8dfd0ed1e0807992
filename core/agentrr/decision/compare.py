"""Whether two runs decided differently."""

from dataclasses import dataclass

from agentrr.decision.read import (
    Decision,
    deciding_answer,
    decision_of,
    is_stated,
    outcome_decision,
)
from agentrr.diff.fields import Change, Differ, one_sided
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.model.paths import FieldPath, parse_path
from agentrr.model.run import Run

_OUTCOME = Place((), ("outcome",))
_LISTED = 20


@dataclass(frozen=True)
class DecisionDiff:
    a: Decision | None
    b: Decision | None
    changed: bool | None  # None if the runs do not show it
    changes: list[Change]  # each path has one key: the field's whole path

    @property
    def why_unknown(self) -> str:
        if self.a is None or self.b is None:
            return "the decision was not recorded"
        return "the outcome is prose, and differs; --decision PATH says what the decision is"


def is_attribute(path: FieldPath | None) -> bool:
    return path is not None and path.label is None and path.keys[0] == "attributes"


def is_in_outcome(path: FieldPath | None) -> bool:
    return path is None or (path.label is None and not is_attribute(path))


def compare_decisions(a: Run, b: Run, options: CompareOptions) -> DecisionDiff:
    path = options.decision
    first, second = decision_of(a, path), decision_of(b, path)
    if path is not None:
        _require_somewhere(path, a, b, first, second)
    if first is None or second is None:
        return DecisionDiff(first, second, None, [])
    # What was learned by example never hides the decision, nor does --ignore a chosen one.
    rules = [rule for rule in options.ignores.rules if not rule.learned and path is None]
    differ = Differ(Noise.of(a), Noise.of(b), Ignores(rules))
    answers = deciding_answer(a, None) or "", deciding_answer(b, None) or ""
    if path is None and not (first.fields and second.fields):
        return DecisionDiff(
            first, second, None if differ.payloads(*answers, _OUTCOME) else False, []
        )
    changes = []
    for key in first.fields | second.fields:
        inner = parse_path(key).keys if rules else ()
        place = Place((), (*_OUTCOME.keys, *(k for k in inner if isinstance(k, str | int))))
        if key in first.fields and key in second.fields:
            if differ.values(first.fields[key], second.fields[key], place):
                changes.append(Change((key,), first.fields[key], second.fields[key]))
        elif not differ.ignores.hiding(place):
            side = int(key in second.fields)
            changes.append(one_sided((key,), (first, second)[side].fields[key], side))
    is_loose = path is None and not changes and not all(map(is_stated, answers))
    if is_loose and differ.payloads(*answers, _OUTCOME):
        return DecisionDiff(first, second, None, [])
    return DecisionDiff(first, second, bool(changes), changes)


def _require_somewhere(
    path: FieldPath, a: Run, b: Run, first: Decision | None, second: Decision | None
) -> None:
    """A path that finds nothing in either run is a typo, and must not pass for "the same"."""
    if is_attribute(path) and first is None and second is None:
        known = ", ".join(list(a.attributes | b.attributes)[:_LISTED]) or "none"
        raise AgentrrError(
            f"--decision {path.text} is in neither run; their attributes are {known}"
        )
    if first is None or second is None or first.fields or second.fields:
        return
    if path.label is None:
        known = ", ".join(sorted(outcome_decision(a.outcome) or {}, key=len)[: _LISTED // 2])
        hint = f"the outcome's short fields are {known}" if known else "the outcome is prose"
    else:
        known = ", ".join(list(dict.fromkeys(step.label for step in a.steps + b.steps))[:_LISTED])
        hint = (
            "the step has no such field"
            if first.steps or second.steps
            else f"the steps are {known}"
        )
    raise AgentrrError(f"--decision {path.text} is in neither run; {hint}")
