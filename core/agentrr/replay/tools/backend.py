"""Tool results for a program that is not the agent, such as an MCP server."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from agentrr.errors import AgentrrError
from agentrr.model.run import Json, Run
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.matching.recording import Recording
from agentrr.replay.server.dispatcher import Dispatcher
from agentrr.replay.tools.control import Control
from agentrr.replay.tools.guard import Guard
from agentrr.replay.tools.hook.link import SETTINGS_FILE, Link
from agentrr.replay.tools.hook.messages import ControlMessage, ToolCalled, ToolMissed, ToolReplayed
from agentrr.replay.tools.policy import Tools
from agentrr.text.jsontext import dumps


class ToolBackend:
    """Answers from `run`. Inside a replay, asks that replay, whose guard must see every call."""

    def __init__(self, run: Run | None, wiring: ProtocolAdapter) -> None:
        self._send: Callable[[ControlMessage], Any]
        folders = (f for f in os.get_exec_path() if os.path.isfile(os.path.join(f, SETTINGS_FILE)))
        if folder := next(filter(os.path.isabs, folders), None):
            link = Link(folder)
            run_hash, self._send = link.settings["run_hash"], link.send
            if run_hash is None or (run and run.hash.hex() != run_hash):
                raise AgentrrError("the agent that started this is not in a replay of that run")
        elif run is None:
            raise AgentrrError("name a RUN, or start this from an agent under `agentrr replay`")
        else:
            script = RecordedCalls(run)
            board = Dispatcher(Recording(script), Guard(Tools()), wiring, lambda step: None)
            control = Control(board, script)
            self._send = lambda message: asyncio.run(control.handle(message))

    def tools(self) -> dict[str, dict[str, Json]]:
        return dict(self._send({"action": "list_tools"}))

    def announce(self, tools: list[str]) -> None:
        """Tell the guard that the agent will call these tools here."""
        self._send({"action": "mocked_over_mcp", "targets": [], "tools": tools})

    def call(self, tool: str, arguments: dict[str, Json]) -> ToolReplayed | ToolMissed:
        message = ToolCalled(action="call_over_mcp", tool=tool, arguments=dumps(arguments))
        answer: ToolReplayed | ToolMissed = self._send(message)
        return answer
