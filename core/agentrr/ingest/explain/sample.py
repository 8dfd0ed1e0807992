"""A small part of a source that can be read again and again with one field altered."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Protocol, TypeAlias

from msgspec.structs import replace

from agentrr.ingest.detect import DetectedInput, byte_ranges
from agentrr.ingest.explain.leaves import altered, nested_values
from agentrr.ingest.reader import Chunk, Record
from agentrr.ingest.split import ByteRange, SplitResult, split_range
from agentrr.model.paths import Pattern
from agentrr.model.run import Json
from agentrr.text.jsontext import dump_bytes, loads, to_bytes

Place: TypeAlias = tuple[str, Pattern]  # which part of a record, and where in that
Traces: TypeAlias = list[list[Record]]

_TRACES, _SIZE, _SEARCHED = 3, 2**18, 20_000
_SAMPLED_BYTES, _LARGEST_DOCUMENT = 2**22, 2**25


class Sample(Protocol):
    def values(self) -> Iterator[tuple[Place, Json]]: ...

    def traces(self, changed: Place | None = None) -> Traces: ...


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
        self._in_source: dict[str, bool] = {}

    def values(self) -> Iterator[tuple[Place, Json]]:
        for record in (record for records in self._traces for record in records):
            for part in ("data", "context"):
                for pattern, value in nested_values(_parse(getattr(record, part))):
                    if self._is_in_source(pattern):
                        yield (part, pattern), value

    def _is_in_source(self, pattern: Pattern) -> bool:
        if self._raw is None:
            return True
        keys = [key for key in pattern if isinstance(key, str)]
        for key in keys:
            if key not in self._in_source:
                self._in_source[key] = to_bytes(key) in self._raw
        return any(self._in_source[key] for key in keys)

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
            yield from ((("data", pattern), value) for pattern, value in nested_values(document))

    def traces(self, changed: Place | None = None) -> Traces:
        documents = [altered(each, changed[1]) if changed else each for each in self._documents]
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
    value = _parse(getattr(record, part))
    if value is None:
        return record
    return replace(record, **{part: dump_bytes(altered(value, pattern))})
