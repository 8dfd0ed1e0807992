"""Zipkin's JSON, version 2.

The client's and the server's half of a call may share an id. Both are kept: the server's becomes
the client's child, and its id ends in `-shared`. Every tag is a string, and only token counts and
the usual parameters are turned back into numbers.
"""

import re
from collections.abc import Iterator

from agentrr.ingest.reader import Record
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.raw_span import RawSpan, SpanEvent
from agentrr_formats.parsing.json_values import member, objects
from agentrr_formats.readers.otel import span_fields
from agentrr_formats.readers.row_reader import Row

_RESOURCE = ("service.", "telemetry.", "deployment.", "host.", "process.", "k8s.", "cloud.")
# An event is squeezed into an annotation's text, which each exporter does in its own way.
_EVENT = re.compile(r'"?([\w.]+)"?(?:\||: ?)(\{.*\})(?:\|\d+)?', re.DOTALL)


class Zipkin(span_fields.SpanRowReader):
    name = "zipkin"
    row_name = "a Zipkin span"

    def is_row(self, row: Row) -> bool:
        is_timed = isinstance(row.get("timestamp"), int) and isinstance(row.get("tags"), dict)
        return {"traceId", "id"} <= row.keys() and ("localEndpoint" in row or is_timed)

    def records_in_row(self, row: Row) -> Iterator[Record]:
        if "binaryAnnotations" in row:
            raise ValueError("a span of Zipkin's version 1, which is not read; use /api/v2")
        start = span_fields.time_after(0, row.get("timestamp"), 1000) or None
        tags = span_fields.attributes_of(row.get("tags"))
        resource = {key: tags.pop(key) for key in list(tags) if key.startswith(_RESOURCE)}
        if service := member(row, "localEndpoint").get("serviceName"):
            resource = {"service.name": service} | resource
        span = RawSpan(
            span_id=span_fields.id_of(row.get("id")),
            parent_id=span_fields.id_of(row.get("parentId")),
            name=text_of(row.get("name") or ""),
            start_ns=start,
            end_ns=span_fields.time_after(start, row.get("duration"), 1000),
            attributes=tags,
            events=[_event(annotation) for annotation in objects(row.get("annotations"))],
            resource=span_fields.resource_of(resource),
            shared=row.get("shared") is True,
        )
        span_fields.take_otel_tags(span)
        yield span_fields.raw_record(row.get("traceId"), span, self.name)


def _event(annotation: Row) -> SpanEvent:
    text = text_of(annotation.get("value", ""))
    time = span_fields.time_after(0, annotation.get("timestamp"), 1000)
    named = {found[1]: parsed(found[2])} if (found := _EVENT.fullmatch(text)) else parsed(text)
    match list(named.items()) if isinstance(named, dict) else None:
        case [(name, dict(attributes))]:
            return SpanEvent(name, time, attributes)
    return SpanEvent(text, time)
