"""What HAR files and cassettes share: a file of HTTP exchanges is one run.

A status of 300 or more, or an error event in a stream, is that call's error, and each of an SDK's
retries is a call of its own. A stream that stops early has the gap `cut_output`. Embeddings,
moderations, token counts and model lists are spans with their wire bytes, and any other request a
span with its method and path. Headers and query strings do not enter the run. A file with no model
call is refused; of one that was cut off, the whole entries are read.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlsplit

import msgspec
import zstandard

from agentrr.errors import AgentrrError
from agentrr.ingest.reader import MAX_RECORD, Record, Refuse, Reject
from agentrr.model import Draft, Json
from agentrr.replay.server.exchange import JSON_TYPE, STREAM_TYPE, Wire, body_text
from agentrr.text.jsontext import dump_bytes, loads
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.protocols.aws_event_stream import EVENT_STREAM_TYPE, is_event_stream
from agentrr_formats.protocols.registry import API_TITLES
from agentrr_formats.protocols.steps import api_for, is_other_model_call, keeps_body, span_of

_ANY_HEADER = 32 + zlib.MAX_WBITS


class Exchange(msgspec.Struct):
    method: str
    wire: Wire
    start_ns: int | None = None
    end_ns: int | None = None


def wire_of(url: Json, request: bytes, status: Json, headers: dict[str, str], body: bytes) -> Wire:
    """`headers` are the response's, in lower case. The query is dropped: it may hold a key."""
    if not isinstance(url, str):
        raise ValueError("a request needs a URL")
    path = urlsplit(url).path
    if not keeps_body(path) and b'"model"' not in request:
        return Wire(path, "", 0, "", "")
    body = _decompressed(body)
    if headers.get("content-encoding") == "br" and body.lstrip()[:1] not in b"{[de:":
        raise ValueError("the response is in Brotli, which is not read; record it decoded")
    is_stream = body.lstrip().startswith((b"data:", b"event:"))
    usual = STREAM_TYPE if is_stream else EVENT_STREAM_TYPE if is_event_stream(body) else JSON_TYPE
    content_type = headers.get("content-type") or usual
    code = status if type(status) is int and 200 <= status < 600 else 0
    sent = body_text(_decompressed(request))
    got = body_text(body)
    if not keeps_body(path) and not is_other_model_call(sent, got):
        return Wire(path, "", 0, "", "")
    return Wire(path, sent, code, content_type, got, headers)


def _decompressed(body: bytes) -> bytes:
    """By its first bytes: recorders decode a body and keep the header that says they did not."""
    try:
        if body.startswith(b"\x28\xb5\x2f\xfd"):
            body = zstandard.ZstdDecompressor().stream_reader(body).read(MAX_RECORD)
        elif body.startswith((b"\x1f\x8b", b"\x78\x9c", b"\x78\xda", b"\x78\x01")):
            body = zlib.decompressobj(_ANY_HEADER).decompress(body, MAX_RECORD)
    except (zlib.error, zstandard.ZstdError) as error:
        raise ValueError(f"a compressed body is damaged: {error}") from None
    if len(body) >= MAX_RECORD:
        raise ValueError(f"a body is larger than {MAX_RECORD // 2**20} MB")
    return body


def records_of(
    found: Iterable[tuple[int, Exchange] | Reject], name: str
) -> Iterator[Record | Reject]:
    """One run's records, from a file's exchanges and their offsets."""
    items = list(found)
    exchanges = [item[1] for item in items if not isinstance(item, Reject)]
    if len(exchanges) == len(items) and not any(map(_is_model_call, exchanges)):
        raise AgentrrError(f"{name}: none of its {len(items):,} requests is a call to {API_TITLES}")
    for item in items:
        if isinstance(item, Reject):
            yield item
        else:
            yield Record("http", False, "exchange", dump_bytes(item[1]), item[0])


def _is_model_call(exchange: Exchange) -> bool:
    wire = exchange.wire
    if keeps_body(wire.path):
        return api_for(exchange.method, wire.path) is not None
    return is_other_model_call(wire.request, wire.response)


class HttpRecording:
    version = 2
    family = "http"

    def by_line(self, head: bytes) -> bool:
        return False

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        trace, spans = Trace(), []
        for record in records:
            exchange = msgspec.convert(loads(record.data), Exchange)
            try:
                span = span_of(exchange.method, exchange.wire, trace)
            except ValueError as error:
                refuse(record, f"the body of a model call is {error}")
                continue
            span.start_ns, span.end_ns = exchange.start_ns, exchange.end_ns
            spans.append(span)
        first = next((span.response_id for span in spans if span.response_id), "http")
        return [Draft(trace_id=first, spans=spans, listed_in_order=True)]
