"""The Agents SDK's export inside a vcrpy cassette, where the model's responses lie beside it."""

import re
from collections.abc import Callable, Iterator, Sequence

import msgspec

from agentrr.errors import AgentrrError
from agentrr.ingest.reader import Chunk, Record, Reject
from agentrr.model.run import Json, Span
from agentrr.text.jsontext import dump_bytes, loads, to_bytes
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.parsing.json_values import member, objects
from agentrr_formats.protocols.steps import api_for, span_of
from agentrr_formats.readers.http.recordings import Exchange
from agentrr_formats.readers.http.vcr import Vcr

_EXCHANGE = "exchange"
_PATH = "/traces/ingest"
_CASSETTE = re.compile(rb'^(?:\xef\xbb\xbf)?interactions:|"interactions": *\[', re.MULTILINE)
_EXPORT = re.compile(rb'uri"?: "?\S{1,200}/traces/ingest')
_OF_THE_SPAN = ("name", "span_id", "parent_id", "start_ns", "end_ns", "attributes")
_UNUSED = "a model call that no exported span refers to; --format vcr reads the calls themselves"


def is_cassette(head: bytes) -> bool:
    return _CASSETTE.search(head, 0, 4096) is not None


def has_export(head: bytes) -> bool:
    return is_cassette(head) and _EXPORT.search(head) is not None and b"trace.span" in head


def split(
    chunk: Chunk, split_body: Callable[[bytes], Iterator[Record | Reject]]
) -> Iterator[Record | Reject]:
    data = bytes(chunk.data)
    places = [found.start() for found in _EXPORT.finditer(data)]
    owners: dict[str, Record] = {}
    for number, body in enumerate(_export_bodies(data)):
        for item in split_body(body):
            item.offset = places[number] if number < len(places) else 0
            if isinstance(item, Record):
                owners[str(member(loads(item.data), "spandata").get("response_id"))] = item
            yield item
    yield from _responses(chunk, owners)


def _export_bodies(data: bytes) -> Iterator[bytes]:
    from agentrr_formats.parsing.plain_yaml import load_yaml

    data = data.removeprefix(b"\xef\xbb\xbf")
    try:
        cassette: Json = loads(data) if data.lstrip().startswith(b"{") else load_yaml(data)
    except ValueError as error:
        raise AgentrrError(f"{error}; --format vcr reads the calls before that") from None
    for item in objects(cassette.get("interactions") if isinstance(cassette, dict) else None):
        request = member(item, "request")
        if _PATH in str(request.get("uri")):
            body = request.get("parsed_body") or request.get("body")
            body = member(request, "body").get("string", body)
            if isinstance(body, str | bytes | dict):
                yield dump_bytes(body) if isinstance(body, dict) else to_bytes(body)


def _responses(chunk: Chunk, owners: dict[str, Record]) -> Iterator[Record | Reject]:
    try:
        items = list(Vcr().split(chunk))
    except AgentrrError:  # it holds no model call
        return
    for item in items:
        if isinstance(item, Reject):
            yield item
            continue
        try:
            call = _call(item, Trace())
        except ValueError as error:
            yield Reject(item.offset, 0, f"the body of a model call is {error}")
            continue
        if call is None:
            continue
        if call.response_id in owners:
            owner = owners[call.response_id]
            yield Record(owner.trace_id, owner.is_global, _EXCHANGE, item.data, item.offset)
        else:
            yield Reject(item.offset, len(item.data), _UNUSED)


def _call(record: Record, trace: Trace) -> Span | None:
    exchange = msgspec.convert(loads(record.data), Exchange)
    is_call = api_for(exchange.method, exchange.wire.path) is not None
    return span_of(exchange.method, exchange.wire, trace) if is_call else None


def fill_in(spans: list[Span], records: Sequence[Record]) -> None:
    """Give each span that has only a response's id the exchange with that id."""
    trace = Trace()
    found = (_call(record, trace) for record in records if record.form == _EXCHANGE)
    calls = {call.response_id: call for call in found if call is not None}
    for at, span in enumerate(spans):
        if span.response_id in calls and span.reply is None:
            kept = {field: getattr(span, field) for field in _OF_THE_SPAN}
            spans[at] = msgspec.structs.replace(calls[span.response_id], **kept)
