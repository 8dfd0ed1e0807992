"""Rows of the `otel_traces` and `otel_logs` tables that the Collector fills in ClickHouse."""

from collections.abc import Iterator
from itertools import zip_longest

from agentrr.ingest.reader import Record
from agentrr.model.run import Json
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.raw_span import RawLog, RawSpan, SpanEvent, scope_name
from agentrr_formats.parsing.json_values import as_str, structure
from agentrr_formats.readers.otel.span_fields import (
    attributes_of,
    events_of,
    id_of,
    is_failure,
    raw_record,
    resource_of,
    time_after,
)
from agentrr_formats.readers.otel.traces import SpanContainer
from agentrr_formats.readers.row_reader import Row, RowReader, field_names, fold_keys, time_of

_EVENT = ("name", "timestamp", "attributes")


class ClickHouse(RowReader, SpanContainer):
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
        item.resource = resource_of(attributes_of(fields.get("resourceattributes")) or service)
        item.scope = scope_name(fields.get("scopename"), fields.get("scopeversion"))
        yield raw_record(fields.get("traceid"), item, self.name)


def _span(fields: Row) -> RawSpan:
    start = time_of(fields.get("timestamp"))
    return RawSpan(
        span_id=id_of(fields.get("spanid")),
        parent_id=id_of(fields.get("parentspanid")),
        name=text_of(fields["spanname"]),
        start_ns=start,
        end_ns=time_after(start, fields.get("duration"), 1),
        failed=is_failure(fields.get("statuscode")),
        status_message=as_str(fields.get("statusmessage")),
        attributes=attributes_of(fields.get("spanattributes")),
        events=events_of(fields.get("events") or _nested_events(fields)),
    )


def _nested_events(fields: Row) -> list[Json]:
    """A Nested column comes as one array for each of its fields."""
    arrays = [structure(fields.get(f"events.{field}")) for field in _EVENT]
    lists = [array if isinstance(array, list) else [] for array in arrays]
    return [dict(zip(_EVENT, event, strict=True)) for event in zip_longest(*lists)]


def _log(fields: Row) -> RawLog:
    attributes = attributes_of(fields.get("logattributes"))
    name = text_of(fields.get("eventname") or attributes.pop("event.name", "log"))
    body = parsed(fields.get("body") or None)
    event = SpanEvent(name, time_of(fields.get("timestamp")), attributes, body)
    return RawLog(span_id=id_of(fields.get("spanid")), event=event)
