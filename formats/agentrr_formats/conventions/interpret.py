"""Give a raw span its meaning, by every convention that it uses."""

from collections.abc import Iterable

import msgspec

from agentrr.model import Draft, Span, gaps
from agentrr.text.jsontext import text_of
from agentrr_formats.conventions import (
    beeai,
    cost,
    genai,
    genai_events,
    openinference,
    openllmetry,
    vercel,
)
from agentrr_formats.conventions.control_flow import name_handoffs, read_pause
from agentrr_formats.conventions.frameworks import ADK, CLOUDWATCH, PYDANTIC_AI
from agentrr_formats.conventions.observed import read_observed, set_defaults_aside
from agentrr_formats.conventions.platforms import PLATFORMS
from agentrr_formats.conventions.raw_span import RawSpan
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder, names_of
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.conventions.unwrap import unwrap_input_outcome, unwrap_tool
from agentrr_formats.parsing.json_values import as_str

_SESSIONS = ("session.id", "gen_ai.conversation.id")
_SESSION = Convention(frozenset(_SESSIONS), lambda builder: builder.set_session(*_SESSIONS))
# The more specific come first: many libraries add a few GenAI attributes to their own.
CONVENTIONS = [
    _SESSION,
    vercel.CONVENTION,
    ADK,
    openinference.CONVENTION,
    openllmetry.CONVENTION,
    genai.CONVENTION,
    CLOUDWATCH,
    genai_events.CONVENTION,
    *PLATFORMS,
    PYDANTIC_AI,
    beeai.CONVENTION,
    cost.CONVENTION,
]
_MARKERS = frozenset[str]().union(*(convention.markers for convention in CONVENTIONS))


def draft_of(trace_id: str, raws: Iterable[RawSpan]) -> Draft:
    trace = Trace()
    spans = [interpret(raw, trace) for raw in raws]
    if trace.call_events:
        beeai.join_events(trace.call_events)
    unwrap_input_outcome(spans)
    name_handoffs(spans)
    return Draft(
        trace_id=trace_id, spans=spans, session_id=trace.session_id, is_verbatim=trace.is_verbatim
    )


def interpret(raw: RawSpan, trace: Trace) -> Span:
    attributes = raw.attributes
    span = Span(
        name=raw.name,
        span_id=raw.span_id,
        parent_id=raw.parent_id,
        start_ns=raw.start_ns,
        end_ns=raw.end_ns,
        attributes=attributes,
        resource=raw.resource,
        scope=raw.scope,
    )
    names = names_of(attributes)
    if raw.events:
        events = map(msgspec.structs.asdict, raw.events)
        span.events = [{k: v for k, v in e.items() if v is not None and v != {}} for e in events]
        conventions = _conventions_with((*attributes, *(event.name for event in raw.events)))
    else:
        conventions = names[_conventions_with]
    if raw.events or raw.observed is not None or not names[_are_verbatim]:
        trace.is_verbatim = False
    if raw.dropped:
        span.add_gap(gaps.DROPPED)
    if gaps.REDACTION_MARK in attributes.values():
        span.add_gap(gaps.REDACTED)
    if conventions or raw.observed is not None:
        builder = SpanBuilder(span, trace, attributes, names)
        for convention in conventions:
            convention.read(builder)
        if raw.observed is not None:
            read_observed(builder, raw.observed)
    if span.kind == "llm":
        _finish_model_call(span)
    elif span.kind == "tool":
        unwrap_tool(span)
        if "error" in (attributes.get("gen_ai.tool.status"), attributes.get("tool.status")):
            span.error = span.error or span.output or "error"
    if raw.failed or raw.events or "error.type" in attributes:
        _read_error(raw, span)
    return span


def _conventions_with(names: tuple[str, ...]) -> list[Convention]:
    """By the names of a span's attributes and events."""
    markers = _MARKERS.intersection(names)
    return [convention for convention in CONVENTIONS if not markers.isdisjoint(convention.markers)]


def _are_verbatim(names: tuple[str, ...]) -> bool:
    """Only these conventions are known to keep all that they take, unless they parse it."""
    return all(
        each in (_SESSION, genai.CONVENTION, cost.CONVENTION) for each in _conventions_with(names)
    )


def _finish_model_call(span: Span) -> None:
    if span.cached_tokens and span.input_tokens is not None:
        written = (span.attributes.get(key) for key in genai.CACHE_WRITES)
        apart = span.cached_tokens + next((n for n in written if type(n) is int and n < 2**53), 0)
        if apart > span.input_tokens:  # so they cannot have been counted within
            span.input_tokens += apart
    if span.response_id is not None and span.response_id.startswith("resp_"):
        set_defaults_aside(span)  # instrumentations copy them from the Responses API's reply
    if span.region is None and "cloud.region" in span.attributes:
        span.region = as_str(span.attributes["cloud.region"])
    span.output = None


def _read_error(raw: RawSpan, span: Span) -> None:
    raised = next((e.attributes for e in reversed(raw.events) if e.name == "exception"), {})
    error_type = as_str(raised.get("exception.type") or raw.attributes.get("error.type"))
    stated = raised.get("exception.message") or raw.status_message or span.error
    message = _without_traceback(text_of(stated or error_type or ""))
    is_failed = raw.failed or "error.type" in raw.attributes
    # Some instrumentations record a pause's exception, and leave the span's status at OK.
    if (is_failed or raised) and read_pause(span, error_type, message):
        span.error = None
    elif is_failed:
        span.error_type, span.error = error_type, message or "error"


def _without_traceback(message: str) -> str:
    """A traceback's paths and line numbers change with each release, though the error does not."""
    before, _, traceback = message.partition("Traceback (most recent call last)")
    return (before.rstrip() if traceback else before) or traceback.strip().rpartition("\n")[2]
