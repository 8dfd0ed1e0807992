"""Give the agent the strongest isolation that this machine has, or leave its network open."""

import json
import os
import secrets
import shutil
import socket
from asyncio.subprocess import Process
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Protocol

from agentrr.errors import AgentrrError
from agentrr.replay.agent_process import Streams, spawn
from agentrr.replay.network import python_hook
from agentrr.replay.network.connections import peek
from agentrr.replay.network.launcher import BACKLOG, HOST
from agentrr.replay.network.namespace import Namespace, NoNamespace, launched
from agentrr.replay.network.policy import Destination
from agentrr.replay.network.traffic import Attempt, Traffic

_REMEDY = (
    "Allow user namespaces: on Ubuntu, `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    "; in Docker, `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`. "
    "Or start the agent as `python ...`, without -I, -E or -S, for a weaker isolation. "
    "--online leaves the network open"
)


class Isolation(Protocol):
    listener: socket.socket  # where the agent's connections arrive

    async def start(self, command: Sequence[str], environment: dict[str, str]) -> Process:
        """Start the agent. Raises OSError if it cannot be run."""

    async def destination_of(self, connection: socket.socket, port: int) -> Destination | None:
        """Where a connection from `port` was going. None if that was the server itself."""


class OpenNetwork:
    """No isolation: only what the agent sends to the server is seen."""

    def __init__(self, port: int, streams: Streams, stack: AsyncExitStack) -> None:
        self._streams = streams
        try:
            self.listener = stack.enter_context(socket.create_server((HOST, port), backlog=BACKLOG))
        except OSError as error:
            raise AgentrrError(f"port {port}: {os.strerror(error.errno or 0)}") from None

    async def start(self, command: Sequence[str], environment: dict[str, str]) -> Process:
        return await spawn(command, environment, self._streams)

    async def destination_of(self, connection: socket.socket, port: int) -> Destination | None:
        return None


class PythonIsolation(OpenNetwork):
    """agentrr's side of `python_hook`, whose connections each begin with their destination."""

    def install(self, folder: Path) -> None:
        # Other users of the machine can reach the port, and must not get to use an allowance.
        self._folder, self._token = folder, secrets.token_hex(16)
        folder.mkdir()
        shutil.copy(python_hook.__file__, folder / "sitecustomize.py")
        settings = {"port": self.listener.getsockname()[1], "token": self._token}
        (folder / python_hook.SETTINGS_FILE).write_text(json.dumps(settings))
        (folder / python_hook.EVENTS_FILE).touch()

    async def start(self, command: Sequence[str], environment: dict[str, str]) -> Process:
        path = os.pathsep.join(filter(None, [str(self._folder), environment.get("PYTHONPATH")]))
        return await super().start(command, environment | {"PYTHONPATH": path})

    async def destination_of(self, connection: socket.socket, port: int) -> Destination | None:
        preface, end, _ = (await peek(connection)).partition(b"\n")
        if not preface.startswith(f"\0{self._token} ".encode()):
            return None
        host, _, number = (
            connection.recv(len(preface + end)).decode().partition(" ")[2].rpartition(" ")
        )
        return Destination(host, int(number))

    def read_events(self, traffic: Traffic) -> None:
        for line in (self._folder / python_hook.EVENTS_FILE).read_text().splitlines():
            kind, *details = json.loads(line)
            if kind == "loaded":
                traffic.isolation = "python"
            elif kind == "unisolated":
                traffic.unisolated.update(details)
            else:
                traffic.blocked[Attempt(Destination(*details), kind)] += 1


async def isolate(
    command: Sequence[str],
    port: int,
    streams: Streams,
    folder: Path,
    traffic: Traffic,
    stack: AsyncExitStack,
) -> Isolation:
    """An isolation that lasts until `stack` closes. Only then is `traffic` complete."""
    try:
        launcher = await stack.enter_async_context(launched(folder, port, streams))
        namespace = Namespace(*launcher, traffic)
        await namespace.open(stack)
    except NoNamespace as error:
        traffic.why_weaker = str(error)
    else:
        traffic.isolation = "namespace"
        return namespace
    if not _is_python(command):
        raise AgentrrError(
            f"{command[0]} cannot be run offline here, so it was not started: this machine gives "
            f"no network namespace ({traffic.why_weaker}).\n{_REMEDY}"
        )
    python = PythonIsolation(port, streams, stack)
    python.install(folder / "network")
    stack.callback(python.read_events, traffic)
    return python


def _is_python(command: Sequence[str]) -> bool:
    """Whether it is Python, or a script that Python runs, such as `uvicorn`."""
    interpreter: list[str] = []
    with suppress(OSError), open(shutil.which(command[0]) or "", "rb") as file:
        if file.read(2) == b"#!":
            interpreter = os.fsdecode(file.readline()).removeprefix("/usr/bin/env").split()
    return any(python_hook.loads_hooks(list(words)) for words in (command, interpreter) if words)
