"""Isolation by a Linux network namespace, in which every address leads to agentrr."""

import asyncio
import errno
import marshal
import os
import select
import socket
import sys
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from agentrr.replay.agent_process import Streams, spawn
from agentrr.replay.network import launcher, system_calls
from agentrr.replay.network.launcher import HOST
from agentrr.replay.network.names import Names
from agentrr.replay.network.policy import Destination
from agentrr.replay.network.system_calls import SocketCall
from agentrr.replay.network.traffic import Attempt, Traffic

# Through these the host's own resolver would answer, with real addresses.
_RESOLVER_SOCKETS = ("/nscd/socket", "/io.systemd.Resolve", "/avahi-daemon/socket")
_LISTENING = b"0A"  # a state in /proc/net/tcp


class NoNamespace(Exception):
    """This machine does not give one. The message says why."""


@asynccontextmanager
async def launched(
    folder: Path, port: int, streams: Streams
) -> AsyncIterator[tuple[Process, socket.socket]]:
    """Start the launcher, without waiting for it. Yields it and the socket that leads to it."""
    if not hasattr(os, "pidfd_open") or os.uname().machine not in launcher.SYSTEM_CALLS:
        raise NoNamespace("it needs Linux on x86-64 or ARM64")
    files = folder / "etc"
    files.mkdir()
    (files / "resolv.conf").write_text(f"nameserver {HOST}\nsearch .\n")
    (files / "hosts").write_text(f"{HOST} localhost {socket.gethostname()}\n::1 localhost\n")
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            script = [sys.executable, "-I", "-S", launcher.__file__]
            command = [*script, str(theirs.fileno()), str(port), str(files)]
            process = await spawn(command, {**os.environ}, streams, [theirs.fileno()])
        ours.setblocking(False)
        try:
            yield process, ours
        finally:
            ours.close()  # a launcher that got no command ends at this
            await process.wait()


class Namespace:
    listener: socket.socket

    def __init__(self, process: Process, channel: socket.socket, traffic: Traffic) -> None:
        self._process, self._channel, self._traffic = process, channel, traffic
        self._loop, self._names = asyncio.get_running_loop(), Names()
        # Where each redirected socket was going, by its type and its own port.
        self._destinations: dict[tuple[int, int], Destination] = {}

    async def open(self, stack: AsyncExitStack) -> None:
        """Take over the launcher's sockets, until `stack` closes."""
        report = await self._loop.sock_recv(self._channel, launcher.MESSAGE_SIZE)
        descriptors = marshal.loads(report) if report else "the launcher did not start"
        if isinstance(descriptors, str):
            raise NoNamespace(descriptors)
        try:
            *copies, calls = (
                system_calls.copy_descriptor(self._process.pid, d) for d in descriptors
            )
        except OSError as error:
            raise NoNamespace(f"pidfd_getfd: {error.strerror}") from None
        stack.callback(os.close, calls)
        self.listener, dns, datagrams = (
            stack.enter_context(socket.socket(fileno=d)) for d in copies
        )
        self._port = self.listener.getsockname()[1]
        dns.setblocking(False)
        datagrams.setblocking(False)
        self._loop.add_reader(dns, self._names.answer_one, dns)
        self._loop.add_reader(datagrams, self._drop_datagram, datagrams)
        self._loop.add_reader(calls, self._answer_call, calls)
        for source in (dns.fileno(), datagrams.fileno(), calls):
            stack.callback(self._loop.remove_reader, source)

    async def start(self, command: Sequence[str], environment: dict[str, str]) -> Process:
        await self._loop.sock_sendall(self._channel, marshal.dumps((list(command), environment)))
        self._channel.shutdown(socket.SHUT_WR)
        if failure := await self._loop.sock_recv(self._channel, launcher.MESSAGE_SIZE):
            number = marshal.loads(failure)
            raise OSError(number, os.strerror(number))
        return self._process

    async def destination_of(self, connection: socket.socket, port: int) -> Destination | None:
        return self._destinations.pop((socket.SOCK_STREAM, port), None)

    def _drop_datagram(self, datagrams: socket.socket) -> None:
        with suppress(OSError, KeyError):
            _, (_, port) = datagrams.recvfrom(1)
            self._traffic.blocked[Attempt(self._destinations[socket.SOCK_DGRAM, port], "udp")] += 1

    def _answer_call(self, calls: int) -> None:
        # Receiving would block for good if no call were waiting, as after the agent's end.
        waiting = select.poll()
        waiting.register(calls, select.POLLIN)
        for _, events in waiting.poll(0):
            if events & select.POLLIN:
                system_calls.answer_one(calls, self._decide)
            elif events & select.POLLHUP:
                self._loop.remove_reader(calls)

    def _decide(self, call: SocketCall) -> int | None:
        if isinstance(call.address, str):
            return self._decide_unix(call.thread, call.address)
        if call.address == (HOST, self._port):
            return None
        destination = Destination(self._names.name_of(call.address[0]), call.address[1])
        with call.borrow_socket() as theirs:
            is_stream = theirs.type == socket.SOCK_STREAM
            if call.address == (HOST, 53) and not is_stream:
                return None
            if destination.is_loopback and destination.port in _open_ports(call.thread, is_stream):
                self._forget_port(destination.port)
                return None
            if call.is_connect:
                # A datagram is counted when it comes: resolvers connect just to learn a route.
                return self._redirect(theirs, destination)
        if is_stream:  # it sends to where it is connected, whatever address it gives
            return None
        self._traffic.blocked[Attempt(destination, "udp")] += 1
        return errno.ENETUNREACH

    def _redirect(self, theirs: socket.socket, destination: Destination) -> int:
        is_ipv6 = theirs.family == socket.AF_INET6
        error = theirs.connect_ex((f"::ffff:{HOST}" if is_ipv6 else HOST, self._port))
        if error in (0, errno.EINPROGRESS):
            self._destinations[theirs.type, theirs.getsockname()[1]] = destination
        elif error not in (errno.EISCONN, errno.EALREADY):
            self._traffic.blocked[Attempt(destination, "tcp")] += 1
        return error

    def _forget_port(self, port: int) -> None:
        """The port is the agent's own, so earlier attempts were its wait for that server."""
        for attempt in list(self._traffic.blocked):
            if attempt.destination.is_loopback and attempt.destination.port == port:
                del self._traffic.blocked[attempt]

    def _decide_unix(self, thread: int, path: str) -> int | None:
        if path.endswith(_RESOLVER_SOCKETS):
            return errno.ENOENT
        own = Path(f"/proc/{thread}/net/unix").read_bytes()
        exists = os.path.exists(os.path.join(f"/proc/{thread}/cwd", path))
        if exists and b" %b\n" % os.fsencode(path) not in own:
            self._traffic.unisolated.add(f"Unix socket {path}")
        return None


def _open_ports(thread: int, is_stream: bool) -> set[int]:
    """The ports on which something inside the namespace is listening."""
    ports = set()
    for table in ("tcp", "tcp6") if is_stream else ("udp", "udp6"):
        with suppress(FileNotFoundError):  # a kernel without IPv6
            for line in Path(f"/proc/{thread}/net/{table}").read_bytes().splitlines()[1:]:
                _, local, _, state, *_ = line.split()
                if state == _LISTENING or not is_stream:
                    ports.add(int(local.rpartition(b":")[2], 16))
    return ports
