"""Masks that the user adds, by path or by example."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from agentrr.model.paths import FieldPath, Keys, Wildcard, starts_with


class Place(msgspec.Struct, frozen=True):
    """Where a value is: its step's label in each run, and the keys down to it."""

    labels: tuple[str | None, ...] = ()
    keys: Keys = ()

    def __truediv__(self, key: str | int) -> "Place":
        return Place(self.labels, (*self.keys, key))


@dataclass(frozen=True)
class Ignore:
    path: FieldPath
    words: re.Pattern[str] | None = None  # if set, only these words of a text are masked
    learned: bool = False

    def covers(self, place: Place) -> bool:
        if self.path.label is not None and not any(map(self.path.names, place.labels)):
            return False
        keys, pattern = place.keys, self.path.keys
        if self.learned:
            return starts_with(keys, pattern)
        if pattern[:1] == (Wildcard.ANY,) and len(pattern) > 1:
            pattern = pattern[1:]
        # `etag` is that key at any depth, with no need to spell out what is above it.
        return any(starts_with(keys[at:], pattern) for at in range(len(keys) or 1))


@dataclass
class Ignores:
    rules: list[Ignore] = field(default_factory=list)

    @classmethod
    def of(cls, paths: Iterable[FieldPath]) -> "Ignores":
        return cls([Ignore(path) for path in paths])

    def hiding(self, place: Place) -> str | None:
        """The path that masks the whole value at this place."""
        for rule in self.rules:
            if rule.words is None and rule.covers(place):
                return rule.path.text
        return None

    def text(self, text: str, place: Place) -> tuple[str, list[tuple[str, str]]]:
        found = []
        for rule in self.rules:
            if rule.words is not None and rule.covers(place):
                found += [(rule.path.text, match[0]) for match in rule.words.finditer(text)]
                text = rule.words.sub("\u27e8learned\u27e9", text)
        return text, found
