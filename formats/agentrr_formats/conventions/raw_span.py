"""A span as any container holds it, before a convention gives it meaning."""

import base64
from contextlib import suppress
from typing import Self

import msgspec

from agentrr.model import Json, Kind

_HEX = frozenset("0123456789abcdefABCDEF")


class SpanEvent(msgspec.Struct, omit_defaults=True):
    """A span event, or a log record that belongs to a span."""

    name: str
    time_ns: int | None = None
    attributes: dict[str, Json] = {}
    body: Json = None

    @classmethod
    def link(cls, trace_id: str | None, span_id: str | None, attributes: dict[str, Json]) -> Self:
        return cls("link", None, attributes, {"trace_id": trace_id, "span_id": span_id})


class Observed(msgspec.Struct, kw_only=True):
    """A call as tracing platforms record it: a type, and whatever went in and came out."""

    kind: Kind | None = None
    input: Json = None
    output: Json = None
    model: Json = None
    response_model: Json = None
    provider: Json = None
    params: Json = None
    tools: Json = None
    usage: Json = None
    cost: Json = None  # in US dollars
    call_id: Json = None
    response_id: Json = None


class RawSpan(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    span_id: str | None
    parent_id: str | None = None
    name: str
    start_ns: int | None = None
    end_ns: int | None = None
    failed: bool = False
    status_message: str | None = None
    attributes: dict[str, Json] = {}
    events: list[SpanEvent] = []
    dropped: bool = False  # the exporter dropped attributes or events
    resource: str | None = None  # its attributes, as JSON
    scope: str | None = None  # the instrumentation's name and version
    shared: bool = False  # the server's half of a call, under the id of the client's
    observed: Observed | None = None


class RawLog(msgspec.Struct, kw_only=True, omit_defaults=True):
    span_id: str | None
    event: SpanEvent
    resource: str | None = None
    scope: str | None = None


def scope_name(name: Json, version: Json) -> str | None:
    return " ".join(str(part) for part in (name, version) if part) or None


def otel_id(value: str | None) -> str | None:
    """Lower-case hex, from hex or base64. Hex is valid base64 too, so the length decides."""
    if not value:
        return None
    if value.lower() == value and "x" not in value and "=" not in value:
        return value if value.strip("0") else None
    text = value.removeprefix("0x")
    if _HEX.issuperset(text):
        return text.lower() if text.strip("0") else None
    if len(value) in (12, 24) and value.endswith("="):
        with suppress(ValueError):
            return otel_id(base64.b64decode(value, altchars=b"-_").hex())
    return value
