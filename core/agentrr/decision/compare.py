"""Whether runs decided alike. Two runs and a whole store are judged by the same function."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from agentrr.decision.outcome import BARE, names_decision, outcome_decision
from agentrr.decision.read import Decision, decision_of, is_attribute
from agentrr.diff.canonical import canonical
from agentrr.diff.fields import Change, one_sided
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise, has_mask, is_masked
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.model import Json, Run
from agentrr.model.gaps import REDACTION_MARK
from agentrr.model.paths import FieldPath, Keys, parse_path
from agentrr.text.jsontext import dumps
from agentrr.text.structure import parse_payload

# A decision's fields without noise, each as JSON text. Equal forms are the same decision.
NormalForm: TypeAlias = dict[str, str]
_LISTED = 20


class Decided(NamedTuple):
    """The decision of one run, or of several whose recordings of it are equal."""

    decision: Decision | None
    noise: Noise
    runs: int = 1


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


def compare_decisions(a: Run, b: Run, options: CompareOptions) -> DecisionDiff:
    first, second = decision_of(a, options.decision), decision_of(b, options.decision)
    if options.decision is not None:
        _require_somewhere(options.decision, a, b, first, second)
    old, new = normal_forms([Decided(first, Noise.of(a)), Decided(second, Noise.of(b))], options)
    if first is None or second is None or old is None or new is None:
        return DecisionDiff(first, second, None, [])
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
    return DecisionDiff(first, second, bool(changes), changes)


def normal_forms(group: Sequence[Decided], options: CompareOptions) -> list[NormalForm | None]:
    """A form for each of the runs that are to be compared; None where the decision is not known."""
    # What was learned by example never hides the decision, nor does --ignore a chosen one.
    rules = [] if options.decision else [r for r in options.ignores.rules if not r.learned]
    ignores = Ignores(rules)
    forms = _without_redacted(group, _without_noise(group, ignores))
    known = [(d, form) for d, form in zip(group, forms, strict=True) if form is not None]
    if not any(_prose(decided) for decided, _ in known) or _have_one_answer(known, ignores):
        return forms
    # Prose may hold a decision that no field shows, so its runs are not known to agree.
    pairs = zip(group, forms, strict=True)
    if all(form == known[0][1] for _, form in known):
        return [None if _prose(decided) else form for decided, form in pairs]
    if 2 * sum(d.runs for d, form in known if not form) >= sum(d.runs for d, _ in known):
        return [form or None for form in forms]
    return forms


def _without_noise(group: Sequence[Decided], ignores: Ignores) -> list[NormalForm | None]:
    """A value that is noise in one run is so wherever it recurs: a fork repeats its parent's."""
    masked: dict[tuple[str, str], Json] = {}
    for decision, noise, _ in group:
        for path, value in decision.fields.items() if decision else ():
            place = Place((), (BARE, *(_keys(path) if ignores.rules else ())))
            normal = canonical(value, noise, place, ignores)
            if ignores.hiding(place) or is_masked(normal):
                masked[path, dumps(value)] = None
            elif has_mask(text := dumps(normal)) or (path, dumps(value)) not in masked:
                masked[path, dumps(value)] = text
    return [
        {p: text for p, v in decision.fields.items() if (text := masked[p, dumps(v)])}
        if decision
        else None
        for decision, _, _ in group
    ]


def _without_redacted(
    group: Sequence[Decided], forms: list[NormalForm | None]
) -> list[NormalForm | None]:
    """A field that is mostly redacted is left out. Any other leaves its run's decision unknown."""
    redacted: Counter[str] = Counter()
    for decided, form in zip(group, forms, strict=True):
        redacted.update({p: decided.runs for p, v in (form or {}).items() if REDACTION_MARK in v})
    if not redacted:
        return forms
    total = sum(decided.runs for decided in group)
    dropped = {p for p, n in redacted.items() if 2 * n >= total and not names_decision(_keys(p))}
    kept = [form and {p: v for p, v in form.items() if p not in dropped} for form in forms]
    return [
        None if form and (not rest or any(REDACTION_MARK in v for v in rest.values())) else rest
        for form, rest in zip(forms, kept, strict=True)
    ]


def _have_one_answer(known: Sequence[tuple[Decided, NormalForm]], ignores: Ignores) -> bool:
    def normal(decided: Decided) -> Json:
        value = parse_payload(_prose(decided) or "")
        return canonical(value, decided.noise, Place((), (BARE,)), ignores)

    first = known[0][0]
    return all(_prose(d) == _prose(first) or normal(d) == normal(first) for d, _ in known)


def _prose(decided: Decided) -> str | None:
    return decided.decision.prose if decided.decision else None


def _keys(path: str) -> Keys:
    return tuple(key for key in parse_path(path).keys if isinstance(key, str | int))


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
