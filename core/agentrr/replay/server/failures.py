"""Fail a request as it failed in the recording: on every retry, and by silence if it timed out."""

import asyncio
import re
from collections.abc import AsyncGenerator

from agentrr.model import Span
from agentrr.replay.server.answers import LiveAnswer
from agentrr.replay.server.exchange import JSON_TYPE, NO_ANSWER, Request, Response
from agentrr.replay.tools.hook.timeouts import TIME_OUT_HEADER

_TIME_OUT = re.compile(r"time[d ]*out", re.IGNORECASE)


def names_time_out(step: Span) -> bool:
    return step.error is not None and bool(_TIME_OUT.search(f"{step.error_type} {step.error}"))


class Retries:
    """A trace has one span for a call, however often the SDK tried it."""

    def __init__(self) -> None:
        self._failures: dict[tuple[str, bytes], Response] = {}

    def note(self, request: Request, step: Span, response: Response) -> None:
        self._failures.pop((request.path, request.body), None)
        if step.error is not None and step.wire is None:
            self._failures[request.path, request.body] = response

    def failure_for(self, request: Request) -> Response | None:
        """What the first attempt got, if this is the SDK's own retry of a failed call."""
        is_retry = request.api is not None and request.api.is_retry(request)
        return self._failures.get((request.path, request.body)) if is_retry else None


def delivered(request: Request, response: Response) -> Response | LiveAnswer:
    """The response itself, unless it stands for a call that got none."""
    if response.status != NO_ANSWER:
        return response
    if response.silence and TIME_OUT_HEADER in request.headers:
        return Response(504, JSON_TYPE, b"{}", {TIME_OUT_HEADER: "now"})
    return LiveAnswer(Response(504, JSON_TYPE, b""), no_answer(response.silence), request.body)


async def no_answer(seconds: float) -> AsyncGenerator[bytes, None]:
    await asyncio.sleep(seconds)
    raise ConnectionError
    yield b""  # makes this a generator
