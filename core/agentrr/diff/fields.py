"""Compare two payloads field by field."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, TypeAlias

import msgspec

from agentrr.diff.canonical import canonical
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise, is_id, mask_by_key
from agentrr.model import Json, gaps
from agentrr.model.paths import Keys
from agentrr.text.jsontext import dumps, is_cut, load_prefix
from agentrr.text.structure import Prose, parse_payload, parse_string
from agentrr.text.subsequence import common_subsequence

Op: TypeAlias = Literal["changed", "added", "dropped", "cut", "reordered"]
Cut: TypeAlias = tuple[bool, bool]  # whether the exporter may have cut each side short

ONE_SIDED = "one_sided"  # the code of the gap for a field that only one run recorded
WHOLE: Cut = (False, False)
_PAIR = re.compile(r"""([A-Za-z_][\w-]{0,40})(=|: |>)("[^"\n]*"|'[^'\n]*'|[^\s,;)<]+(?:,\d+)*)""")
_CUT_MID_TOKEN = 40  # a cut may fall inside a piece of noise, which then cannot be recognised


class Change(msgspec.Struct, frozen=True):
    path: Keys
    a: Json
    b: Json
    op: Op = "changed"


def one_sided(path: Keys, value: Json, side: int) -> Change:
    """For a value that only run a (side 0) or only run b (side 1) has."""
    return Change(path, None, value, "added") if side else Change(path, value, None, "dropped")


