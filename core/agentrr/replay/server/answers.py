"""Where answers come from: a recording, or the real endpoint."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from agentrr.diff.fields import Change
from agentrr.model.run import Span
from agentrr.replay.server.exchange import Request, Response

RECORDED, LIVE = "recorded", "live"  # values of `Span.provenance`

Reason: TypeAlias = Literal[
    "differs",  # from the nearest recording
    "exhausted",  # recorded, but fewer times than it was asked
    "not_recorded",  # the trace lacks the answer
    "no_stand_in",  # the reply was held back
    "bypassed",  # a tool answered, and it was not the stand-in
    "result_differs",  # a live tool's result
]


@dataclass(frozen=True)
class RecordedAnswer:
    """The answer is this step's."""

    step: Span
    provenance: str = RECORDED
    put_back: Callable[[], None] = lambda: None  # called if the answer is not handed out after all


@dataclass(frozen=True)
class Streaming:
    """A live answer. `head` has no body."""

    head: Response
    chunks: AsyncGenerator[bytes, None]  # raises ConnectionError if the answer breaks off
    sent: bytes  # the request's body as it went out, which a source may have changed


@dataclass(frozen=True)
class Execute:
    """The real tool is to run. `expected` is the step that its result is checked against."""

    expected: Span | None = None


@dataclass(frozen=True)
class Miss:
    reason: Reason
    message: str  # the agent sees it too, so it holds no recorded value
    nearest: Span | None = None
    changes: list[Change] = field(default_factory=list)  # a is recorded, b is asked
    tools: tuple[str, ...] = ()  # those that lack a stand-in


class AnswerSource(Protocol):
    async def answer(self, request: Request) -> RecordedAnswer | Streaming | Miss:
        """For an HTTP request."""

    async def result(self, call: Span, may_run: bool) -> RecordedAnswer | Execute | Miss:
        """For a tool call. `Execute` is honoured only where `may_run`."""

    async def aclose(self) -> None:
        """Called once, when the agent has ended."""
