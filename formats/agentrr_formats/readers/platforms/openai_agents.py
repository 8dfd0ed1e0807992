"""What the OpenAI Agents SDK exports, as JSON or as it was caught in a vcrpy cassette."""

from collections.abc import Iterable, Iterator, Sequence

from agentrr.ingest.reader import Chunk, Record, Refuse, Reject
from agentrr.model.run import Draft, Json, Kind
from agentrr.text.jsontext import text_of
from agentrr_formats.conventions.raw_span import Observed, RawSpan
from agentrr_formats.parsing.json_values import as_str, first, member, without_nulls
from agentrr_formats.readers.otel.traces import draft_of
from agentrr_formats.readers.platforms import agents_cassettes
from agentrr_formats.readers.platforms.row_versions import merged_rows, parse_times, spans_of
from agentrr_formats.readers.row_reader import ROW_SCORE, Row, RowReader, fold_keys, record_of

_TRACE, _SPAN = "trace", "trace.span"
_KINDS: dict[str, Kind] = {
    "generation": "llm",
    "response": "llm",
    "function": "tool",
    "agent": "agent",
    "guardrail": "guardrail",
}
_CONTENT = ("input", "output", "model", "model_config", "usage", "tools", "response_id")


class OpenAiAgents(RowReader):
    name = family = "openai-agents"
    row_name = "a trace or span of the OpenAI Agents SDK"

    def is_row(self, row: Row) -> bool:
        return row.get("object") == _SPAN or (row.get("object") == _TRACE and "id" in row)

    def score(self, head: bytes) -> float:
        return ROW_SCORE if agents_cassettes.has_export(head) else super().score(head)

    def by_line(self, head: bytes) -> bool:
        return not agents_cassettes.has_export(head) and super().by_line(head)

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        if chunk.start == 0 and agents_cassettes.is_cassette(chunk.data[:4096]):
            return agents_cassettes.split(chunk, self.split_json)
        return super().split(chunk)

    def records_in_row(self, row: Row) -> Iterator[Record]:
        form = _TRACE if row.get("object") == _TRACE else _SPAN
        fields = parse_times(fold_keys(row), "startedat", "endedat")
        if (trace_id := as_str(fields.get("id" if form == _TRACE else "traceid"))) is None:
            raise ValueError("a span with no trace id")
        yield record_of(trace_id, form, fields)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        traces, rows = merged_rows(records, _TRACE), merged_rows(records, _SPAN)
        if not rows:
            for record, _ in traces:
                refuse(record, "a trace of which no span is here")
            return []
        draft = draft_of(records[0].trace_id, spans_of(rows, _span, refuse))
        for span in draft.spans:
            span.agent = span.name if span.kind == "agent" else None
        agents_cassettes.fill_in(draft.spans, records)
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
        observed = Observed(
            kind=observed.kind,
            input=first(content | kept, "input"),
            output=_output(first(content | kept, "output", "response"), observed.kind),
            model=content["model"],
            params=content["model_config"],
            tools=content["tools"],
            usage=content["usage"],
            response_id=content["response_id"],
        )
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


def _output(value: Json, kind: Kind) -> Json:
    """A streamed generation's output is a list that holds the whole response."""
    if kind == "llm" and isinstance(value, list) and len(value) == 1:
        return value[0] if isinstance(value[0], dict) and "object" in value[0] else value
    return value