@dataclass
class Differ:
    """Compares values of run a with values of run b, and keeps count of what it masked."""

    noise_a: Noise
    noise_b: Noise
    ignores: Ignores = field(default_factory=Ignores)
    exact: bool = False
    # A value that is repeated in every later request is one masked value.
    masks: dict[tuple[str, str, str], None] = field(default_factory=dict)
    unknown: list[tuple[Place, str]] = field(default_factory=list)  # with the gap's code

    # Run b's value for one of run a's: a customer's particulars, and ignored ids, which recur.
    renamed: dict[str, str] = field(default_factory=dict)
    _times_masked: int = 0  # with repeats

    def mask_counts(self) -> dict[str, int]:
        return dict(Counter(name for name, _, _ in self.masks).most_common())

    def payloads(self, a: str, b: str, place: Place, cut: Cut = WHOLE) -> list[Change]:
        if gaps.REDACTION_MARK in a or gaps.REDACTION_MARK in b:
            self.unknown.append((place, gaps.REDACTED))
        if a == b:
            return []
        sides = [
            load_prefix(text) if may_be and is_cut(text) else None
            for text, may_be in zip((a, b), cut, strict=True)
        ]
        first, second = (
            parse_payload(t) if s is None else s for t, s in zip((a, b), sides, strict=True)
        )
        if isinstance(first, dict | list) and isinstance(second, dict | list):
            cut = sides[0] is not None, sides[1] is not None
        masked_before = self._times_masked
        changes = list(self._values(first, second, place, cut))
        is_comparable = not any(cut) and gaps.REDACTION_MARK not in a + b
        if self.exact and not changes and is_comparable and self._times_masked == masked_before:
            return [Change(place.keys, a, b)]  # the same value, spelled another way
        return changes

    def values(self, a: Json, b: Json, place: Place) -> list[Change]:
        return list(self._values(a, b, place, WHOLE))

    def noise(self, name: str, a: Json, b: Json, place: Place) -> list[Change]:
        """For a field that is noise by its nature, such as a call id."""
        if a == b or a is None or b is None:
            return []
        if self.exact:
            return self.values(a, b, place)
        self._mask(name, a, b)
        return []

    def _mask(self, name: str, a: Json, b: Json) -> None:
        self.masks[name, str(a), str(b)] = None
        self._times_masked += 1

    def _values(self, a: Json, b: Json, place: Place, cut: Cut) -> Iterator[Change]:
        if type(a) is type(b) and isinstance(a, str | int) and a == b:
            return
        if type(a) is type(b) is int and self.renamed.get(str(a)) == str(b):
            return
        if gaps.REDACTION_MARK in (a, b) or self._ignored(a, b, place):
            return
        if isinstance(a, str) or isinstance(b, str):
            first, second = (parse_string(v) if isinstance(v, str) else v for v in (a, b))
            if isinstance(a, str) and isinstance(b, str) and not _are_alike(first, second):
                yield from self._texts(a, b, place, cut)
                return
            if _are_alike(first, second):
                a, b = first, second
        if isinstance(a, dict) and isinstance(b, dict):
            yield from self._objects(a, b, place, cut)
        elif isinstance(a, list) and isinstance(b, list):
            yield from self._arrays(a, b, place, cut)
        elif isinstance(a, Prose) and isinstance(b, Prose):
            for first, second in zip(a.values, b.values, strict=True):
                yield from self._values(first, second, place, WHOLE)
            yield from self._texts("…".join(a.texts), "…".join(b.texts), place, cut)
        elif _is_number(a) and _is_number(b):
            if (a == b and not (self.exact and dumps(a) != dumps(b))) or (a != a and b != b):
                return
            if not self.exact and self.noise_a.number(a) and self.noise_b.number(b):
                self._mask(_named("time", place), a, b)
            else:
                yield Change(place.keys, a, b)
        elif a is not None or b is not None:
            yield Change(place.keys, a, b)

    def _ignored(self, a: Json, b: Json, place: Place) -> bool:
        rule = self.ignores.hiding(place)
        if rule is not None and dumps(a) != dumps(b):
            self._mask(rule, a, b)
            if is_id(a) and is_id(b):
                self.renamed[a] = b
        return rule is not None

    def _objects(
        self, a: dict[str, Json], b: dict[str, Json], place: Place, cut: Cut
    ) -> Iterator[Change]:
        for key in a | b:
            inner, first, second = place / key, a.get(key), b.get(key)
            mask = mask_by_key(inner.keys, a, first) and mask_by_key(inner.keys, b, second)
            if mask and not self.exact:
                if first != second:
                    self._mask(mask.name, first, second)
            elif key in a and key in b:
                yield from self._values(first, second, inner, cut)
            elif not cut[key in a] and not self._ignored(first, second, inner):
                yield Change(inner.keys, first, second, "dropped" if key in a else "added")
        if self.exact and a.keys() == b.keys() and list(a) != list(b):
            yield Change(place.keys, list(a), list(b), "reordered")

    def _arrays(self, a: list[Json], b: list[Json], place: Place, cut: Cut) -> Iterator[Change]:
        if any(cut):
            length = min(len(side) for side, is_short in zip((a, b), cut, strict=True) if is_short)
            a, b = a[:length], b[:length]
        if not a or not b:
            if a or b:
                yield Change(place.keys, a, b)
            return
        anchors: list[tuple[int, int]] = []
        if not any(cut) and len(a) + len(b) > 2:
            first, second = self._keys(a, self.noise_a, place), self._keys(b, self.noise_b, place)
            if first != second and sorted(first) == sorted(second):
                yield Change(place.keys, a, b, "reordered")
                return
            in_place = sum(x == y for x, y in zip(first, second, strict=False))
            anchors = common_subsequence(first, second)
            if len(a) == len(b) and in_place >= len(anchors):
                anchors = []
        for i, j in paired(anchors, len(a), len(b)):
            if i is not None and j is not None:
                yield from self._values(a[i], b[j], place / j, cut)
            elif i is not None and not self._ignored(a[i], None, place / i):
                yield Change((*place.keys, i), a[i], None, "dropped")
            elif j is not None and not self._ignored(None, b[j], place / j):
                yield Change((*place.keys, j), None, b[j], "added")

    def _keys(self, items: list[Json], noise: Noise, place: Place) -> list[str]:
        return [dumps(canonical(v, noise, place / at, self.ignores)) for at, v in enumerate(items)]

    def _texts(self, a: str, b: str, place: Place, cut: Cut) -> Iterator[Change]:
        for old, new in self.renamed.items():
            if old in a and old not in b:
                a = re.sub(rf"(?<![^\W_]){re.escape(old)}(?![^\W_])", new.replace("\\", r"\\"), a)
        first, noise_a = self._mask_noise(a, self.noise_a, b, place)
        second, noise_b = self._mask_noise(b, self.noise_b, a, place)
        for (name, one), (_, other) in zip(noise_a, noise_b, strict=False):
            if one != other:
                self._mask(_named(name, place) if one == a else name, one, other)
        if first == second or _fits_redaction(first, second) or _fits_redaction(second, first):
            return
        is_a_cut = cut[0] and _is_start(a, b, first, second)
        if is_a_cut or (cut[1] and _is_start(b, a, second, first)):
            return
        if a in dict(noise_a).values() or b in dict(noise_b).values():
            first, second = a, b  # a value that is masked whole would show as nothing
        changes = _keyed_changes(first, second, place) or [Change(place.keys, first, second)]
        for change in changes:
            if not self._ignored(change.a, change.b, Place(place.labels, change.path)):
                yield change

    def _mask_noise(
        self, text: str, noise: Noise, other: str, place: Place
    ) -> tuple[str, list[tuple[str, str]]]:
        text, found = (text, []) if self.exact else noise.text(text, place.keys, unless_in=other)
        text, learned = self.ignores.text(text, place)
        return text, found + learned


