"""Whether runs decided alike. Two runs and a whole store are judged by the same function.

Each decision is brought to a normal form, without noise and without the values that only identify
its case. Equal forms are the same decision.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from agentrr.decision.identity import CaseIds, case_ids, is_identity, separate_cases
from agentrr.decision.outcome import BARE, names_decision
from agentrr.decision.read import Decision, decision_of
from agentrr.decision.writes import ToolEffects
from agentrr.diff import vocabulary
from agentrr.diff.canonical import canonical
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise, has_mask, is_masked
from agentrr.diff.options import CompareOptions
from agentrr.model import Json, Run, Span
from agentrr.model.gaps import REDACTION_MARK
from agentrr.model.paths import Keys, format_path, parse_path
from agentrr.text.jsontext import dumps
from agentrr.text.structure import parse_payload

NormalForm: TypeAlias = dict[str, str]  # JSON text, by a field's path or a write's label
_CASE = "\u27e8case\u27e9"


class Decided(NamedTuple):
    """The decision of one run, or of several whose recordings of it are equal."""

    decision: Decision | None
    noise: Noise
    case: CaseIds
    runs: int = 1

    @classmethod
    def of(
        cls, run: Run, options: CompareOptions, effects: ToolEffects, runs: int = 1
    ) -> "Decided":
        decision = decision_of(run, options.decision, effects)
        case = CaseIds() if options.decision else case_ids(run)
        return cls(decision, Noise.of(run), case, runs)


@dataclass(frozen=True)
class GroupForms:
    forms: list[NormalForm | None]  # None where the decision is not known
    by_writes: bool  # rather than by the fields of the answer
    writes: dict[Span, str]  # each write's arguments, in normal form


def normal_forms(group: Sequence[Decided], options: CompareOptions) -> GroupForms:
    """The forms of runs that are to be compared with each other."""
    # What was learned by example never hides the decision, nor does --ignore a chosen one.
    rules = [] if options.decision else [r for r in options.ignores.rules if not r.learned]
    normaliser = _Normaliser(group, Ignores(rules))
    by_writes = _is_by_writes(group)
    writes = normaliser.writes()
    forms = normaliser.fields()
    if by_writes:
        # A bare word counts too if every run ends in one, unless it only signs off.
        bare = [form[BARE] for form in forms if form and form.keys() == {BARE}]
        counts = len(bare) == len(group) and not any(map(vocabulary.SIGN_OFF.fullmatch, bare))
        forms = [
            _write_form(decided, writes, form if counts else None)
            for decided, form in zip(group, forms, strict=True)
        ]
    forms = _without_redacted(group, forms)
    return GroupForms(_without_doubtful(group, forms, by_writes, normaliser), by_writes, writes)


def _is_by_writes(group: Sequence[Decided]) -> bool:
    """If any run wrote, and no more than half of the recorded answers have decision fields."""
    answered = stated = 0
    for decision, _, _, runs in group:
        if decision and decision.is_answered:
            answered += runs
            stated += runs if decision.is_stated else 0
    wrote = (d.decision.actions.writes for d in group if d.decision and d.decision.actions)
    return 2 * stated <= answered and any(wrote)


def _write_form(
    decided: Decided, writes: dict[Span, str], bare: NormalForm | None
) -> NormalForm | None:
    """The writes are a set, so they are numbered in the order of their arguments."""
    if decided.decision is None or decided.decision.actions is None:
        return None
    form, seen = dict(bare or {}), Counter[str]()
    for tool, text in sorted((s.title, writes[s]) for s in decided.decision.actions.writes):
        seen[tool] += 1
        form[format_path((), f"tool:{tool}") + (f"#{seen[tool]}" if seen[tool] > 1 else "")] = text
    return form


class _Normaliser:
    def __init__(self, group: Sequence[Decided], ignores: Ignores) -> None:
        self._group, self._ignores = group, ignores
        self._is_separate = separate_cases([(decided.case, decided.runs) for decided in group])
        self._users = Counter(value for decided in group for value in decided.case.used)

    def fields(self) -> list[NormalForm | None]:
        found = [
            {
                path: (path, value, self.normal(at, value, self._place(path), _last_key(path)))
                for path, value in decided.decision.fields.items()
            }
            if decided.decision and decided.decision.is_answered
            else None
            for at, decided in enumerate(self._group)
        ]
        texts = _shared_texts(item for fields in found if fields for item in fields.values())
        return [
            None
            if fields is None
            else {p: text for p, (_, v, _) in fields.items() if (text := texts[p, dumps(v)])}
            for fields in found
        ]

    def writes(self) -> dict[Span, str]:
        found = {
            step: (step.title, value, self.normal(at, value, Place((step.step,), ("input",))))
            for at, (decision, *_) in enumerate(self._group)
            if decision and decision.actions
            for step, value in decision.actions.writes.items()
        }
        texts = _shared_texts(iter(found.values()))
        return {step: texts[tool, dumps(value)] or "{}" for step, (tool, value, _) in found.items()}

    def normal(self, at: int, value: Json, place: Place, key: object = None) -> Json:
        """A value of run `at` in the group. Only a mask is left of one that is all noise."""
        if self._ignores.hiding(place):
            return _CASE
        return self._anonymous(
            at, key, canonical(value, self._group[at].noise, place, self._ignores)
        )

    def _anonymous(self, at: int, key: object, value: Json) -> Json:
        decision, _, case, _ = self._group[at]
        if isinstance(value, dict):
            return {name: self._anonymous(at, name, item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._anonymous(at, str(key).removesuffix("s"), item) for item in value]
        if isinstance(value, str) and decision and decision.actions:
            value = decision.actions.new_ids.get(value, value)
        if not self._is_separate[at] or names_decision((str(key),)):
            return value
        is_own = isinstance(value, str) and value in case.carried and self._users[value] == 1
        if is_own or is_identity(key, value):
            return _CASE
        for identifier in case.named if isinstance(value, str) else ():
            value = value.replace(identifier, _CASE)
        return value

    def _place(self, path: str) -> Place:
        return Place((), (BARE, *(_keys(path) if self._ignores.rules else ())))


def _shared_texts(values: Iterator[tuple[str, Json, Json]]) -> dict[tuple[str, str], str | None]:
    """Each value's normal text, by its name and its raw text. None if it is all masked.

    A value that is noise in one run is so wherever it recurs: a fork repeats its parent's times.
    """
    texts: dict[tuple[str, str], str | None] = {}
    for name, raw, normal in values:
        key, text = (name, dumps(raw)), dumps(normal)
        if key not in texts or has_mask(text):
            texts[key] = None if is_masked(normal) else text
    return texts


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
    dropped = {
        path
        for path, runs in redacted.items()
        if 2 * runs >= total and not names_decision(_keys(path)) and not parse_path(path).label
    }
    kept = [form and {p: v for p, v in form.items() if p not in dropped} for form in forms]
    return [
        None if form and (not rest or any(REDACTION_MARK in v for v in rest.values())) else rest
        for form, rest in zip(forms, kept, strict=True)
    ]


def _without_doubtful(
    group: Sequence[Decided], forms: list[NormalForm | None], by_writes: bool, normal: _Normaliser
) -> list[NormalForm | None]:
    """Prose may hold a decision that no form shows, so its runs are not known to agree."""
    known = {at: form for at, form in enumerate(forms) if form is not None}
    rest = {at: _undecided_part(group[at], by_writes) for at in known}
    if not any(rest.values()):
        return forms
    first = next(iter(known))
    place = Place((), ("input" if by_writes else BARE,))
    wanted = normal.normal(first, rest[first], place)
    if all(rest[at] == rest[first] or normal.normal(at, rest[at], place) == wanted for at in known):
        return forms
    if all(form == known[first] for form in known.values()):
        return [None if rest.get(at) else form for at, form in enumerate(forms)]
    empty = sum(group[at].runs for at, form in known.items() if not form)
    if not by_writes and 2 * empty >= sum(group[at].runs for at in known):
        return [form or None for form in forms]
    return forms


def _undecided_part(decided: Decided, by_writes: bool) -> Json:
    decision = decided.decision
    if decision is None or not (by_writes and decision.actions):
        return parse_payload(decision.prose) if decision and decision.prose else None
    calls = [{tool: arguments} for tool, arguments in decision.actions.doubtful]
    return [*calls, decision.fields] if decision.is_stated else calls


def _keys(path: str) -> Keys:
    return tuple(key for key in parse_path(path).keys if isinstance(key, str | int))


def _last_key(path: str) -> str:
    return path.rpartition(".")[2]
