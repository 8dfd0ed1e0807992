"""What the OpenAI Agents SDK exports, as JSON or as it was caught in a vcrpy cassette.

`generation`, `response`, `function` and `guardrail` spans are steps, and `group_id` is the session.
A tool's result is recorded as Python prints it, which is also what the model was sent. In a
cassette, each `response` span gets the recorded exchange with its id.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from agentrr.errors import AgentrrError
from agentrr.ingest.reader import Chunk, Record, Refuse, Reject
from agentrr.model import Draft, Kind, Span
from agentrr.text.jsontext import dump_bytes, loads, text_of, to_bytes
from agentrr_formats.conventions.interpret import draft_of
from agentrr_formats.conventions.raw_span import Observed, RawSpan
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.parsing.json_values import as_str, first, member, without_nulls
from agentrr_formats.protocols.steps import api_for, span_of
from agentrr_formats.readers.http.recordings import Exchange
from agentrr_formats.readers.http.vcr import Vcr, interactions_in
from agentrr_formats.readers.platforms.row_versions import merged_rows, parse_times, spans_of
from agentrr_formats.readers.row_reader import ROW_SCORE, Row, RowReader, fold_keys, row_record

_TRACE, _SPAN = "trace", "trace.span"
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("generation", "response"), "llm"),
    "function": "tool",
    "agent": "agent",
    "guardrail": "guardrail",
}
_CONTENT = ("input", "output", "model", "model_config", "usage", "tools", "response_id")
# In a cassette, the model's responses lie beside the export.
_EXCHANGE, _PATH = "exchange", "/traces/ingest"
_CASSETTE = re.compile(rb'^(?:\xef\xbb\xbf)?interactions:|"interactions": *\[', re.MULTILINE)
_EXPORT = re.compile(rb'uri"?: "?\S{1,200}/traces/ingest')
_OF_THE_SPAN = ("name", "span_id", "parent_id", "start_ns", "end_ns", "attributes")
_UNUSED = "a model call that no exported span refers to; --format vcr reads the calls themselves"


class OpenAiAgents(RowReader):
    name = family = "openai-agents"
    row_name = "a trace or span of the OpenAI Agents SDK"

    def is_row(self, row: Row) -> bool:
        return row.get("object") == _SPAN or (row.get("object") == _TRACE and "id" in row)

    def score(self, head: bytes) -> float:
        return ROW_SCORE if _has_export(head) else super().score(head)

    def by_line(self, head: bytes) -> bool:
        return not _has_export(head) and super().by_line(head)

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        if chunk.start == 0 and _is_cassette(chunk.data[:4096]):
            return _split_cassette(chunk, self.split_json)
        return super().split(chunk)

    def records_in_row(self, row: Row) -> Iterator[Record]:
        form = _TRACE if row.get("object") == _TRACE else _SPAN
        fields = parse_times(fold_keys(row), "startedat", "endedat")
        yield row_record(fields, form, "span", "id" if form == _TRACE else "traceid")

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        traces, rows = merged_rows(records, _TRACE), merged_rows(records, _SPAN)
        if not rows:
            for record, _ in traces:
                refuse(record, "a trace of which no span is here")
            return []
        draft = draft_of(records[0].trace_id, spans_of(rows, _span, refuse))
        for span in draft.spans:
            span.agent = span.name if span.kind == "agent" else None
        _fill_in(draft.spans, records)
        for _, trace in traces:
            draft.session_id = as_str(trace.get("groupid"))
            draft.attributes = {"workflow_name": trace.get("workflowname")}
            draft.attributes |= member(trace, "metadata")
        return [draft]


def _span(row: Row) -> RawSpan:
    data = dict(member(row, "spandata"))
    type_name = text_of(data.get("type", "span"))
    observed = Observed(kind=_KINDS.get(type_name))
    if observed.kind in ("llm", "tool"):
        # The SDK's own exporter leaves out a response's content; a processor may have kept it.
        kept = fold_keys({key: data.pop(key, None) for key in ("_input", "_response", "response")})
        content = {key: data.pop(key, None) for key in _CONTENT}
        observed.input = first(content | kept, "input")
        observed.output = first(content | kept, "output", "response")
        match observed.kind, observed.output:
            case "llm", [{"object": _} as response]:  # a stream's output lists the whole response
                observed.output = response
        observed.model, observed.params = content["model"], content["model_config"]
        observed.tools, observed.usage = content["tools"], content["usage"]
        observed.response_id = content["response_id"]
    elif observed.kind == "guardrail":
        observed.output = {"triggered": data.pop("triggered", None)}
    error = member(row, "error")
    cause = member(error, "data").get("error")
    return RawSpan(
        span_id=as_str(row.get("id")),
        parent_id=as_str(row.get("parentid")),
        name=as_str(data.pop("name", None)) or type_name,
        start_ns=row.get("startedat"),
        end_ns=row.get("endedat"),
        failed=bool(error),
        status_message=as_str(cause or error.get("message")),
        attributes=without_nulls(data),
        observed=observed,
    )


def _is_cassette(head: bytes) -> bool:
    return _CASSETTE.search(head, 0, 4096) is not None


def _has_export(head: bytes) -> bool:
    return _is_cassette(head) and _EXPORT.search(head) is not None and b"trace.span" in head


def _split_cassette(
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
    try:
        interactions = interactions_in(data)
    except ValueError as error:
        raise AgentrrError(f"{error}; --format vcr reads the calls before that") from None
    for item in interactions:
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
        if call is not None and call.response_id in owners:
            owner = owners[call.response_id]
            yield Record(owner.trace_id, owner.is_global, _EXCHANGE, item.data, item.offset)
        elif call is not None:
            yield Reject(item.offset, len(item.data), _UNUSED)


def _call(record: Record, trace: Trace) -> Span | None:
    exchange = msgspec.convert(loads(record.data), Exchange)
    is_call = api_for(exchange.method, exchange.wire.path) is not None
    return span_of(exchange.method, exchange.wire, trace) if is_call else None


def _fill_in(spans: list[Span], records: Sequence[Record]) -> None:
    """Give each span that has only a response's id the exchange with that id."""
    trace = Trace()
    found = (_call(record, trace) for record in records if record.form == _EXCHANGE)
    calls = {call.response_id: call for call in found if call is not None}
    for at, span in enumerate(spans):
        if span.response_id in calls and span.reply is None:
            kept = {field: getattr(span, field) for field in _OF_THE_SPAN}
            spans[at] = msgspec.structs.replace(calls[span.response_id], **kept)
