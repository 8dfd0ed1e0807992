"""A small part of a source that can be read again and again with one field altered."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import TypeAlias

from msgspec.structs import replace

from agentrr.ingest.detect import DetectedInput, byte_ranges
from agentrr.ingest.reader import Chunk, Record
from agentrr.ingest.split import ByteRange, SplitResult, split_range
from agentrr.model import Json
from agentrr.model.paths import Pattern, Wildcard
from agentrr.text.jsontext import dump_bytes, dumps, loads, parsed, to_bytes

Place: TypeAlias = tuple[str, Pattern]  # which part of a record, and where in that
Traces: TypeAlias = list[list[Record]]
Sample: TypeAlias = "_Records | _Documents"

_TRACES, _SIZE, _SEARCHED = 3, 2**18, 20_000
_SAMPLED_BYTES, _LARGEST_DOCUMENT = 2**22, 2**25
_DEEPEST = 24
_HEX_OR_DATE = re.compile(r"[0-9a-fA-Fx]+|\d[\d/.:TZ +-]+")


def sample_of(source: DetectedInput) -> Sample:
    part = ByteRange(0, source, *next(byte_ranges(source, _SAMPLED_BYTES)))
    traces = _first_traces(r for _, records in split_range(part, SplitResult()) for r in records)
    with source.readable.path.open("rb") as file:
        raw = file.read(min(part.end, _LARGEST_DOCUMENT))
    if all(records[0].data in raw for records in traces):
        return _Records(traces, None)
    documents = _documents(raw)
    return _Documents(source, documents) if documents else _Records(traces, raw)


class _Records:
    """Records as their reader cut them out. If it rewrote them, it may have added keys."""

    def __init__(self, traces: Traces, rewritten_from: bytes | None) -> None:
        self._traces, self._raw = traces, rewritten_from

    def values(self) -> Iterator[tuple[Place, Json]]:
        raw = self._raw
        is_in_source = cache(lambda key: isinstance(key, str) and to_bytes(key) in (raw or b""))
        for record in (record for records in self._traces for record in records):
            for part in ("data", "context"):
                for pattern, value in _nested_values(_parse(getattr(record, part))):
                    if raw is None or any(map(is_in_source, pattern)):
                        yield (part, pattern), value

    def traces(self, changed: Place | None = None) -> Traces:
        if changed is None:
            return self._traces
        return [[_alter(record, changed) for record in records] for records in self._traces]


class _Documents:
    """The source's own JSON, for a reader whose records no longer show it."""

    def __init__(self, source: DetectedInput, documents: list[Json]) -> None:
        self._source, self._documents = source, documents

    def values(self) -> Iterator[tuple[Place, Json]]:
        for document in self._documents:
            yield from ((("data", pattern), value) for pattern, value in _nested_values(document))

    def traces(self, changed: Place | None = None) -> Traces:
        documents = [_altered(each, changed[1]) if changed else each for each in self._documents]
        source, data = self._source, b"\n".join(map(dump_bytes, documents))
        items = source.reader.split(Chunk(data, 0, source.readable.path, source.input.name))
        return _first_traces(item for item in items if isinstance(item, Record))


def _first_traces(records: Iterator[Record]) -> Traces:
    traces: dict[str, list[Record]] = {}
    size = 0
    for record in islice(records, _SEARCHED):
        if size < _SIZE and (record.trace_id in traces or len(traces) < _TRACES):
            traces.setdefault(record.trace_id, []).append(record)
            size += len(record.data)
    return list(traces.values())


def _documents(raw: bytes) -> list[Json]:
    raw = raw.removeprefix(b"\xef\xbb\xbf")
    whole = _parse(raw)
    found = map(_parse, raw.splitlines()) if whole is None else [whole]
    documents: list[Json] = _shortened([each for each in found if isinstance(each, dict | list)])
    return documents


def _shortened(value: Json) -> Json:
    """With each long list cut down to its first items."""
    if isinstance(value, dict):
        return {key: _shortened(inner) for key, inner in value.items()}
    if not isinstance(value, list):
        return value
    kept, size = [], 0
    for item in value:
        if size > _SIZE:
            break
        size += (item_size := len(dump_bytes(item)))
        kept.append(_shortened(item) if item_size > _SIZE else item)
    return kept


def _parse(data: bytes) -> Json:
    with suppress(ValueError):
        return loads(data)


def _alter(record: Record, place: Place) -> Record:
    part, pattern = place
    if (value := _parse(getattr(record, part))) is None:
        return record
    return replace(record, **{part: dump_bytes(_altered(value, pattern))})


def _nested_values(value: Json, at: Pattern = ()) -> Iterator[tuple[Pattern, Json]]:
    """Every value, containers too. JSON in a string is opened, and indexes become `*`."""
    yield at, value
    value = parsed(value)
    if len(at) < _DEEPEST and isinstance(value, dict | list):
        for _, name, inner in _members(value):
            yield from _nested_values(inner, (*at, name))


def _altered(value: Json, place: Pattern | None) -> Json:
    """A copy in which the values at and under `place` are slightly different."""
    opened = parsed(value)
    if not isinstance(opened, dict | list):
        return value if place else _changed_scalar(value)
    copy = opened.copy()
    for key, name, inner in _members(opened):
        if not place or place[0] == name:
            changed = _altered(inner, place and place[1:])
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
