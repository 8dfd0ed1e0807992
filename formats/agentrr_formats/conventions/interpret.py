"""Give a raw span its meaning, by every convention that it uses."""

import msgspec

from agentrr import gaps
from agentrr.jsontext import Json, text_of
from agentrr.model import Span
from agentrr_formats.conventions import genai, genai_events, openinference, openllmetry
from agentrr_formats.conventions.frameworks import PYDANTIC_AI, unwrap_langchain
from agentrr_formats.conventions.reading import Reading, Trace
from agentrr_formats.messages import word
from agentrr_formats.raw import RawSpan

# The more specific come first: many libraries add a few GenAI attributes to their own.
CONVENTIONS = [
    openinference.CONVENTION,
    openllmetry.CONVENTION,
    genai.CONVENTION,
    genai_events.CONVENTION,
    PYDANTIC_AI,
]


def interpret(raw: RawSpan, trace: Trace) -> Span:
    span = Span(
        name=raw.name,
        span_id=raw.span_id,
        parent_id=raw.parent_id,
        start_ns=raw.start_ns,
        end_ns=raw.end_ns,
        attributes=raw.attributes,
        resource=raw.resource,
        scope=raw.scope,
    )
    present = set(raw.attributes)
    if raw.events:
        span.events = [_stored(event) for event in raw.events]
        present.update(event.name for event in raw.events)
    if raw.dropped:
        span.add_gap(gaps.DROPPED)
    if gaps.REDACTION_MARK in raw.attributes.values():
        span.add_gap(gaps.REDACTED)
    reading = Reading(span, trace)
    if trace.session_id is None:
        reading.session("session.id", "gen_ai.conversation.id")
    for convention in CONVENTIONS:
        if not present.isdisjoint(convention.marks):
            convention.read(reading)
    if span.kind == "llm":
        _settle_model_call(span)
    elif span.input is not None or span.output is not None:
        unwrap_langchain(span)
    if raw.failed or "error.type" in raw.attributes:
        _read_error(raw, span)
    return span


def _stored(event: msgspec.Struct) -> dict[str, Json]:
    return {k: v for k, v in msgspec.structs.asdict(event).items() if v is not None and v != {}}


def _settle_model_call(span: Span) -> None:
    if span.cached_tokens and span.input_tokens is not None:
        written = (span.attributes.get(key) for key in genai.CACHE_WRITES)
        apart = span.cached_tokens + next((n for n in written if type(n) is int and n < 2**53), 0)
        if apart > span.input_tokens:  # so they cannot have been counted within
            span.input_tokens += apart
    if span.region is None:
        span.region = word(span.attributes.get("cloud.region"))
    span.output = None


def _read_error(raw: RawSpan, span: Span) -> None:
    raised = next((e.attributes for e in reversed(raw.events) if e.name == "exception"), {})
    span.error_type = word(raised.get("exception.type") or raw.attributes.get("error.type"))
    message = raised.get("exception.message") or raw.status_message or span.error_type or "error"
    span.error = text_of(message).partition("Traceback (most recent call last)")[0] or "error"
