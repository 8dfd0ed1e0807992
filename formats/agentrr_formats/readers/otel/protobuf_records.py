"""One protobuf span or log record, decoded to just what its JSON form gives."""

import base64
from collections.abc import Iterable
from functools import lru_cache

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from agentrr.ingest.reader import Record, Reject
from agentrr.model import Json
from agentrr.model.times import check_time_range
from agentrr.text.jsontext import text_of
from agentrr_formats.conventions.raw_span import RawLog, RawSpan, SpanEvent, otel_id, scope_name
from agentrr_formats.readers.otel.span_fields import raw_record, resource_of
from agentrr_formats.readers.otel.traces import OTLP


def record_from(data: bytes, resource: bytes, scope: bytes, offset: int) -> Record | Reject:
    """Nothing in a request says which signal it carries, so the record's own shape does."""
    try:
        item: RawSpan | RawLog
        if (span := _as_span(data)) is not None:
            trace_id, item = span.trace_id, _span(span)
        elif data[:1] == b"\n":  # field 1 is a string only in a metric
            raise ValueError("neither a span nor a log record; metrics are not read")
        else:
            log = LogRecord.FromString(data)
            trace_id, item = log.trace_id, _log(log)
        item.resource, item.scope = _origin(resource, scope)
        record = raw_record(trace_id.hex(), item, OTLP)
    except (DecodeError, ValueError) as error:
        return Reject(offset, len(data), str(error))
    record.offset = offset
    return record


def _as_span(data: bytes) -> Span | None:
    try:
        span = Span.FromString(data)
    except DecodeError:
        return None
    return span if len(span.trace_id) == 16 and len(span.span_id) == 8 else None


def _span(span: Span) -> RawSpan:
    events = [SpanEvent(e.name, _time(e.time_unix_nano), _pairs(e.attributes)) for e in span.events]
    for to in span.links:
        events.append(SpanEvent.link(_id(to.trace_id), _id(to.span_id), _pairs(to.attributes)))
    return RawSpan(
        span_id=_id(span.span_id),
        parent_id=_id(span.parent_span_id),
        name=span.name,
        start_ns=_time(span.start_time_unix_nano),
        end_ns=_time(span.end_time_unix_nano),
        failed=span.status.code == Status.STATUS_CODE_ERROR,
        status_message=span.status.message or None,
        attributes=_pairs(span.attributes),
        events=events,
        dropped=bool(span.dropped_attributes_count or span.dropped_events_count),
    )


def _log(log: LogRecord) -> RawLog:
    attributes = _pairs(log.attributes)
    name = log.event_name or text_of(attributes.pop("event.name", "log"))
    time = _time(log.time_unix_nano or log.observed_time_unix_nano)
    event = SpanEvent(name, time, attributes, _value(log.body))
    return RawLog(span_id=_id(log.span_id), event=event)


@lru_cache(maxsize=256)
def _origin(resource: bytes, scope: bytes) -> tuple[str | None, str | None]:
    library = InstrumentationScope.FromString(scope)
    attributes = _pairs(Resource.FromString(resource).attributes)
    return resource_of(attributes), scope_name(library.name, library.version)


def _id(value: bytes) -> str | None:
    return otel_id(value.hex())


def _time(nanoseconds: int) -> int | None:
    return check_time_range(nanoseconds) or None


def _pairs(pairs: Iterable[KeyValue]) -> dict[str, Json]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Json:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _pairs(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return getattr(value, kind)
