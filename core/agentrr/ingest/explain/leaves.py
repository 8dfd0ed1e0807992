"""The values in a raw record, each with its place, and the record with one place altered."""

import re
from collections.abc import Iterator

from agentrr.model.paths import Pattern, Wildcard
from agentrr.model.run import Json
from agentrr.text.jsontext import dumps, parsed

_DEEPEST = 24
_HEX_OR_DATE = re.compile(r"[0-9a-fA-Fx]+|\d[\d/.:TZ +-]+")


def nested_values(value: Json, at: Pattern = ()) -> Iterator[tuple[Pattern, Json]]:
    """Every value, containers too. JSON in a string is opened, and indexes become `*`."""
    yield at, value
    value = parsed(value)
    if len(at) < _DEEPEST and isinstance(value, dict | list):
        for _, name, inner in _members(value):
            yield from nested_values(inner, (*at, name))


def altered(value: Json, place: Pattern | None) -> Json:
    """A copy in which the values at and under `place` are slightly different."""
    opened = parsed(value)
    if not isinstance(opened, dict | list):
        return value if place else _changed_scalar(value)
    copy = opened.copy()
    for key, name, inner in _members(opened):
        if not place or place[0] == name:
            changed = altered(inner, place and place[1:])
            copy[key] = opened[key] | {"value": changed} if inner is not opened[key] else changed
    if not place and not copy:
        copy = {"~": 1} if isinstance(copy, dict) else ["~"]
    return dumps(copy) if isinstance(value, str) else copy


def _members(holder: Json) -> Iterator[tuple[Json, str | Wildcard, Json]]:
    """A list of `{key, value}` pairs is an object in all but form, and is named like one."""
    if isinstance(holder, dict):
        yield from ((key, key, inner) for key, inner in holder.items())
        return
    for index, item in enumerate(holder):
        if isinstance(item, dict) and isinstance(item.get("key"), str) and "value" in item:
            yield index, item["key"], item["value"]
        else:
            yield index, Wildcard.ANY, item


def _changed_scalar(value: Json) -> Json:
    """Of the same shape, so that a time is still a time and an id an id."""
    if isinstance(value, bool) or value is None:
        return not value
    if not isinstance(value, str):
        return value + 1
    digits = [match.start() for match in re.finditer("[0-9]", value)]
    if digits and _HEX_OR_DATE.fullmatch(value):
        at = digits[-1] if value.isalnum() else digits[min(3, len(digits) - 1)]
        return f"{value[:at]}{int(value[at]) ^ 1}{value[at + 1 :]}"
    return value + "~"
