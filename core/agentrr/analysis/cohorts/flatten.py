"""Flatten a payload into features: small named values, and whole texts for their phrases."""

import re
from collections import defaultdict
from itertools import islice
from typing import TypeAlias

from blake3 import blake3

from agentrr.compare.differences import Cause
from agentrr.diff import vocabulary
from agentrr.diff.canonical import canonical
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise
from agentrr.diff.vocabulary import DATE_WORD
from agentrr.model import Json, gaps
from agentrr.model.paths import Keys
from agentrr.text.jsontext import dumps, to_bytes
from agentrr.text.structure import parse_payload

Feature: TypeAlias = tuple[str, Cause, Keys]  # step, cause, path
Values: TypeAlias = dict[Feature, Json]  # each a number or a short text
Texts: TypeAlias = dict[Feature, list[str]]
PHRASES = "phrases"  # the last key of a feature that is a whole text

_LONGEST, _DEEPEST, _MOST_ITEMS, _MOST_KEYS = 72, 6, 3, 64
_MOST_NUMBERS, _LONGEST_PROSE = 4, 200
_FIGURE = re.compile(r"(?<![\w-])(?=[\w-]{0,80}\d)[\w-]++(?:\.\d+)?")
_DATE = re.compile(DATE_WORD.pattern, re.IGNORECASE)
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,6})?")


def field_of(feature: Feature) -> Feature:
    """The field whose wording, numbers or phrases a feature is. For any other, itself."""
    step, cause, keys = feature
    if keys[-2:-1] == ("numbers",):
        return step, cause, keys[:-2]
    return (step, cause, keys[:-1]) if keys[-1:] in (("wording",), (PHRASES,)) else feature


class Flattener:
    """Of two values for one feature, it keeps the first."""

    def __init__(self, noise: Noise, ignores: Ignores) -> None:
        self.values: Values = {}
        self.texts: Texts = defaultdict(list)
        self._noise, self._ignores = noise, ignores

    def add_payload(self, source: Feature, text: str) -> None:
        if gaps.REDACTION_MARK not in text:
            self.add_value(source, parse_payload(text))

    def add_value(self, source: Feature, value: Json) -> None:
        label, cause, keys = source
        place = Place((label,), keys)
        if not self._ignores.hiding(place):
            value = canonical(value, self._noise, place, self._ignores)
            if cause == "prompt" and isinstance(value, str):
                value = vocabulary.TODAY.sub(
                    lambda match: _DATE.sub("\u27e8date\u27e9", match[0]), value
                )
            self._flatten(label, cause, keys, value)
            self._collect_texts(label, cause, keys, value)

    def _collect_texts(self, label: str, cause: Cause, keys: Keys, value: Json) -> None:
        """The rows of a list count as one text, so a phrase is found wherever its row stands."""
        if isinstance(value, str):
            if " " in value or not value.isascii():
                self.texts[label, cause, (*keys, PHRASES)].append(value)
        elif len(keys) < _DEEPEST and isinstance(value, dict) and len(value) <= _MOST_KEYS:
            for key, item in value.items():
                self._collect_texts(label, cause, (*keys, key), item)
        elif len(keys) < _DEEPEST and isinstance(value, list):
            for item in value:
                self._collect_texts(label, cause, (*keys, "any"), item)

    def _flatten(self, label: str, cause: Cause, keys: Keys, value: Json) -> None:
        values, feature = self.values, (label, cause, keys)
        if len(keys) < _DEEPEST and isinstance(value, dict) and 0 < len(value) <= _MOST_KEYS:
            values.setdefault(feature, summary("{" + ", ".join(value) + "}"))
            for key, item in value.items():
                self._flatten(label, cause, (*keys, key), item)
        elif len(keys) < _DEEPEST and isinstance(value, list) and value:
            values.setdefault(feature, f"[{len(value)} item{'s' if len(value) > 1 else ''}]")
            for at, item in enumerate(value[:_MOST_ITEMS]):
                self._flatten(label, cause, (*keys, at), item)
            if len(value) > _MOST_ITEMS:
                values.setdefault((label, cause, (*keys, "rest")), summary(value[_MOST_ITEMS:]))
            self._across(label, cause, keys, value)
        else:
            values.setdefault(feature, summary(value))
            if isinstance(value, str) and " " in value[:_LONGEST_PROSE] and _FIGURE.search(value):
                # Each run's own ids and figures would hide what the texts have in common.
                values.setdefault(
                    (label, cause, (*keys, "wording")), summary(_FIGURE.sub("#", value))
                )
                numbers = (m[0] for m in _FIGURE.finditer(value) if _NUMBER.fullmatch(m[0]))
                for at, number in enumerate(islice(numbers, _MOST_NUMBERS)):
                    values.setdefault((label, cause, (*keys, "numbers", at)), parse_payload(number))

    def _across(self, label: str, cause: Cause, keys: Keys, items: list[Json]) -> None:
        """The few values that a field takes in a list's rows, wherever a row stands."""
        seen: dict[str, set[str]] = defaultdict(set)
        for item in items if len(items) > _MOST_ITEMS else ():
            for key, value in item.items() if isinstance(item, dict) else ():
                if len(seen[key]) <= _MOST_ITEMS:
                    seen[key].add(str(summary(value)))
        for key, values in seen.items():
            if len(values) <= _MOST_ITEMS:
                self.values.setdefault(
                    (label, cause, (*keys, "any", key)), ", ".join(sorted(values))
                )


def summary(value: Json) -> Json:
    """Short enough to keep for a million runs, and equal only if the values are."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value == value:
        return value
    text = value if isinstance(value, str) else dumps(value)
    if len(text) <= _LONGEST:
        return text
    return f"{text[:40]}… ({blake3(to_bytes(text)).hexdigest(8)})"
