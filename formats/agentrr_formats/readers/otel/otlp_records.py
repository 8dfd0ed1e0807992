"""One OTLP JSON span or log record, decoded."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Literal, TypeVar

import msgspec

from agentrr.ingest.reader import Record
from agentrr.model import Json
from agentrr.model.times import TIME_LIMIT, check_time_range, parse_time
from agentrr.text.jsontext import dumps, exact_number, loads, text_of
from agentrr_formats.conventions.raw_span import RawLog, RawSpan, SpanEvent, otel_id, scope_name

SPAN, LOG = "otlp-span", "otlp-log"

_FAILED = (2, "2", "STATUS_CODE_ERROR", "ERROR")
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


class _Status(msgspec.Struct, frozen=True, gc=False):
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


class _FastValue(msgspec.Struct, rename="camel", forbid_unknown_fields=True, gc=False):
    string_value: str | None = None
    int_value: int | str | None = None
    double_value: Json = None
    bool_value: bool | None = None
    array_value: "_FastList | None" = None

    def as_json(self) -> Json:
        """Raises ValueError for one that `any_value` would keep as it is."""
        if self.string_value is not None:
            return self.string_value
        if self.int_value is not None:
            return int(self.int_value)
        if type(number := self.double_value) is float:
            return number
        if number is not None:
            return _double(number)
        if self.bool_value is not None:
            return self.bool_value
        if self.array_value is None:
            raise ValueError
        return [item.as_json() for item in self.array_value.values]


class _FastList(msgspec.Struct, gc=False):
    values: tuple[_FastValue, ...] = ()


class _FastAttribute(msgspec.Struct, gc=False):
    key: str
    value: _FastValue


class _FastSpan(msgspec.Struct, rename="camel", gc=False):
    span_id: str
    name: str
    start_time_unix_nano: int | str
    end_time_unix_nano: int | str
    parent_span_id: str | None = None
    attributes: tuple[_FastAttribute, ...] = ()
    status: _Status = _Status()
    events: tuple[()] = ()
    links: tuple[()] = ()
    dropped_attributes_count: Literal[0] = 0
    dropped_events_count: Literal[0] = 0


class _Log(_Attributed):
    span_id: str | None = None
    event_name: str | None = None
    time_unix_nano: Json = None
    observed_time_unix_nano: Json = None
    body: Json = None


class _Scope(msgspec.Struct):
    name: str | None = None
    version: str | None = None


def tolerant(kind: type[_T]) -> Callable[[bytes], _T]:
    """A fast typed decoder that falls back on a slow one for NaN and lone surrogates."""
    fast = msgspec.json.Decoder(kind, float_hook=exact_number).decode

    def decode(data: bytes) -> _T:
        try:
            return fast(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.convert(loads(data), kind)

    return decode


_span, _log = tolerant(_Span), tolerant(_Log)
_fast_span = msgspec.json.Decoder(_FastSpan, float_hook=exact_number).decode
_parent_id = lru_cache(maxsize=256)(otel_id)
_context = tolerant(tuple[_Attributed | None, _Scope | None])


def decode_span(record: Record) -> RawSpan:
    """Takes the fast path for a span with no events, links or unusual values."""
    try:
        span = _fast_span(record.data)
        start, end = int(span.start_time_unix_nano), int(span.end_time_unix_nano)
        attributes = {}
        for attribute in span.attributes:
            attributes[attribute.key] = attribute.value.string_value or attribute.value.as_json()
    except (ValueError, OverflowError, msgspec.DecodeError, RecursionError):
        return decode_any_span(record)
    if not 0 < start <= end < TIME_LIMIT:
        return decode_any_span(record)
    resource, scope = _origin(record.context)
    status = span.status
    return RawSpan(
        span_id=otel_id(span.span_id),
        parent_id=_parent_id(span.parent_span_id),
        name=span.name,
        start_ns=start,
        end_ns=end,
        failed=status.code is not None and status.code in _FAILED,
        status_message=status.message or None,
        attributes=attributes,
        resource=resource,
        scope=scope,
    )


def decode_any_span(record: Record) -> RawSpan:
    span = _span(record.data)
    resource, scope = _origin(record.context)
    status = span.status or _Status()
    events = [
        SpanEvent(event.name or "", _time(event.time_unix_nano), _attributes(event))
        for event in span.events or ()
    ]
    for link in span.links or ():
        ids = otel_id(link.trace_id), otel_id(link.span_id)
        events.append(SpanEvent.link(*ids, _attributes(link)))
    lost = span.dropped_attributes_count, span.dropped_events_count
    return RawSpan(
        span_id=otel_id(span.span_id),
        parent_id=otel_id(span.parent_span_id),
        name=span.name or "",
        start_ns=_time(span.start_time_unix_nano),
        end_ns=_time(span.end_time_unix_nano),
        failed=status.code in _FAILED,
        status_message=status.message or None,
        attributes=_attributes(span),
        events=events,
        dropped=any(int(number or 0) for number in lost),
        resource=resource,
        scope=scope,
    )


def decode_log(record: Record) -> RawLog:
    log = _log(record.data)
    resource, scope = _origin(record.context)
    attributes = _attributes(log)
    name = log.event_name or text_of(attributes.pop("event.name", "log"))
    time = _time(log.time_unix_nano) or _time(log.observed_time_unix_nano)
    event = SpanEvent(name, time, attributes, any_value(log.body))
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
        return check_time_range(int(value)) or None
    except (TypeError, OverflowError, ValueError):
        return parse_time(value)


def _attributes(holder: _Attributed) -> dict[str, Json]:
    return {attribute.key: any_value(attribute.value) for attribute in holder.attributes or ()}


def camel_case(value: Json) -> Json:
    """Protobuf's JSON printers can keep the field names of the .proto file."""
    if isinstance(value, dict):
        keys = (re.sub("_([a-z])", lambda match: match[1].upper(), key) for key in value)
        return dict(zip(keys, map(camel_case, value.values()), strict=True))
    return [camel_case(item) for item in value] if isinstance(value, list) else value


def any_value(value: Json) -> Json:
    """An OTLP AnyValue as plain JSON. What does not follow the specification is kept as it is."""
    if type(value) is not dict:
        return value
    if (text := value.get("stringValue")) is not None:
        return text
    with suppress(AttributeError, KeyError, OverflowError, TypeError, ValueError):
        if (number := value.get("intValue")) is not None:
            return int(number) if isinstance(number, str) else number
        if (number := value.get("doubleValue")) is not None:
            return _double(number)
        if (flag := value.get("boolValue")) is not None:
            return flag
        if (array := value.get("arrayValue")) is not None:
            return [any_value(item) for item in array.get("values") or ()]
        if (pairs := value.get("kvlistValue")) is not None:
            return {str(p["key"]): any_value(p.get("value")) for p in pairs.get("values") or ()}
        if (data := value.get("bytesValue")) is not None:
            return data
    return value or None


def _double(number: Json) -> Json:
    return float(number) if isinstance(number, str | int) else number
