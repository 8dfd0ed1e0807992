"""Latitude's spans and traces, as its API and its SDKs give them."""

from collections.abc import Iterable, Iterator, Sequence

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json, Kind, gaps
from agentrr.model.cost import dollars, note_cost
from agentrr.text.jsontext import text_of
from agentrr_formats.conventions.interpret import draft_of
from agentrr_formats.conventions.raw_span import Observed, RawSpan, scope_name
from agentrr_formats.messages.bodies import count
from agentrr_formats.parsing.json_values import as_str, first, object_in, objects, structure
from agentrr_formats.readers.otel import span_fields
from agentrr_formats.readers.platforms.row_versions import merged_rows, parse_times, spans_of
from agentrr_formats.readers.row_reader import Row, RowReader, field_names, fold_keys, row_record
from agentrr_formats.readers.transcripts.message_lists import read_transcript

_SPAN, _TRACE = "span", "trace"
_MICROCENTS = 10**8  # in a dollar
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content"), "llm"),
    **dict.fromkeys(("retrieval", "reranker"), "retrieval"),
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "guardrail": "guardrail",
}
_ATTRIBUTES = ("metadata", "attrstring", "attrint", "attrfloat", "attrbool")
_NO_CONTENT = "a Latitude trace's totals, with no steps or messages; fetch its spans from the API"


class Latitude(RowReader):
    name = family = "latitude"
    row_name = "a Latitude span or trace"

    def is_row(self, row: Row) -> bool:
        return {"traceid", "tokensinput", "costtotalmicrocents"} <= field_names(row)

    def records_in_row(self, row: Row) -> Iterator[Record]:
        fields = parse_times(fold_keys(row), "starttime", "endtime")
        fields["id"] = fields.get("spanid")
        yield row_record(fields, _SPAN if fields["id"] else _TRACE, "Latitude span")

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        rows, totals = merged_rows(records, _SPAN), merged_rows(records, _TRACE)
        trace = totals[0][1] if totals else {}
        messages = _conversation(trace)
        if rows and (not messages or any("inputmessages" in row for _, row in rows)):
            draft = draft_of(records[0].trace_id, spans_of(rows, _span, refuse))
        elif messages:
            draft = read_transcript({"messages": messages})
            draft.trace_id, draft.spans[0].start_ns = records[0].trace_id, trace.get("starttime")
            note_cost(draft.attributes, _cost(trace))
            rows = []
        else:
            for record in records:
                refuse(record, _NO_CONTENT)
            return []
        if draft.spans and len(rows) < (count(trace.get("spancount")) or 0):
            draft.spans[0].add_gap(gaps.PARTIAL)
        sessions = (as_str(row.get("sessionid")) for _, row in [*totals, *rows])
        draft.session_id = next(filter(None, sessions), draft.session_id)
        draft.attributes |= object_in(trace.get("metadata"))
        return [draft]


def _conversation(trace: Row) -> list[Json]:
    """A trace has its last model call's request and reply. The older form has no system prompt."""
    listed = objects(structure(first(trace, "conversation", "allmessages")))
    return _with_system(trace, listed) if listed else []


def _with_system(row: Row, messages: list[Json]) -> list[Json]:
    system = structure(row.get("systeminstructions"))
    if not system or messages[0].get("role") == "system":
        return messages
    return [{"role": "system", "parts": system}, *messages]


def _cost(row: Row) -> float | None:
    """Zero is what Latitude has for a span that it could not price."""
    return (dollars(row.get("costtotalmicrocents")) or 0) / _MICROCENTS or None


def _span(row: Row) -> RawSpan:
    """The span's own attributes are read first. Latitude's reading of them fills in the rest."""
    observed = Observed(kind=_KINDS.get(str(row.get("operation"))), cost=_cost(row))
    attributes = {key: v for name in _ATTRIBUTES for key, v in object_in(row.get(name)).items()}
    if observed.kind is not None:
        attributes.setdefault("gen_ai.operation.name", row["operation"])
    if observed.kind == "tool":
        observed.input, observed.output = (
            row.get("toolinput") or None,
            row.get("tooloutput") or None,
        )
        observed.call_id = row.get("toolcallid")
        if row.get("toolname"):
            attributes = {"gen_ai.tool.name": row["toolname"]} | attributes
    else:
        asked = objects(structure(row.get("inputmessages")))
        observed.input = _with_system(row, asked) if asked else None
        observed.output = structure(row.get("outputmessages")) or None
    if observed.kind == "llm":
        _describe_call(observed, row)
        if reasons := structure(row.get("finishreasons")):
            attributes.setdefault("gen_ai.response.finish_reasons", reasons)
    if row.get("errortype"):
        attributes.setdefault("error.type", row["errortype"])
    service = {"service.name": row["servicename"]} if row.get("servicename") else {}
    return RawSpan(
        span_id=as_str(row["id"]),
        parent_id=as_str(row.get("parentspanid")),
        name=text_of(row.get("name", "")),
        start_ns=row.get("starttime"),
        end_ns=row.get("endtime"),
        failed=span_fields.is_failure(row.get("statuscode")),
        status_message=as_str(row.get("statusmessage")),
        attributes=attributes,
        events=span_fields.events_of(row.get("eventsjson")),
        resource=span_fields.resource_of(object_in(row.get("resourcestring")) or service),
        scope=scope_name(row.get("scopename"), row.get("scopeversion")),
        observed=observed,
    )


def _describe_call(observed: Observed, row: Row) -> None:
    """Latitude counts cached and reasoning tokens apart from the others."""

    def tokens(*kinds: str) -> int | None:
        return sum(count(row.get(f"tokens{kind}")) or 0 for kind in kinds) or None

    observed.model, observed.response_model = row.get("model"), row.get("responsemodel")
    observed.provider, observed.response_id = row.get("provider"), row.get("responseid")
    observed.tools = structure(row.get("tooldefinitions")) or None
    observed.usage = {
        "input": tokens("input", "cacheread", "cachecreate"),
        "output": tokens("output", "reasoning"),
        "cached_tokens": tokens("cacheread"),
    }
