"""The interface of a source of answers, and the kinds of answer that it can give."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from agentrr.diff.fields import Change
from agentrr.model import Span
from agentrr.replay.server.exchange import Request, Response

RECORDED, LIVE, STUBBED = "recorded", "live", "stubbed"  # values of `Span.provenance`
MISS_PREFIX = "agentrr: "  # of the error of a step that nothing could answer

MissReason: TypeAlias = Literal[
    "differs",  # from the nearest recording
    "exhausted",  # recorded, but fewer times than it was asked
    "not_recorded",  # the trace lacks the answer
    "no_stand_in",  # a tool is not mocked, so the reply was withheld
    "bypassed",  # a tool answered, and it was not the mock
    "result_differs",  # a live tool's result
]


@dataclass(frozen=True)
class RecordedAnswer:
    """Answer with this step's reply, result or error."""

    step: Span
    provenance: str = RECORDED
    put_back: Callable[[], None] = lambda: None  # called if the answer is not handed out after all


@dataclass(frozen=True)
class LiveAnswer:
    """A live answer. `head` has no body."""

    head: Response
    chunks: AsyncGenerator[bytes, None]  # raises ConnectionError if the answer breaks off
    sent: bytes  # the request's body as it went out, which a source may have changed


@dataclass(frozen=True)
class RunRealTool:
    """Run the real tool. `expected` is the step that its result is checked against."""

    expected: Span | None = None


@dataclass(frozen=True)
class StubAnswer:
    """A tool's result from `--stub`. `expected` is the recorded call that it stands for, if any."""

    output: str
    expected: Span | None = None


@dataclass(frozen=True)
class Miss:
    reason: MissReason
    message: str  # the agent sees it too, so it holds no recorded value
    nearest: Span | None = None
    changes: list[Change] = field(default_factory=list)  # a is recorded, b is asked
    tools: tuple[str, ...] = ()  # those that lack a mock


RequestAnswer: TypeAlias = RecordedAnswer | LiveAnswer | Miss
CallAnswer: TypeAlias = RecordedAnswer | StubAnswer | RunRealTool | Miss


class AnswerSource(Protocol):
    async def answer(self, request: Request) -> RequestAnswer:
        """For an HTTP request."""

    async def result(self, call: Span, may_run: bool) -> CallAnswer:
        """For a tool call. `RunRealTool` is honoured only where `may_run`."""

    async def aclose(self) -> None:
        """Called once, when the agent has ended."""
