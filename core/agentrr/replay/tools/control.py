"""The server's side of the tool hook and of the MCP server."""

import json
import secrets
import shutil
from collections import Counter
from pathlib import Path

import msgspec

from agentrr.model.run import Json, Span
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.server.answers import Miss
from agentrr.replay.server.dispatcher import LITERAL, Dispatcher
from agentrr.replay.server.exchange import ProtocolAdapter, Raised
from agentrr.replay.tools import hook
from agentrr.replay.tools.guard import Tools
from agentrr.replay.tools.hook.link import SETTINGS_FILE
from agentrr.text.jsontext import loads

_PACKAGE = "_agentrr_hook"
# An old Python goes without the hook, which the guard sees, unless a tool could run before that.
_STARTER = """\
import os, sys
if sys.version_info >= (3, 9):
    from {package}.install import start
    start(os.path.dirname(__file__))
elif {is_vital}:
    sys.stderr.write("agentrr: the tool hook needs Python 3.9 or later\\n")
    os._exit(2)
"""


def hook_settings(tools: Tools, names: list[str]) -> dict[str, Json]:
    return {
        "modules": tools.modules,
        "functions": tools.functions,
        "names": names,
        "discover": tools.all_live,
    }


def answer_for(result: Span | int | Miss, wiring: ProtocolAdapter) -> dict[str, Json]:
    if isinstance(result, Miss):
        return {"action": "miss", "message": result.message}
    if isinstance(result, int):
        return {"action": "run", "ticket": result}
    has_failed = result.error is not None
    return {
        "action": "answer",
        "output": result.error if result.output is None else result.output,
        "literal": result.attributes.get(LITERAL),
        "failed": has_failed,
        "raised": msgspec.to_builtins(wiring.raised_in(result)) if has_failed else [],
    }


class Control:
    def __init__(
        self,
        board: Dispatcher,
        folder: Path,
        script: RecordedCalls | None,
        seed: int | None,
        clock_ns: int | None,
    ) -> None:
        # Other users of the machine can reach the port, but cannot read the folder.
        self.path = f"/agentrr/{secrets.token_hex(16)}"
        self._board, self._folder, self._script = board, folder, script
        self._seed, self._clock_ns = seed, clock_ns
        self._started: Counter[str] = Counter()
        self._port = 0
        board.on_offer = self._write_settings

    def install(self, port: int) -> dict[str, str]:
        """Write the hook, and return the search paths that must begin with its folder."""
        self._port = port
        self._write_settings()
        # MCP clients pass PATH on to their servers, and little else.
        paths = {"PATH": str(self._folder)}
        if self._board.guard.tools.targets or (self._seed, self._clock_ns) != (None, None):
            shutil.copytree(Path(hook.__file__).parent, self._folder / _PACKAGE)
            is_vital = bool(self._script and self._script.early)
            starter = _STARTER.format(package=_PACKAGE, is_vital=is_vital)
            (self._folder / "sitecustomize.py").write_text(starter)
            paths["PYTHONPATH"] = str(self._folder)
        return paths

    def _write_settings(self) -> None:
        names = [*(self._script.tools if self._script else ()), *self._board.offered]
        settings = hook_settings(self._board.guard.tools, names) | {
            "port": self._port,
            "control": self.path,
            "clock_ns": self._clock_ns,
            "run": self._script and self._script.run.hash.hex(),
        }
        draft = self._folder / "settings.tmp"
        draft.write_text(json.dumps(settings))
        draft.replace(self._folder / SETTINGS_FILE)

    async def handle(self, action: str, message: dict[str, Json]) -> dict[str, Json]:
        board, guard = self._board, self._board.guard
        if action == "hello":
            guard.hook_loaded = True
            return {"seed": self._seed_for(message["program"])}
        if action == "call":
            result = await board.call(message["tool"], message["arguments"], has_body=True)
            return answer_for(result, board.wiring)
        if action == "look_up":
            result = await board.call(message["tool"], loads(message["arguments"]), has_body=False)
            return answer_for(result, board.wiring)
        if action == "tools":
            return self._script.tools if self._script else {}
        if action == "found":
            guard.targets_loaded.update(message["targets"])
            guard.stood_in.update(message["tools"])
        elif action == "announce":
            guard.over_mcp.update(message["tools"])
            guard.stood_in.update(message["tools"])
        elif action == "done":
            raised = msgspec.convert(message.get("raised"), Raised | None)
            board.done(message["ticket"], message.get("value"), message.get("literal"), raised)
        return {}

    def _seed_for(self, program: str) -> int | None:
        """Workers that run one program get a seed each, or they would all mint the same ids."""
        self._started[program] += 1
        return None if self._seed is None else self._seed + self._started[program] - 1