def _is_start(short: str, whole: str, masked_short: str, masked_whole: str) -> bool:
    """Whether `short` is `whole` cut off. No exporter's limit is as low as a few words."""
    if not 2 * _CUT_MID_TOKEN < len(short) <= len(whole):
        return False
    if masked_short == short and masked_whole == whole:
        return whole.startswith(short)
    return masked_whole.startswith(masked_short[:-_CUT_MID_TOKEN])


def paired(
    anchors: Sequence[tuple[int, int]], size_a: int, size_b: int
) -> Iterator[tuple[int | None, int | None]]:
    """Every index of both sides: the anchors, and between them the rest paired off in order."""
    i = j = 0
    for stop_a, stop_b in [*anchors, (size_a, size_b)]:
        while i < stop_a or j < stop_b:
            yield i if i < stop_a else None, j if j < stop_b else None
            i, j = min(i + 1, stop_a), min(j + 1, stop_b)
        if stop_a < size_a:
            yield stop_a, stop_b
        i, j = stop_a + 1, stop_b + 1


def _are_alike(a: Json, b: Json) -> bool:
    if isinstance(a, Prose) and isinstance(b, Prose):
        return len(a.values) == len(b.values)
    return isinstance(a, dict | list) and isinstance(b, dict | list)


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _named(name: str, place: Place) -> str:
    key = place.keys[-1] if len(place.keys) > 1 else None
    return key if name == "time" and isinstance(key, str) else name


def _fits_redaction(redacted: str, other: str) -> bool:
    """Whether `other` could be what was there before the redacting."""
    if gaps.REDACTION_MARK not in redacted:
        return False
    head, *middle, tail = redacted.split(gaps.REDACTION_MARK)
    at = len(head)
    for piece in middle:
        if (at := other.find(piece, at)) < 0:
            return False
    return other.startswith(head) and other[at:].endswith(tail)


def _keyed_changes(a: str, b: str, place: Place) -> list[Change]:
    """For texts that differ only in the values of `key=value`, `key: value` or XML elements."""
    if len(a) + len(b) > 100_000 or _PAIR.sub(r"\1\2", a) != _PAIR.sub(r"\1\2", b):
        return []
    pairs = zip(_PAIR.findall(a), _PAIR.findall(b), strict=False)
    values = ((one[0], one[2].rstrip("."), other[2].rstrip(".")) for one, other in pairs)
    return [Change((*place.keys, k), *map(parse_payload, (x, y))) for k, x, y in values if x != y]
