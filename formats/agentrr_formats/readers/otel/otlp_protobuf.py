"""OTLP protobuf: a request's body, or the Collector's file of them, each after its length.

Of a file that is cut short, the spans before the cut are read.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import zstandard

from agentrr.ingest.reader import MAX_RECORD, Chunk, Record, Reject
from agentrr.text.decoding import Buffer
from agentrr_formats.readers.otel.otlp_json import records_in_json
from agentrr_formats.readers.otel.traces import SpanContainer

_ZSTD = b"\x28\xb5\x2f\xfd"
_LISTED, _ITEMS, _ORIGIN = 1, 2, 1  # field numbers, the same for traces, logs and metrics
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_CUT = "the record is cut off"


class _Field(NamedTuple):
    number: int
    data: memoryview
    is_whole: bool


class OtlpProtobuf(SpanContainer):
    name = "otlp-protobuf"
    version = 2
    is_binary = True

    def score(self, head: bytes) -> float:
        for frame in islice(_frames(head), 8):
            if isinstance(frame, Reject):
                break
            body = frame[1]
            if bytes(body[:1]) == b"{" and b'"resource' in bytes(body[:20]):
                return 1
            try:
                if any(_has_ids(item.data) for _, _, item in islice(_items(body), 8)):
                    return 1
            except ValueError:
                break
        return 0

    def by_line(self, head: bytes) -> bool:
        return False

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        from agentrr_formats.readers.otel.protobuf_records import record_from

        for frame in _frames(chunk.data):
            if isinstance(frame, Reject):
                yield frame
                continue
            offset, body = frame
            if bytes(body[:1]) == b"{":  # the Collector frames JSON too, when it compresses it
                for item in records_in_json(bytes(body)):
                    item.offset = offset
                    yield item
                continue
            try:
                for resource, scope, field in _items(body):
                    if field.is_whole:
                        yield record_from(bytes(field.data), resource, scope, offset)
            except ValueError as error:
                yield Reject(offset, len(body), f"{error} (in the request at byte {offset:,})")


def _frames(data: Buffer) -> Iterator[tuple[int, memoryview] | Reject]:
    view, at = memoryview(data), 0
    if data[:1] == b"\n":  # field 1; as a length it would announce over 160 MB
        yield 0, view
        return
    while at < len(view):
        size = int.from_bytes(view[at : at + 4], "big")
        body = view[at + 4 : at + 4 + size]
        start = bytes(body[:4])
        if size > MAX_RECORD or (start and not start.startswith((b"\n", b"{", _ZSTD))):
            yield Reject(at, len(view) - at, f"not OTLP protobuf from byte {at:,} on")
            return
        try:
            yield at, memoryview(_decompressed(body)) if start == _ZSTD else body
        except (ValueError, zstandard.ZstdError) as error:
            yield Reject(at, len(body), f"the request at byte {at:,} is damaged ({error})")
        if at + 4 + size > len(view) and (not body or start == _ZSTD):
            yield Reject(at, len(view) - at, _CUT)
        at += 4 + size


def _decompressed(body: memoryview) -> bytes:
    plain = zstandard.ZstdDecompressor().stream_reader(bytes(body)).read(MAX_RECORD)
    if len(plain) == MAX_RECORD:
        raise ValueError(f"larger than {MAX_RECORD // 2**20} MiB")
    return plain


def _items(request: memoryview) -> Iterator[tuple[bytes, bytes, _Field]]:
    """Each span or log record, with its resource and scope. Those before a cut are kept."""
    for by_resource in _fields(request):
        if by_resource.number == _LISTED:
            resource, scopes = _origin_and_items(by_resource.data)
            for by_scope in scopes:
                scope, items = _origin_and_items(by_scope.data)
                yield from ((resource, scope, item) for item in items)
                if by_scope.is_whole and not all(item.is_whole for item in items):
                    raise ValueError("not OTLP protobuf: a field is longer than its message")
        if not by_resource.is_whole:
            raise ValueError(_CUT)


def _origin_and_items(message: memoryview) -> tuple[bytes, list[_Field]]:
    fields = list(_fields(message))
    origin = next((bytes(field.data) for field in fields if field.number == _ORIGIN), b"")
    return origin, [field for field in fields if field.number == _ITEMS]


def _fields(message: memoryview) -> Iterator[_Field]:
    """The fields that have a length. The library would refuse all of a message that is cut."""
    at = 0
    try:
        while at < len(message):
            tag, at = _varint(message, at)
            if tag < 8 or tag & 7 not in (0, 2, *_FIXED_SIZES):
                raise ValueError("not OTLP protobuf")
            if tag & 7 in _FIXED_SIZES:
                at += _FIXED_SIZES[tag & 7]
                continue
            size, at = _varint(message, at)
            if tag & 7 == 2:
                yield _Field(tag >> 3, message[at : at + size], at + size <= len(message))
                at += size
    except IndexError:
        yield _Field(0, message[:0], False)


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (message[at] & 0x7F) << shift
        at += 1
        if message[at - 1] < 0x80:
            return value, at
    raise ValueError("not OTLP protobuf")


def _has_ids(item: memoryview) -> bool:
    """It has a trace id and a span id where a span or a log record has them."""
    sizes = {(field.number, len(field.data)) for field in _fields(item)}
    return {(1, 16), (2, 8)} <= sizes or {(9, 16), (10, 8)} <= sizes
