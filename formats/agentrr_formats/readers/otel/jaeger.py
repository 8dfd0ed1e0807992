"""Jaeger's JSON, as its UI downloads it and its query service answers.

A span's parent is its `CHILD_OF` reference; other references become links. Its logs become events,
and the `otel.*` and `error` tags its scope and status. Times are in microseconds.
"""

from collections.abc import Iterator

from agentrr.ingest.reader import Record
from agentrr.model import Json
from agentrr.text.jsontext import text_of
from agentrr_formats.conventions.raw_span import RawSpan, SpanEvent
from agentrr_formats.parsing.json_values import member, objects
from agentrr_formats.readers.otel import span_fields
from agentrr_formats.readers.otel.span_fields import SPAN_DIGITS, TRACE_DIGITS, id_of
from agentrr_formats.readers.row_reader import Row


class Jaeger(span_fields.SpanRowReader):
    name = "jaeger"
    row_name = "a Jaeger trace or span"

    def is_row(self, row: Row) -> bool:
        spans = objects(row.get("spans", [row]))
        return any({"operationName", "spanID"} <= span.keys() for span in spans)

    def records_in_row(self, row: Row) -> Iterator[Record | str]:
        for span in row["spans"] if isinstance(row.get("spans"), list) else [row]:
            try:
                if not isinstance(span, dict):
                    raise ValueError("not a Jaeger span")
                process = member(member(row, "processes"), str(span.get("processID")))
                raw = _span(span, member(span, "process") or process)
                yield span_fields.raw_record(_trace_id(span.get("traceID")), raw, self.name)
            except ValueError as error:
                yield str(error)


def _trace_id(value: Json) -> str | None:
    """Older versions leave out leading zeros."""
    known = id_of(value, TRACE_DIGITS)
    return known and known.zfill(TRACE_DIGITS if len(known) > SPAN_DIGITS else SPAN_DIGITS)


def _span_id(value: Json) -> str | None:
    known = id_of(value)
    return known and known.zfill(SPAN_DIGITS)


def _span(span: Row, process: Row) -> RawSpan:
    start = span_fields.time_after(0, span.get("startTime"), 1000)
    references, trace_id = objects(span.get("references")), span.get("traceID")
    internal = [r for r in references if r.get("traceID", trace_id) == trace_id]
    parent = next((r for r in internal if r.get("refType") == "CHILD_OF"), {})
    links = [
        SpanEvent.link(_trace_id(other.get("traceID")), _span_id(other.get("spanID")), {})
        for other in references
        if other is not parent
    ]
    service = {"service.name": process["serviceName"]} if "serviceName" in process else {}
    raw = RawSpan(
        span_id=_span_id(span.get("spanID")),
        parent_id=_span_id(parent.get("spanID") or span.get("parentSpanID")),
        name=text_of(span.get("operationName", "")),
        start_ns=start or None,
        end_ns=span_fields.time_after(start or None, span.get("duration"), 1000),
        attributes=span_fields.attributes_of(span.get("tags")),
        events=[_event(log) for log in objects(span.get("logs"))] + links,
        resource=span_fields.resource_of(service | span_fields.attributes_of(process.get("tags"))),
    )
    return span_fields.take_otel_tags(raw)


def _event(log: Row) -> SpanEvent:
    fields = span_fields.attributes_of(log.get("fields"))
    name = text_of(fields.pop("event", "log"))
    return SpanEvent(name, span_fields.time_after(0, log.get("timestamp"), 1000), fields)
