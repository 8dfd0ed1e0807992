"""The calls at which an agent was stopped: what it would have done next."""

from collections.abc import Sequence
from itertools import dropwhile, takewhile

from agentrr.model import Span
from agentrr.replay.network.exchanges import is_exchange
from agentrr.replay.server.answers import LIVE
from agentrr.replay.server.dispatcher import AgentEvent


def attempted_calls(events: Sequence[AgentEvent]) -> list[Span]:
    """The tool calls of the first miss, as steps with no result.

    What the agent does after it has been told of a miss shows nothing, so that is left out.
    """
    rest = list(dropwhile(lambda event: event.miss is None, events))
    if not rest or rest[0].miss is None:
        return []
    step, miss = rest[0].step, rest[0].miss
    if miss.reason == "no_stand_in" and step.kind == "llm" and step.provenance == LIVE:
        return calls_asked_by(step)
    if is_exchange(step):  # a tool with new arguments ran, as far as its request
        running = (e for e in events if e.recorded_step is None and was_running(e.step, step))
        return [_call(event.step.title, event.step.input) for event in running]
    together = takewhile(lambda event: event.step.kind == "tool", rest)
    calls = dict.fromkeys((e.step.title, e.step.input) for e in together if e.miss)  # less retries
    return [_call(*call) for call in calls]


def was_running(step: Span, stop: Span) -> bool:
    """Whether this is a tool whose own code was at work when `stop` began."""
    if step.kind != "tool" or step.provenance != LIVE or stop.start_ns is None:
        return False
    return (step.start_ns or 0) < stop.start_ns and (step.end_ns or stop.start_ns) >= stop.start_ns


def calls_asked_by(reply: Span) -> list[Span]:
    return [_call(call.name or "", call.content) for call in reply.calls if not call.final]


def _call(tool: str, arguments: str | None) -> Span:
    return Span(name=tool, kind="tool", tool=tool, input=arguments or "{}")
