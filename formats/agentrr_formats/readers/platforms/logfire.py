"""Rows of Logfire's `records` table, as its query API and its Explore view give them.

A row needs `trace_id`, `span_id`, `parent_span_id`, `span_name`, `start_timestamp`, `end_timestamp`
and `attributes`.
"""

from collections.abc import Iterator

from agentrr.ingest.reader import Record
from agentrr.model import Json
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.raw_span import RawLog, RawSpan, SpanEvent, scope_name
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.json_values import as_str, objects, without_nulls
from agentrr_formats.readers.otel import span_fields
from agentrr_formats.readers.row_reader import Row, field_names, fold_keys

_COLUMNS = {"traceid", "spanid", "starttimestamp"}
_PAYLOADS = {"gen_ai.tool.call.arguments", "gen_ai.tool.call.result"}
_EXCEPTION = ("type", "message", "stacktrace")


class Logfire(span_fields.SpanRowReader):
    name = "logfire"
    row_name = "a row of Logfire's records"

    def is_row(self, row: Row) -> bool:
        names = field_names(row) | field_names(_columns(row))
        return names >= _COLUMNS and not names.isdisjoint(("spanname", "message"))

    def records_in_row(self, row: Row) -> Iterator[Record | str]:
        columns = _columns(row)
        by_column = zip(*columns.values(), strict=True)
        for cells in [dict(zip(columns, v, strict=True)) for v in by_column] if columns else [row]:
            fields = fold_keys(cells)
            if fields.get("kind") == "pending_span":
                yield "a pending span, which only says that one began; select from `records`"
            elif fields.get("kind") != "span_event" or "otelevents" not in field_names(cells):
                yield span_fields.raw_record(fields.get("traceid"), _item(fields), self.name)


def _columns(answer: Row) -> dict[str, list[Json]]:
    """The first version of the query API answers column by column."""
    listed = objects(answer.get("columns"))
    return {str(c.get("name")): c["values"] for c in listed if isinstance(c.get("values"), list)}


def _item(fields: Row) -> RawSpan | RawLog:
    """A log is a span that takes no time, as the SDK exports it, unless it is a GenAI event."""
    attributes = span_fields.attributes_of(fields.get("attributes"))
    for key in attributes.keys() & _PAYLOADS:  # Logfire parsed what the exporter wrote as text
        attributes[key] = as_str(attributes[key])
    name = text_of(fields.get("spanname") or fields.get("message", ""))
    event = text_of(attributes.get("event.name") or name)
    start, parent = time_of(fields.get("starttimestamp")), fields.get("parentspanid") or None
    service = {"service.name": fields["servicename"]} if fields.get("servicename") else {}
    described = span_fields.attributes_of(fields.get("otelresourceattributes")) or service
    resource = span_fields.resource_of(described)
    scope = scope_name(fields.get("otelscopename"), fields.get("otelscopeversion"))
    kind = fields.get("kind")
    if kind == "span_event" or (kind == "log" and event.startswith("gen_ai.")):
        said = SpanEvent(event, start, attributes, parsed(fields.get("logbody")))
        return RawLog(span_id=span_fields.id_of(parent), event=said, resource=resource, scope=scope)
    events = span_fields.events_of(_renamed(parsed(fields.get("otelevents"))))
    raised = without_nulls(
        {f"exception.{key}": fields.get(f"exception{key}") for key in _EXCEPTION}
    )
    if raised and all(each.name != "exception" for each in events):
        events.append(SpanEvent("exception", None, raised))
    status = fields.get("otelstatuscode")
    return RawSpan(
        span_id=span_fields.id_of(fields.get("spanid")),
        parent_id=span_fields.id_of(parent),
        name=name,
        start_ns=start,
        end_ns=time_of(fields.get("endtimestamp")),
        failed=bool(raised) if status is None else span_fields.is_failure(status),
        status_message=as_str(fields.get("otelstatusmessage")),
        attributes=attributes,
        events=events,
        resource=resource,
        scope=scope,
    )


def _renamed(events: Json) -> Json:
    return [{"timestamp": event.get("event_timestamp")} | event for event in objects(events)]
