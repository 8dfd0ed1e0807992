"""Jaeger's JSON, as its UI downloads it and its query service answers."""

from collections.abc import Iterator

from agentrr.ingest.reader import Record
from agentrr.model.run import Json
from agentrr.text.jsontext import text_of
from agentrr_formats.conventions.raw_span import RawSpan, SpanEvent, link_event
from agentrr_formats.parsing.json_values import member, objects
from agentrr_formats.readers.otel.span_fields import (
    SPAN_DIGITS,
    TRACE_DIGITS,
    attributes_of,
    id_of,
    raw_record,
    resource_of,
    take_otel_tags,
    time_after,
)
from agentrr_formats.readers.otel.traces import SpanContainer
from agentrr_formats.readers.row_reader import Row, RowReader


class Jaeger(RowReader, SpanContainer):
    name = "jaeger"
    row_name = "a Jaeger trace or span"

    def is_row(self, row: Row) -> bool:
        return any(
            {"operationName", "spanID"} <= s.keys() for s in objects(row.get("spans", [row]))
        )

    def records_in_row(self, row: Row) -> Iterator[Record | str]:
        for span in row["spans"] if isinstance(row.get("spans"), list) else [row]:
            try:
                if not isinstance(span, dict):
                    raise ValueError("not a Jaeger span")
                process = member(member(row, "processes"), str(span.get("processID")))
                raw = _span(span, member(span, "process") or process)
                yield raw_record(_trace_id(span.get("traceID")), raw, self.name)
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
    start = time_after(0, span.get("startTime"), 1000)
    references = objects(span.get("references"))
    internal = [
        r for r in references if r.get("traceID", span.get("traceID")) == span.get("traceID")
    ]
    parent = next((r for r in internal if r.get("refType") == "CHILD_OF"), {})
    links = [
        link_event(_trace_id(other.get("traceID")), _span_id(other.get("spanID")), {})
        for other in references
        if other is not parent
    ]
    service = {"service.name": process["serviceName"]} if "serviceName" in process else {}
    raw = RawSpan(
        span_id=_span_id(span.get("spanID")),
        parent_id=_span_id(parent.get("spanID") or span.get("parentSpanID")),
        name=text_of(span.get("operationName", "")),
        start_ns=start or None,
        end_ns=time_after(start or None, span.get("duration"), 1000),
        attributes=attributes_of(span.get("tags")),
        events=[_event(log) for log in objects(span.get("logs"))] + links,
        resource=resource_of(service | attributes_of(process.get("tags"))),
    )
    return take_otel_tags(raw)


def _event(log: Row) -> SpanEvent:
    fields = attributes_of(log.get("fields"))
    name = text_of(fields.pop("event", "log"))
    return SpanEvent(name, time_after(0, log.get("timestamp"), 1000), fields)
