"""What gateways' logs share: one row a call, and no trace id to say which calls are one run."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from blake3 import blake3

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json, Kind, Span, is_global_id
from agentrr.text.jsontext import dump_bytes, loads
from agentrr_formats.conventions.interpret import interpret
from agentrr_formats.conventions.raw_span import Observed, RawSpan
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages.chat import read_message
from agentrr_formats.parsing.json_values import first
from agentrr_formats.readers.gateways.conversations import conversations_in
from agentrr_formats.readers.row_reader import Row, RowReader

_SESSION, _CALL = "session ", "call "  # how a record's key begins


class Call(msgspec.Struct, kw_only=True):
    """A row in the terms that all these logs share. A body that was not logged is None."""

    id: str | None
    name: str
    kind: Kind = "llm"
    start_ns: int | None = None
    end_ns: int | None = None
    request: Json = None
    response: Json = None
    error: str | None = None
    model: Json = None
    provider: Json = None
    usage: Json = None
    cost: Json = None
    caller: Json = None  # the key or user. Two callers never share a conversation
    session: str | None = None
    is_session_stated: bool = True  # False if the gateway may have made it up for this call
    attributes: dict[str, Json] = {}


class CallLog(RowReader):
    """A session is one run. Without one, a run is the calls that continue one conversation."""

    def call_in(self, row: Row) -> Call:
        """May raise ValueError."""
        raise NotImplementedError

    def span_of(self, call: Call, trace: Trace) -> Span:
        observed = Observed(
            kind=call.kind,
            input=call.request,
            output=call.response,
            model=call.model,
            provider=call.provider,
            usage=call.usage,
            cost=call.cost,
        )
        raw = RawSpan(
            span_id=call.id,
            name=call.name,
            start_ns=call.start_ns,
            end_ns=call.end_ns,
            failed=call.error is not None,
            status_message=call.error,
            attributes=dict(call.attributes),
            observed=observed,
        )
        return interpret(raw, trace)

    def records_in_row(self, row: Row) -> Iterator[Record]:
        call, data = self.call_in(row), dump_bytes(row)
        if call.start_ns is None:
            raise ValueError(f"not {self.row_name}: it has no time")
        if call.session and call.is_session_stated:
            key = _SESSION + call.session
        elif call.kind == "llm" and (opening := _opening(call.request)) is not None:
            # Each request repeats its conversation, so this brings a run's calls together.
            key = blake3(dump_bytes([call.caller, opening])).hexdigest(16)
        else:
            key = _CALL + (call.id or blake3(data).hexdigest(16))
        yield Record(key, True, self.name, data, 0)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        trace, calls = Trace(), dict[Span, Call]()
        for data in sorted({record.data for record in records}):  # exports may overlap
            call = self.call_in(loads(data))
            calls[self.span_of(call, trace)] = call
        spans = sorted(calls, key=_order)
        is_session = records[0].trace_id.startswith(_SESSION)
        for run in [spans] if is_session else conversations_in(spans):
            opener = calls[run[0]]
            trace_id = opener.id or blake3(dump_bytes(opener)).hexdigest(16)
            is_named = is_session and not is_global_id(opener.session or "")
            yield Draft(
                trace_id=trace_id,
                spans=run,
                name=opener.session if is_named else None,
                session_id=opener.session,
                attributes=opener.attributes,
                listed_in_order=True,
            )


def _opening(request: Json) -> Json:
    """What the first message says that is not a system prompt, which a hand-off would change."""
    listed = first(request, "messages", "contents", "input") if isinstance(request, dict) else None
    items = listed if isinstance(listed, list) else [listed] if listed else []
    messages = (message for item in items for message in read_message(item))
    return next((message.text for message in messages if message.role != "system"), None)


def _order(span: Span) -> tuple[int, int, bool]:
    """Bedrock's clock has whole seconds. A failure comes before its retry."""
    return span.start_ns or 0, span.history.length if span.history else 0, span.error is None


def with_values(facts: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in facts.items() if value not in (None, "", [], {})}
