"""One call of a hooked tool function. Its body runs only if the server allows that."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from . import values
from .client import ControlClient
from .messages import ToolAnswer, ToolCalled

_running: ContextVar[str | None] = ContextVar("agentrr_running", default=None)


class ReplayMiss(RuntimeError):
    """The recording has no result for this call, and the real tool was not run."""


class HookedCall:
    def __init__(
        self,
        client: ControlClient,
        tool: str,
        function: str,
        arguments: dict[str, Any],
        is_text: bool,
        only_key: str | None,
        annotation: Callable[[], Any],
    ) -> None:
        self._client, self._tool, self._function = client, tool, function
        self._arguments, self._is_text, self._annotation = arguments, is_text, annotation
        self._only_key, self._is_node = only_key, tool in client.settings["nodes"]
        self._answer: ToolAnswer | None = None  # None where the function is not acting as a tool
        self._outer = _running.get()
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
        if self._is_node:
            return values.recorded_update(answer, self._is_text, self._only_key, self._annotation)
        return values.recorded_result(answer, self._is_text, self._annotation)

    def keep(self, value: Any) -> Any:
        self._value = value
        return value

    def __enter__(self) -> HookedCall:
        if self._is_tool_call():
            self._ask()
            self._begin()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._answer and self._answer["action"] == "run":
            _running.set(self._outer)
            ticket = self._answer["ticket"]
            try:
                self._client.send(values.finished_message(ticket, self._value, error))
            except Exception as cause:
                # The tool has run. To fail now would invite the agent to run it again.
                print(f"agentrr: the result of {self._tool} was not kept: {cause}", file=sys.stderr)

    async def __aenter__(self) -> HookedCall:
        if self._is_tool_call():
            await _in_thread(self._ask)
            self._begin()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.__exit__(kind, error, trace)

    def _is_tool_call(self) -> bool:
        """False for a helper, and for a function of the same name that a running tool calls."""
        settings = self._client.settings
        if settings["discover"] and self._tool not in settings["functions"]:
            self._client.refresh()
            offered = self._client.settings["names"]
            if self._tool not in offered:  # the word that it was registered with is not its name
                if self._function not in offered:
                    return False
                self._tool = self._function
        return _running.get() != self._tool

    def _ask(self) -> None:
        # A node gets the graph's whole state, which no trace holds in a form to compare.
        arguments = json.dumps(values.plain_arguments({} if self._is_node else self._arguments))
        message = ToolCalled(action="call", tool=self._tool, arguments=arguments)
        self._answer = self._client.send(message)

    def _begin(self) -> None:
        if self._answer and self._answer["action"] == "run":
            _running.set(self._tool)


async def _in_thread(work: Callable[[], None]) -> None:
    try:
        loop = sys.modules["asyncio"].get_running_loop()
    except (KeyError, RuntimeError):  # another async library
        work()
    else:
        await loop.run_in_executor(None, work)
