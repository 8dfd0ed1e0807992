"""Recorded tool results for the MCP server, which is a process of its own."""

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
from agentrr.replay.tools.control import ControlEndpoint
from agentrr.replay.tools.guard import ToolGuard
from agentrr.replay.tools.hook.client import SETTINGS_FILE, ControlClient
from agentrr.replay.tools.hook.messages import ControlMessage, ToolCalled, ToolMissed, ToolReplayed
from agentrr.replay.tools.policy import ToolPolicy
from agentrr.text.jsontext import dumps


class ToolBackend:
    """Answers from `run`. Inside a replay, asks that replay, whose guard must see every call."""

    def __init__(self, run: Run | None, adapter: ProtocolAdapter) -> None:
        self._send: Callable[[ControlMessage], Any]
        folders = (f for f in os.get_exec_path() if os.path.isfile(os.path.join(f, SETTINGS_FILE)))
        if folder := next(filter(os.path.isabs, folders), None):
            client = ControlClient(folder)
            run_hash, self._send = client.settings["run_hash"], client.send
            if run_hash is None or (run and run.hash.hex() != run_hash):
                raise AgentrrError("the agent that started this is not in a replay of that run")
        elif run is None:
            raise AgentrrError("name a RUN, or start this from an agent under `agentrr replay`")
        else:
            recorded = RecordedCalls(run)
            dispatcher = Dispatcher(Recording(recorded), ToolGuard(ToolPolicy()), adapter)
            control = ControlEndpoint(dispatcher, recorded)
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
