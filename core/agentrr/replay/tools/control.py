"""Install the tool hook and answer its messages, and those that the MCP server's backend sends."""

import asyncio
import json
import os
import secrets
import shutil
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from agentrr.errors import AgentrrError
from agentrr.model import Json, Run
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.matching.recording import Recording
from agentrr.replay.server.dispatcher import Dispatcher
from agentrr.replay.server.failures import names_time_out
from agentrr.replay.tools import hook
from agentrr.replay.tools.guard import ToolGuard
from agentrr.replay.tools.hook import messages
from agentrr.replay.tools.hook.client import SETTINGS_FILE, ControlClient
from agentrr.replay.tools.policy import ToolPolicy
from agentrr.text.jsontext import dumps, loads

_PACKAGE = "_agentrr_hook"
# An old Python runs without the hook, and the guard then withholds replies. If a tool could run
# before the first reply, it exits.
_SITECUSTOMIZE = """\
import os, sys
if sys.version_info >= (3, 9):
    from {package}.install import start
    start(os.path.dirname(__file__))
elif {is_required}:
    sys.stderr.write("agentrr: the tool hook needs Python 3.9 or later\\n")
    os._exit(2)
"""


class ControlEndpoint:
    def __init__(
        self, dispatcher: Dispatcher, recorded: RecordedCalls | None, seed: int | None = None
    ) -> None:
        # Other users of the machine can reach the port, but cannot read this path from the folder.
        self.path = f"/agentrr/{secrets.token_hex(16)}"
        self.dispatcher, self._recorded, self._seed = dispatcher, recorded, seed
        unrecorded: dict[str, dict[str, Json]] = {n: {} for n in dispatcher.guard.tools.unrecorded}
        self._tools = unrecorded | (recorded.tools if recorded else {})
        self._times_out = recorded is not None and any(map(names_time_out, recorded.model_calls))
        self._started: Counter[str] = Counter()

    def install(self, folder: Path, port: int, clock_ns: int | None) -> dict[str, str]:
        """Write the hook, and return the search paths that must begin with its folder."""
        self.dispatcher.on_offer = partial(self._write_settings, folder, port, clock_ns)
        self._write_settings(folder, port, clock_ns)
        # MCP clients pass PATH on to their servers, and little else.
        paths = {"PATH": str(folder)}
        is_pinned = (self._seed, clock_ns) != (None, None)
        if self.dispatcher.guard.tools.targets or is_pinned or self._times_out:
            shutil.copytree(Path(hook.__file__).parent, folder / _PACKAGE)
            is_required = bool(self._recorded and self._recorded.early)
            source = _SITECUSTOMIZE.format(package=_PACKAGE, is_required=is_required)
            (folder / "sitecustomize.py").write_text(source)
            paths["PYTHONPATH"] = str(folder)
        return paths

    def _write_settings(self, folder: Path, port: int, clock_ns: int | None) -> None:
        settings: messages.HookSettings = {
            **self.dispatcher.guard.tools.hook_settings([*self._tools, *self.dispatcher.offered]),
            "nodes": [node.title for node in self._recorded.nodes] if self._recorded else [],
            "port": port,
            "control_path": self.path,
            "any_address": self.dispatcher.guard.tools.has_searched,
            "times_out": self._times_out,
            "clock_ns": clock_ns,
            "run_hash": self._recorded.run.hash.hex() if self._recorded else None,
        }
        draft = folder / "settings.tmp"
        draft.write_text(json.dumps(settings))
        draft.replace(folder / SETTINGS_FILE)

    async def handle(self, message: messages.ControlMessage) -> Json:
        guard = self.dispatcher.guard
        if message["action"] == "hook_loaded":
            guard.hook_loaded = True
            # Each worker of one program gets its own seed, or all would generate the same ids.
            self._started[message["program"]] += 1
            earlier = self._started[message["program"]] - 1
            return None if self._seed is None else self._seed + earlier
        if message["action"] == "call" or message["action"] == "call_over_mcp":
            arguments, has_body = loads(message["arguments"]), message["action"] == "call"
            return await self.dispatcher.call(message["tool"], arguments, has_body)
        if message["action"] == "list_tools":
            nodes = {node.title for node in self._recorded.nodes} if self._recorded else ()
            return {name: tool for name, tool in self._tools.items() if name not in nodes}
        if message["action"] == "mocked" or message["action"] == "mocked_over_mcp":
            guard.targets_loaded.update(message["targets"])
            guard.mocked.update(message["tools"])
            if message["action"] == "mocked_over_mcp":
                guard.over_mcp.update(message["tools"])
        elif message["action"] == "finished":
            self.dispatcher.finish_call(message)
        return None


class ToolBackend:
    """Answers from `run`. Inside a replay, asks that replay, whose guard must see every call."""

    def __init__(self, run: Run | None, adapter: ProtocolAdapter) -> None:
        self._send: Callable[[messages.ControlMessage], Any]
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

    def call(
        self, tool: str, arguments: dict[str, Json]
    ) -> messages.ToolReplayed | messages.ToolMissed:
        message = messages.ToolCalled(action="call_over_mcp", tool=tool, arguments=dumps(arguments))
        answer: messages.ToolReplayed | messages.ToolMissed = self._send(message)
        return answer
