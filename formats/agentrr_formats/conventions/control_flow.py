"""Pauses and hand-offs, which frameworks record as if they were failures and tools."""

import re
from collections.abc import Sequence

from agentrr.model import Part, Span, gaps
from agentrr.text.words import name_words

# LangGraph, Pydantic AI and Strands leave a step by raising these.
_PAUSES = {
    *("GraphInterrupt", "NodeInterrupt", "Interrupt"),
    *("ApprovalRequired", "CallDeferred", "InterruptException"),
}
_JUMPS = {"ParentCommand", "Command"}  # LangGraph goes on in another node
_RAISED = re.compile(r"[\[(]?(?:\w+\.)*(\w+)(?:\(|: |\Z)")
_HANDOFF = re.compile(r"handoff(?: to (.+))?")


def read_pause(span: Span, error_type: str | None, message: str) -> bool:
    """Whether what a span raised only steers the program. A pause is noted on the span."""
    named = _RAISED.match(message)
    raised = error_type.rpartition(".")[2] if error_type else named and named[1]
    if raised in _PAUSES:
        span.add_gap(gaps.PAUSED)
        span.attributes["paused"] = message or raised
    return raised in _PAUSES or raised in _JUMPS


def name_handoffs(spans: Sequence[Span]) -> None:
    """Tie each hand-off span to the call that asked for it, so that the two are one step.

    OpenInference types the Agents SDK's hand-off as a tool, but records only the agents' names.
    """
    tools = [span for span in spans if span.kind == "tool"]
    for span in tools:
        if span.tool is not None or (target := _HANDOFF.fullmatch(span.name)) is None:
            continue
        earlier = [s for s in spans if s.reply and (s.start_ns or 0) <= (span.start_ns or 0)]
        siblings = [s for s in earlier if s.parent_id == span.parent_id] or earlier
        if not siblings:
            continue
        asker = max(siblings, key=lambda s: s.start_ns or 0)
        ran = {tool.title for tool in tools if not _HANDOFF.fullmatch(tool.name)}
        calls = [call for call in asker.calls if call.name not in ran]
        if (call := _call_to(target[1] or "", calls)) is not None:
            agents = {"from_agent": span.input, "to_agent": span.output}
            span.attributes |= {key: name for key, name in agents.items() if name}
            span.tool, span.call_id, span.input, span.output = call.name, call.id, None, None


def _call_to(agent: str, calls: list[Part]) -> Part | None:
    """A hand-off's tool may have any name, though by default it ends with the agent's."""
    words = set(name_words(agent))
    named = (call for call in calls if words and words <= set(name_words(call.name or "")))
    return next(named, calls[0] if len(calls) == 1 else None)
