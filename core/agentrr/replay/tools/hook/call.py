"""One call of a tool function. Its body runs only if the server says so in as many words."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from . import values
from .link import Link
from .messages import ToolAnswer

_running: ContextVar[str | None] = ContextVar("agentrr_running", default=None)


class ReplayMiss(RuntimeError):
    """The recording has no result for this call, and the real tool was not run."""


class Call:
    def __init__(
        self,
        link: Link,
        tool: str,
        function: str,
        arguments: dict[str, Any],
        is_text: bool,
        annotation: Callable[[], Any],
    ) -> None:
        self._link, self._tool, self._function = link, tool, function
        self._arguments, self._is_text, self._annotation = arguments, is_text, annotation
        self._answer: ToolAnswer | None = None  # None where the function is not acting as a tool
        self._outer: str | None = None
        self._value: Any = None

    @property
    def is_served(self) -> bool:
        return self._answer is not None and self._answer["action"] != "run"

    def result(self) -> Any:
        answer = self._answer
        assert answer is not None and answer["action"] != "run"
        if answer["action"] == "miss":
            raise ReplayMiss(f"agentrr: {answer['message']}")
        if answer["raised"]:
            raise values.recorded_error(answer["raised"], self._function)
        return values.recorded_result(answer, self._is_text, self._annotation)

    def keep(self, value: Any) -> Any:
        self._value = value
        return value

    def __enter__(self) -> Call:
        if self._is_tool_call():
            self._ask()
            self._begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._answer and self._answer["action"] == "run":
            _running.set(self._outer)
            self._report(self._answer["ticket"], error)

    async def __aenter__(self) -> Call:
        if self._is_tool_call():
            await _off_the_loop(self._ask)
            self._begin()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.__exit__(kind, error, trace)

    def _is_tool_call(self) -> bool:
        """A running tool that calls a function of its own name is still the one call."""
        if self._link.settings["discover"] and self._tool not in self._link.settings["functions"]:
            self._link.refresh()
            if self._tool not in self._link.settings["names"]:
                return False
        return _running.get() != self._tool

    def _ask(self) -> None:
        arguments = json.dumps(values.plain_arguments(self._arguments))
        self._answer = self._link.send(
            {"action": "call", "tool": self._tool, "arguments": arguments}
        )

    def _begin(self) -> None:
        if self._answer and self._answer["action"] == "run":
            self._outer = _running.get()
            _running.set(self._tool)

    def _report(self, ticket: int, error: BaseException | None) -> None:
        try:
            self._link.send(values.finished_message(ticket, self._value, error))
        except Exception as fault:
            # The tool has run. To fail now would invite the agent to run it again.
            print(f"agentrr: the result of {self._tool} was not kept: {fault}", file=sys.stderr)


async def _off_the_loop(work: Callable[[], None]) -> None:
    try:
        loop = sys.modules["asyncio"].get_running_loop()
    except (KeyError, RuntimeError):  # another async library
        work()
    else:
        await loop.run_in_executor(None, work)
