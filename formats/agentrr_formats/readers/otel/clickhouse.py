"""Rows of the `otel_traces` and `otel_logs` tables that the Collector fills in ClickHouse.

A row needs `TraceId`, `SpanId`, `ParentSpanId`, `SpanName`, `Timestamp`, `Duration` and
`SpanAttributes`, and the `Events` columns if the messages are in events. Every attribute is a
string, and only token counts and the usual parameters are turned back into numbers.
"""

from collections.abc import Iterator
from itertools import zip_longest

from agentrr.ingest.reader import Record
from agentrr.model import Json
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.raw_span import RawLog, RawSpan, SpanEvent, scope_name
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.json_values import as_str, structure
from agentrr_formats.readers.otel import span_fields
from agentrr_formats.readers.row_reader import Row, field_names, fold_keys

_EVENT = ("name", "timestamp", "attributes")


class ClickHouse(span_fields.SpanRowReader):
    name = "clickhouse"
    row_name = "a row of otel_traces or otel_logs"

    def is_row(self, row: Row) -> bool:
        names = field_names(row)
        is_span = {"spanname", "spanattributes"} <= names
        return {"traceid", "spanid"} <= names and (is_span or "logattributes" in names)

    def records_in_row(self, row: Row) -> Iterator[Record]:
        fields = fold_keys(row)
        item = _span(fields) if "spanname" in fields else _log(fields)
        service = {"service.name": fields["servicename"]} if fields.get("servicename") else {}
        resource = span_fields.attributes_of(fields.get("resourceattributes"))
        item.resource = span_fields.resource_of(resource or service)
        item.scope = scope_name(fields.get("scopename"), fields.get("scopeversion"))
        yield span_fields.raw_record(fields.get("traceid"), item, self.name)


def _span(fields: Row) -> RawSpan:
    start = time_of(fields.get("timestamp"))
    return RawSpan(
        span_id=span_fields.id_of(fields.get("spanid")),
        parent_id=span_fields.id_of(fields.get("parentspanid")),
        name=text_of(fields["spanname"]),
        start_ns=start,
        end_ns=span_fields.time_after(start, fields.get("duration"), 1),
        failed=span_fields.is_failure(fields.get("statuscode")),
        status_message=as_str(fields.get("statusmessage")),
        attributes=span_fields.attributes_of(fields.get("spanattributes")),
        events=span_fields.events_of(fields.get("events") or _nested_events(fields)),
    )


def _nested_events(fields: Row) -> list[Json]:
    """A Nested column comes as one array for each of its fields."""
    arrays = [structure(fields.get(f"events.{field}")) for field in _EVENT]
    lists = [array if isinstance(array, list) else [] for array in arrays]
    return [dict(zip(_EVENT, event, strict=True)) for event in zip_longest(*lists)]


def _log(fields: Row) -> RawLog:
    attributes = span_fields.attributes_of(fields.get("logattributes"))
    name = text_of(fields.get("eventname") or attributes.pop("event.name", "log"))
    body = parsed(fields.get("body") or None)
    event = SpanEvent(name, time_of(fields.get("timestamp")), attributes, body)
    return RawLog(span_id=span_fields.id_of(fields.get("spanid")), event=event)
