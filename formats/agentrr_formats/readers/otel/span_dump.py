"""Spans and log records as the SDKs print them, or as people serialise them by hand.

Console output has times in microseconds and no instrumentation scope, so its run has another hash
than the OTLP export of the same trace, but no diff. CloudWatch's records of Bedrock AgentCore sort
a request's messages by who spoke and leave some out. The order is rebuilt from the end, and the
step has the gap `dropped_attributes`.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from agentrr.errors import AgentrrError
from agentrr.ingest.reader import ReaderSetup, Record, Reject
from agentrr.text.decoding import Buffer
from agentrr.text.jsontext import text_of
from agentrr_formats.conventions.raw_span import RawLog, RawSpan, SpanEvent, scope_name
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.json_values import as_str, first, objects
from agentrr_formats.readers.otel import span_fields
from agentrr_formats.readers.otel.otlp_records import any_value
from agentrr_formats.readers.otel.span_fields import TRACE_DIGITS, id_of
from agentrr_formats.readers.row_reader import ROW_SCORE, Row, field_names, fold_keys

_STARTS = ("starttime", "starttimeunixnano", "starttimens", "timestamp")
_ENDS = ("endtime", "endtimeunixnano", "endtimens")
_OBSERVED = ("observedtimestamp", "observedtimeunixnano", "hrtimeobserved")
_PRINTED = re.compile(rb'\r?\n {4}"context": \{\r?\n {8}"trace_id": "0x')
# What a program prints without a line end, such as streamed tokens, runs into the next span.
_GLUED = re.compile(rb'^[^\s{\[][^\n]*(?=\{\r?\n {4}"(?:name|body)": )', re.MULTILINE)
_NOT_JSON = {
    re.compile(rb"\n  traceId: '[0-9a-f]{32}',"): "the JavaScript SDK's console output",
    re.compile(rb"\nSpan #\d+\r?\n +Trace ID +: "): "the Collector's debug output",
}


class SpanDump(span_fields.SpanRowReader):
    name = "span-dump"
    row_name = "a span or log record"

    def is_row(self, row: Row) -> bool:
        names, context = field_names(row), field_names(_context(fold_keys(row)))
        if "body" in names and "traceid" in names | context:
            return not names.isdisjoint((*_OBSERVED, "timeunixnano"))
        if "name" not in names or names.isdisjoint(_STARTS):
            return False
        if {"traceid", "spanid"} <= context:
            return True
        has_ids = "traceid" in names and ("spanid" in names or {"id", "duration"} <= names)
        return has_ids and "attributes" in names

    def score(self, head: bytes) -> float:
        if _PRINTED.search(head):
            return ROW_SCORE
        # The platforms' spans look much the same, and their own readers know more about them.
        if score := super().score(head):
            return score * 0.95
        return 0.3 if any(sign.search(head) for sign in _NOT_JSON) else 0

    def configure(self, head: bytes) -> ReaderSetup:
        for sign, name in _NOT_JSON.items():
            if sign.search(head) and not super().score(head):
                raise AgentrrError(
                    f"{name}, which is text for people and may leave values out\n"
                    "Export the spans as OTLP instead."
                )
        return ReaderSetup(self)

    def by_line(self, head: bytes) -> bool:
        return not _PRINTED.search(head) and super().by_line(head)

    def split_json(self, data: Buffer, start: int = 0) -> Iterator[Record | Reject]:
        cuts = [match.end() for match in _GLUED.finditer(data)] if _PRINTED.search(data) else []
        for begin, end in pairwise([0, *cuts, len(data)]):
            yield from super().split_json(data[begin:end] if cuts else data, start + begin)

    def records_in_row(self, row: Row) -> Iterator[Record]:
        fields = fold_keys(row)
        trace_id = (fields | fold_keys(_context(fields))).get("traceid")
        is_log = "body" in row or not field_names(row).isdisjoint(_OBSERVED)
        item = _log(fields) if is_log else dumped_span(fields)
        yield span_fields.raw_record(trace_id, item, self.name)


def _context(fields: Row) -> Row:
    context = first(fields, "context", "spancontext")
    return context if isinstance(context, dict) else {}


def dumped_span(fields: Row) -> RawSpan:
    """From folded fields."""
    status = fold_keys(fields.get("status"))
    code = first(status, "statuscode", "code") or first(fields, "statuscode", "status")
    message = first(status, "description", "message") or fields.get("statusmessage")
    parent = first(fields, "parentid", "parentspanid", "parentspancontext", "parent")
    start, end = time_of(first(fields, *_STARTS)), time_of(first(fields, *_ENDS))
    if end is None and "timestamp" in fields:  # the JavaScript SDK's own summary, in µs
        end = span_fields.time_after(start, fields.get("duration"), 1000)
    links = [fold_keys(link) for link in objects(fields.get("links"))]
    lost = ("droppedattributescount", "droppedeventscount", "droppedattributes", "droppedevents")
    return RawSpan(
        span_id=id_of(first(fields | fold_keys(_context(fields)), "spanid", "id")),
        parent_id=id_of(fold_keys(parent).get("spanid") if isinstance(parent, dict) else parent),
        name=text_of(fields.get("name", "")),
        start_ns=start,
        end_ns=end,
        failed=span_fields.is_failure(code),
        status_message=as_str(message),
        attributes=span_fields.attributes_of(fields.get("attributes")),
        events=span_fields.events_of(first(fields, "events", "spanevents"))
        + [_link(link) for link in links],
        dropped=any(fields.get(key) not in (None, 0, "0") for key in lost),
        resource=_resource(fields),
        scope=_scope(fields),
    )


def _link(link: Row) -> SpanEvent:
    ids = link | fold_keys(_context(link))
    trace_id, span_id = id_of(ids.get("traceid"), TRACE_DIGITS), id_of(ids.get("spanid"))
    return SpanEvent.link(trace_id, span_id, span_fields.attributes_of(link.get("attributes")))


def _log(fields: Row) -> RawLog:
    attributes = span_fields.attributes_of(fields.get("attributes"))
    name = fields.get("eventname") or attributes.pop("event.name", "log")
    time = time_of(first(fields, "timestamp", "timeunixnano", "hrtime"))
    time = time or time_of(first(fields, *_OBSERVED))
    is_typed = isinstance(fields.get("attributes"), list)  # as in OTLP
    body = any_value(fields.get("body")) if is_typed else fields.get("body")
    span_id = id_of((fields | fold_keys(_context(fields))).get("spanid"))
    event = SpanEvent(text_of(name), time, attributes, body)
    return RawLog(span_id=span_id, event=event, resource=_resource(fields), scope=_scope(fields))


def _resource(fields: Row) -> str | None:
    resource = first(fields, "resource", "resourceattributes")
    if isinstance(resource, str) and resource[:1] not in ("{", "["):
        return None
    held = first(fold_keys(resource), "attributes", "rawattributes")
    return span_fields.resource_of(span_fields.attributes_of(resource if held is None else held))


def _scope(fields: Row) -> str | None:
    scope = first(fields, "scope", "instrumentationscope", "instrumentationlibrary")
    if isinstance(scope, str):
        return scope or None
    return scope_name(fold_keys(scope).get("name"), fold_keys(scope).get("version"))
