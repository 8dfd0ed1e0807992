"""One OTLP JSON span or log record, decoded."""

import re
from functools import lru_cache
from typing import Generic, TypeVar

import msgspec

from agentrr.ingest.reader import Record
from agentrr.jsontext import Json, dumps, exact_number, loads, text_of
from agentrr.times import checked, parse_time
from agentrr_formats.raw import Event, RawLog, RawSpan, link_event, otel_id, scope_name

SPAN, LOG = "otlp-span", "otlp-log"

_T = TypeVar("_T")


class _Attribute(msgspec.Struct, gc=False):
    key: str = ""
    value: Json = None


class _Attributed(msgspec.Struct, rename="camel", gc=False):
    attributes: list[_Attribute] | None = None
    dropped_attributes_count: int | str | None = None


class _Event(_Attributed):
    name: str | None = None
    time_unix_nano: Json = None


class _Status(msgspec.Struct, gc=False):
    code: int | str | None = None
    message: str | None = None


class _Link(_Attributed):
    trace_id: str | None = None
    span_id: str | None = None


class _Span(_Attributed):
    span_id: str | None = None
    parent_span_id: str | None = None
    name: str | None = None
    start_time_unix_nano: Json = None
    end_time_unix_nano: Json = None
    status: _Status | None = None
    events: list[_Event] | None = None
    links: list[_Link] | None = None
    dropped_events_count: int | str | None = None


class _Log(_Attributed):
    span_id: str | None = None
    event_name: str | None = None
    time_unix_nano: Json = None
    observed_time_unix_nano: Json = None
    body: Json = None


class _Scope(msgspec.Struct):
    name: str | None = None
    version: str | None = None


class Tolerant(Generic[_T]):
    """A fast typed decoder that falls back on a slow one for NaN and lone surrogates."""

    def __init__(self, kind: type[_T]) -> None:
        self._kind = kind
        self._fast = msgspec.json.Decoder(kind, float_hook=exact_number).decode

    def __call__(self, data: bytes) -> _T:
        try:
            return self._fast(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.convert(loads(data), self._kind)


_span, _log = Tolerant(_Span), Tolerant(_Log)
_context = Tolerant(tuple[_Attributed | None, _Scope | None])


def decode_span(record: Record) -> RawSpan:
    span = _span(record.data)
    resource, scope = _origin(record.context)
    status = span.status
    events = [
        Event(event.name or "", _time(event.time_unix_nano), _attributes(event))
        for event in span.events or ()
    ]
    if span.links:
        events += [
            link_event(otel_id(link.trace_id), otel_id(link.span_id), _attributes(link))
            for link in span.links
        ]
    return RawSpan(
        span_id=otel_id(span.span_id),
        parent_id=otel_id(span.parent_span_id),
        name=span.name or "",
        start_ns=_time(span.start_time_unix_nano),
        end_ns=_time(span.end_time_unix_nano),
        failed=status is not None and status.code in (2, "2", "STATUS_CODE_ERROR", "ERROR"),
        status_message=(status.message or None) if status else None,
        attributes=_attributes(span),
        events=events,
        dropped=bool(
            int(span.dropped_attributes_count or 0) or int(span.dropped_events_count or 0)
        ),
        resource=resource,
        scope=scope,
    )


def decode_log(record: Record) -> RawLog:
    log = _log(record.data)
    resource, scope = _origin(record.context)
    attributes = _attributes(log)
    name = log.event_name or text_of(attributes.pop("event.name", "log"))
    time = _time(log.time_unix_nano) or _time(log.observed_time_unix_nano)
    event = Event(name, time, attributes, any_value(log.body))
    return RawLog(span_id=otel_id(log.span_id), event=event, resource=resource, scope=scope)


@lru_cache(maxsize=256)
def _origin(context: bytes) -> tuple[str | None, str | None]:
    resource, scope = _context(context)
    attributes = _attributes(resource) if resource else None
    library = scope_name(scope.name, scope.version) if scope else None
    return dumps(attributes) if attributes else None, library


def _time(value: Json) -> int | None:
    if value is None:
        return None
    try:
        return checked(int(value)) or None
    except (TypeError, OverflowError, ValueError):
        return parse_time(value)


def _attributes(holder: _Attributed) -> dict[str, Json]:
    return {attribute.key: any_value(attribute.value) for attribute in holder.attributes or ()}


def camel_case(value: Json) -> Json:
    """Protobuf's JSON printers can keep the field names of the .proto file."""
    if isinstance(value, dict):
        return {
            re.sub("_([a-z])", lambda match: match[1].upper(), key): camel_case(inner)
            for key, inner in value.items()
        }
    return [camel_case(item) for item in value] if isinstance(value, list) else value


def any_value(value: Json) -> Json:
    """An OTLP AnyValue as plain JSON. What does not follow the specification is kept as it is."""
    if type(value) is not dict:
        return value
    if (text := value.get("stringValue")) is not None:
        return text
    try:
        for kind, inner in value.items():
            if inner is None:
                continue
            if kind == "intValue":
                return int(inner) if isinstance(inner, str) else inner
            if kind == "doubleValue":
                return float(inner) if isinstance(inner, str | int) else inner
            if kind in ("boolValue", "bytesValue"):
                return inner
            if kind == "arrayValue":
                return [any_value(item) for item in inner.get("values") or ()]
            if kind == "kvlistValue":
                pairs = inner.get("values") or ()
                return {str(pair["key"]): any_value(pair.get("value")) for pair in pairs}
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        pass
    return value or None
