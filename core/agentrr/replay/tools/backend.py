"""Tool results for a program that is not the agent, such as an MCP server."""

import asyncio
import os
from collections.abc import Iterable
from typing import Protocol

from agentrr.errors import AgentrrError
from agentrr.model.run import Json, Run
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.matching.recording import Recording
from agentrr.replay.server.dispatcher import Dispatcher
from agentrr.replay.server.exchange import ProtocolAdapter
from agentrr.replay.tools.control import answer_for
from agentrr.replay.tools.guard import Guard, Tools
from agentrr.replay.tools.hook.link import SETTINGS_FILE, Link
from agentrr.text.jsontext import dumps


class ToolBackend(Protocol):
    def tools(self) -> dict[str, dict[str, Json]]: ...

    def announce(self, tools: Iterable[str]) -> None:
        """The agent has been told to call these here."""

    def call(self, tool: str, arguments: dict[str, Json]) -> dict[str, Json]:
        """As `answer_for` gives it."""


def open_backend(run: Run | None, wiring: ProtocolAdapter) -> ToolBackend:
    """Inside a replay, that replay answers, so that its counts and its guard see every call."""
    folders = (f for f in os.get_exec_path() if os.path.isfile(os.path.join(f, SETTINGS_FILE)))
    folder = next(filter(os.path.isabs, folders), None)
    if folder is None:
        if run is None:
            raise AgentrrError("name a RUN, or start this from an agent under `agentrr replay`")
        return _Alone(run, wiring)
    link = Link(folder)
    if link.settings["run"] is None or (run and run.hash.hex() != link.settings["run"]):
        raise AgentrrError("the agent that started this is not in a replay of that run")
    return _Joined(link)


class _Alone:
    def __init__(self, run: Run, wiring: ProtocolAdapter) -> None:
        self._script = RecordedCalls(run)
        self._board = Dispatcher(Recording(self._script), Guard(Tools()), wiring, lambda _: None)

    def tools(self) -> dict[str, dict[str, Json]]:
        return self._script.tools

    def announce(self, tools: Iterable[str]) -> None:
        return

    def call(self, tool: str, arguments: dict[str, Json]) -> dict[str, Json]:
        result = asyncio.run(self._board.call(tool, arguments, has_body=False))
        return answer_for(result, self._board.wiring)


class _Joined:
    def __init__(self, link: Link) -> None:
        self._link = link

    def tools(self) -> dict[str, dict[str, Json]]:
        return self._link.ask("tools")

    def announce(self, tools: Iterable[str]) -> None:
        self._link.ask("announce", tools=list(tools))

    def call(self, tool: str, arguments: dict[str, Json]) -> dict[str, Json]:
        return self._link.ask("look_up", tool=tool, arguments=dumps(arguments))
