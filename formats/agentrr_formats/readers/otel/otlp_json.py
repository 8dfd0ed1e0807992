"""OTLP JSON: traces and logs, as the file exporters and the Collector write them.

Requests may be alone, one a line or in an array, also under `data`, `trace` or `result`. Tempo's
`batches` and the older `instrumentationLibrarySpans` are read. Ids may be hex or base64, enums
names or numbers, and keys camel or snake case. A download from Grafana may have passed its times
through a float, which rounds them to 256 ns.
"""

import re
from collections.abc import Generator, Iterator
from functools import lru_cache
from typing import Required, TypedDict

import msgspec

from agentrr.ingest.reader import Chunk, Record, Reject
from agentrr.model import Json
from agentrr.text.decoding import Buffer
from agentrr.text.jsontext import dump_bytes, loads
from agentrr_formats.conventions.raw_span import otel_id
from agentrr_formats.parsing.framing import Document, documents, samples
from agentrr_formats.readers.line_reader import LineReader
from agentrr_formats.readers.otel.otlp_records import LOG, SPAN, camel_case, tolerant
from agentrr_formats.readers.otel.traces import SpanContainer

# The form, then the keys of its three levels. Tempo and older exporters have their own names.
_SIGNALS = [
    (SPAN, ("resourceSpans", "batches"), ("scopeSpans", "instrumentationLibrarySpans"), "spans"),
    (LOG, ("resourceLogs",), ("scopeLogs", "instrumentationLibraryLogs"), "logRecords"),
]
_TOP = {"resourceSpans", "resourceLogs", "batches", "resource_spans", "resource_logs"}
_NOUNS = {SPAN: "span", LOG: "log record"}
_LEADING_ID = re.compile(rb'\{"traceId": ?"([0-9a-f]{32})"')
_LEAD = 46  # the length of its longest match
_WRAPPERS = ("data", "trace", "result")


class _ScopeSpans(TypedDict, total=False):
    scope: msgspec.Raw
    instrumentationLibrary: msgspec.Raw
    spans: list[msgspec.Raw]


class _ResourceSpans(TypedDict, total=False):
    resource: msgspec.Raw
    scopeSpans: Required[list[_ScopeSpans]]


class _FastRequest(msgspec.Struct, forbid_unknown_fields=True):
    """The fast path, in which spans are cut out without being parsed."""

    resourceSpans: list[_ResourceSpans]


class _Traced(msgspec.Struct, gc=False):
    traceId: str | None = None


_fast_request = msgspec.json.Decoder(_FastRequest).decode
_traced = tolerant(_Traced)
_trace_id = lru_cache(maxsize=4096)(otel_id)


class OtlpJson(LineReader, SpanContainer):
    name = "otlp-json"

    def score(self, head: bytes) -> float:
        return float(any(_request(sample) is not None for sample in samples(head)))

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        return records_in_json(chunk.data)


def records_in_json(data: Buffer) -> Iterator[Record | Reject]:
    rest = yield from _fast_lines(data)
    for item in documents(data, start=rest):
        if isinstance(item, Reject):
            yield item
            continue
        try:
            yield from records_in(_parse(item), item.offset)
        except ValueError as error:
            yield Reject(item.offset, len(item.data), str(error))


def _fast_lines(data: Buffer) -> Generator[Record | Reject, None, int]:
    """Lines of spans need no framing, which saves a pass. Returns where the first other begins."""
    at, view = 0, memoryview(data)
    while data[at : at + 1] == b"{":
        # An indented document is taken as one line, so that a huge one is never copied.
        is_indented = data[at + 1 : at + 2] in (b"\n", b"\r")
        end = len(data) if is_indented else data.find(b"\n", at) + 1 or len(data)
        try:
            request = _fast_request(view[at:end])
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            break
        yield from records_in({"resourceSpans": request.resourceSpans}, at)
        at = end
    return at


def _parse(document: Document) -> dict[str, Json]:
    try:
        return {"resourceSpans": _fast_request(document.data).resourceSpans}
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        value = loads(document.data)
    request = _request(value)
    if request is None:
        is_metrics = isinstance(value, dict) and "resourceMetrics" in value
        reason = "metrics are not read" if is_metrics else "not an OTLP traces or logs record"
        raise ValueError(reason)
    return camel_case(request) if any("_" in key for key in _TOP & request.keys()) else request


def _request(value: Json) -> dict[str, Json] | None:
    if not isinstance(value, dict):
        return None
    if any(isinstance(value.get(key), list) for key in _TOP):
        return value
    return next(filter(None, (_request(value.get(key)) for key in _WRAPPERS)), None)


def records_in(request: dict[str, Json], offset: int) -> Iterator[Record | Reject]:
    """The spans and log records of one export request."""
    for form, top, middle, bottom in _SIGNALS:
        for resource in _listed(request, *top):
            for scope in _listed(resource, *middle):
                items = _listed(scope, bottom)
                library = scope.get("scope") or scope.get("instrumentationLibrary")
                context = b"[%b,%b]" % (_bytes(resource.get("resource")), _bytes(library))
                for item in items:
                    data = bytes(item) if type(item) is msgspec.Raw else dump_bytes(item)
                    if trace_id := _leading_id(data[:_LEAD]):
                        yield Record(trace_id, True, form, data, offset, context)
                    else:
                        yield _record(form, data, context, offset)


def _listed(holder: Json, *keys: str) -> list[Json]:
    if not isinstance(holder, dict):
        raise ValueError(f"not OTLP: the holder of {keys[0]} is not an object")
    found: Json = next((holder[key] for key in keys if holder.get(key) is not None), [])
    if not isinstance(found, list):
        raise ValueError(f"not OTLP: {keys[0]} is not a list")
    return found


def _bytes(value: Json) -> bytes:
    return bytes(value) if isinstance(value, msgspec.Raw) else dump_bytes(value)


@lru_cache(maxsize=4096)
def _leading_id(start: bytes) -> str | None:
    """Exporters put the trace id first, which saves a pass over the span."""
    found = _LEADING_ID.match(start)
    return otel_id(found[1].decode()) if found else None


def _record(form: str, data: bytes, context: bytes, offset: int) -> Record | Reject:
    try:
        trace_id = _trace_id(_traced(data).traceId)
    except ValueError as error:
        return Reject(offset, len(data), f"unreadable {_NOUNS[form]}: {error}")
    if trace_id is None:
        return Reject(offset, len(data), f"a {_NOUNS[form]} with no trace id")
    return Record(trace_id, True, form, data, offset, context)
