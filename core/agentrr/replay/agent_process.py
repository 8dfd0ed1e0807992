"""Start the agent, wait for it, and end all of its processes afterwards."""

import asyncio
import os
import signal
import threading
from asyncio import Event
from asyncio.subprocess import Process
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import psutil

StopReason: TypeAlias = Literal["timeout", "interrupted"]

_GRACE = 2.0  # seconds between asking a process to end and killing it
_REFRESH = 0.25  # seconds between looks at the agent's processes
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class ExitStatus:
    """Its fields are keys of `--json`."""

    exit_code: int | None = None  # 128 + N for signal N; None if there was no command
    stopped: StopReason | None = None

    @property
    def failure(self) -> str | None:
        """How the agent failed, or None if it succeeded."""
        if self.stopped is not None:
            return "ended at the timeout" if self.stopped == "timeout" else "interrupted"
        return f"exit {self.exit_code}" if self.exit_code else None


class Streams(NamedTuple):
    """File descriptors. None is this process's own."""

    stdin: int | None
    stdout: int | None
    stderr: int | None


async def spawn(
    command: Sequence[str], environment: dict[str, str], streams: Streams, keep: Sequence[int] = ()
) -> Process:
    """In a session of its own, so that its whole process group can be ended."""
    return await asyncio.create_subprocess_exec(
        *command, env=environment, **streams._asdict(), pass_fds=keep, start_new_session=True
    )


@contextmanager
def interruptions() -> Iterator[Event]:
    """An event that SIGINT, SIGTERM and SIGHUP set, in place of ending this process."""
    event, loop = Event(), asyncio.get_running_loop()
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in _STOP_SIGNALS if is_main}
    if before.get(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
        del before[signal.SIGHUP]
    for number in before:
        loop.add_signal_handler(number, event.set)
    try:
        yield event
    finally:
        for number, handler in before.items():
            loop.remove_signal_handler(number)
            signal.signal(number, handler)


async def wait_for_stop(interrupted: Event, timeout: float | None) -> StopReason:
    try:
        await asyncio.wait_for(interrupted.wait(), timeout)
    except TimeoutError:
        return "timeout"
    return "interrupted"


async def supervise(child: Process, interrupted: Event, timeout: float | None) -> ExitStatus:
    tree = _ProcessTree(child.pid)
    exited = asyncio.create_task(child.wait())
    stop = asyncio.create_task(wait_for_stop(interrupted, timeout))
    try:
        while not exited.done() and not stop.done():
            await asyncio.wait([exited, stop], timeout=_REFRESH, return_when="FIRST_COMPLETED")
            await asyncio.to_thread(tree.refresh)
        stopped = None if exited.done() else stop.result()
    finally:
        stop.cancel()
        await tree.end(signal.SIGINT if interrupted.is_set() else signal.SIGTERM)
    code = await exited
    return ExitStatus(code if code >= 0 else 128 - code, stopped)


class _ProcessTree:
    """The agent's process group, and its descendants that left the group, as MCP servers do."""

    def __init__(self, pid: int) -> None:
        self._group = pid
        self._members: set[psutil.Process] = set()
        with suppress(psutil.Error):
            self._members.add(psutil.Process(pid))

    def refresh(self) -> None:
        found: set[psutil.Process] = set()
        for member in sorted(self._alive(), key=lambda process: process.pid):
            with suppress(psutil.Error):
                found |= set() if member in found else {member, *member.children(recursive=True)}
        self._members = found

    def _alive(self) -> Iterator[psutil.Process]:
        for member in self._members:
            with suppress(psutil.Error):  # psutil also knows when a pid has been used again
                if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    yield member

    def _send(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._group, number)
        for member in self._alive():
            with suppress(psutil.Error, ProcessLookupError):
                if os.getpgid(member.pid) != self._group:
                    member.send_signal(number)

    async def end(self, first_signal: int) -> None:
        for number in (first_signal, signal.SIGKILL):
            self.refresh()
            self._send(number)
            for _ in range(int(_GRACE / 0.02)):
                if not any(self._alive()):
                    break
                await asyncio.sleep(0.02)
