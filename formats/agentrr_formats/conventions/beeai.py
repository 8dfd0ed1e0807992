"""BeeAI's instrumentation, which makes a span of each event of a call: its start, its result."""

import re
from collections.abc import Sequence
from itertools import groupby

from agentrr.assembly.copies import fill_from_copy
from agentrr.model import Part, Span
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder

_EVENT = re.compile(r"(?P<call>.+)\.(?P<phase>start|success|error|retry|finish)-(?P<number>\d+)")


def _read(builder: SpanBuilder) -> None:
    span = builder.span
    if span.kind in ("llm", "tool") and (event := _EVENT.fullmatch(span.name)):
        builder.trace.call_events.append(span)
        if span.kind == "tool":
            span.tool = span.tool or event["call"].removeprefix("tool.")
            builder.set_input(builder.take("tool.parameters"))
        span.reply = span.reply and _with_tokens_joined(span.reply)


def _with_tokens_joined(reply: tuple[Part, ...]) -> tuple[Part, ...]:
    """Of a streamed reply, each token is recorded as a message."""
    parts: list[Part] = []
    for is_text, group in groupby(reply, lambda part: part.type == "text"):
        same = list(group)
        parts += [Part("text", "".join(part.content or "" for part in same))] if is_text else same
    return tuple(parts)


def join_events(spans: Sequence[Span]) -> None:
    """Make each call's start its step. Each phase counts on its own, so numbers may differ."""
    begun: dict[str, dict[str, Span]] = {}
    events = [(span, event) for span in spans if (event := _EVENT.fullmatch(span.name))]
    events.sort(key=lambda item: (item[0].start_ns or 0, item[1]["phase"] != "start", item[0].name))
    for span, event in events:
        starts = begun.setdefault(event["call"], {})
        if event["phase"] == "start":
            starts[event["number"]] = span
            continue
        if starts:
            start = starts.get(event["number"]) or next(reversed(starts.values()))
            if span.error is not None:
                start.error, start.error_type = span.error, span.error_type
            fill_from_copy(start, span)
        if starts or event["phase"] == "finish":
            span.kind, span.input, span.output, span.reply = "other", None, None, None


# A long reply has so many attributes that the first, `target` among them, are dropped.
CONVENTION = Convention({"target", "llm.provider"}, _read)
