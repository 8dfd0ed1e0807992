"""One call of a tool function. Its body runs only if the server says so in as many words."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from . import values
from .link import Link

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
        self._answer: dict[str, Any] = {"action": "pass"}
        self._outer: str | None = None
        self._value: Any = None

    @property
    def is_served(self) -> bool:
        return self._answer["action"] not in ("run", "pass")

    def result(self) -> Any:
        if self._answer["action"] != "answer":
            raise ReplayMiss(f"agentrr: {self._answer['message']}")
        if self._answer["raised"]:
            raise values.recorded_error(self._answer["raised"], self._function)
        return values.recorded_result(self._answer, self._is_text, self._annotation)

    def keep(self, value: Any) -> Any:
        self._value = value
        return value

    def __enter__(self) -> Call:
        if self._is_tool_call():
            self._ask()
            self._begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._answer["action"] == "run":
            _running.set(self._outer)
            self._report(error)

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
        arguments = values.plain_arguments(self._arguments)
        self._answer = self._link.ask("call", tool=self._tool, arguments=arguments)

    def _begin(self) -> None:
        if self._answer["action"] == "run":
            self._outer = _running.get()
            _running.set(self._tool)

    def _report(self, error: BaseException | None) -> None:
        try:
            if error is None:
                ending = values.described_result(self._value)
            else:
                ending = {"raised": values.described_error(error)}
            self._link.ask("done", ticket=self._answer["ticket"], **ending)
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
