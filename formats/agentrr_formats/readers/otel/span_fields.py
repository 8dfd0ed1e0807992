"""Ids, attributes and events, in the spellings that containers other than OTLP share."""

from decimal import Decimal, InvalidOperation

from agentrr.ingest.reader import Record
from agentrr.model import Json
from agentrr.model.times import check_time_range
from agentrr.text.jsontext import dumps, text_of
from agentrr_formats.conventions.raw_span import RawLog, RawSpan, SpanEvent, otel_id, scope_name
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.json_values import as_str, first, structure
from agentrr_formats.readers.otel.otlp_records import any_value, camel_case
from agentrr_formats.readers.otel.traces import RAW_LOG, RAW_SPAN, SpanContainer
from agentrr_formats.readers.row_reader import Row, RowReader, fold_keys, record_of

TRACE_DIGITS, SPAN_DIGITS = 32, 16


class SpanRowReader(RowReader, SpanContainer):
    """Reads rows that are OpenTelemetry spans or log records."""


def id_of(value: Json, digits: int = SPAN_DIGITS) -> str | None:
    """Hex, from any of its spellings or from the integer that the Python SDK holds."""
    if type(value) is int and 0 <= value < 16**digits:
        value = f"{value:0{digits}x}"
    if value is not None and not isinstance(value, str):
        raise ValueError(f"{text_of(value)[:40]} is not an id")
    return otel_id(value)


def raw_record(trace_id: Json, item: RawSpan | RawLog, container: str) -> Record:
    what, form = ("span", RAW_SPAN) if isinstance(item, RawSpan) else ("log record", RAW_LOG)
    if (known := id_of(trace_id, TRACE_DIGITS)) is None:
        raise ValueError(f"a {what} with no trace id")
    return record_of(known, form, item, container.encode())


def attributes_of(value: Json) -> Row:
    """From an object, or from a list of keys with typed values."""
    value = structure(value)
    if isinstance(value, dict):
        return value
    if value is None or value == "":
        return {}
    if not isinstance(value, list):
        raise ValueError(f"attributes are not an object: {text_of(value)[:40]}")
    return dict(map(_pair, value))


def _pair(item: Json) -> tuple[str, Json]:
    if isinstance(item, list) and len(item) == 2:
        return str(item[0]), item[1]
    pair = fold_keys(item)
    if "key" not in pair:
        raise ValueError(f"an attribute has no key: {text_of(item)[:40]}")
    value: Json = pair.get("value")
    is_go = isinstance(value, dict) and value.keys() == {"Type", "Value"}
    return str(pair["key"]), value["Value"] if is_go else any_value(camel_case(value))


def resource_of(attributes: Row) -> str | None:
    return dumps(attributes) if attributes else None


def events_of(value: Json) -> list[SpanEvent]:
    listed = structure(value)
    events = []
    for event in map(fold_keys, listed if isinstance(listed, list) else ()):
        name = text_of(first(event, "name", "eventname") or "")
        time = time_of(first(event, "timestamp", "time", "timeunixnano"))
        events.append(SpanEvent(name, time, attributes_of(event.get("attributes"))))
    return events


def is_failure(code: Json) -> bool:
    return code in (2, "2") or str(code).upper().endswith("ERROR")


def time_after(start: int | None, duration: Json, unit: int) -> int | None:
    """The end of a span that lasts `duration` times `unit` nanoseconds."""
    if start is None or duration is None or duration == "":
        return None
    try:
        length = Decimal(str(duration))
        return (
            check_time_range(start + int(length * unit))
            if abs(length) < 2**63
            else check_time_range(2**63)
        )
    except (InvalidOperation, ArithmeticError):
        raise ValueError(f"{text_of(duration)[:40]!r} is not a duration") from None


def take_otel_tags(span: RawSpan) -> RawSpan:
    """Jaeger and Zipkin have no fields for a status or a scope, so exporters use tags."""
    tags = span.attributes
    scopes = [
        scope_name(tags.pop(f"otel.{old}.name", None), tags.pop(f"otel.{old}.version", None))
        for old in ("scope", "library")
    ]
    span.scope = scopes[0] or scopes[1]
    flag = tags.pop("error", False)
    span.failed = is_failure(tags.pop("otel.status_code", None)) or flag not in (False, "false")
    message = None if flag in (False, "false", True, "true") else flag
    span.status_message = as_str(tags.pop("otel.status_description", None) or message)
    lost = [tags.pop(f"otel.dropped_{what}_count", 0) for what in ("attributes", "events")]
    span.dropped = any(number not in (0, "0") for number in lost)
    for key in ("span.kind", "internal.span.format"):
        tags.pop(key, None)
    return span
