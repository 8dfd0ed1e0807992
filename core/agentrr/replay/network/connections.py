"""Accept the agent's connections, end their TLS, and hand each on by its protocol."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias, cast

from agentrr.replay.network.certificates import Authority
from agentrr.replay.network.policy import Destination

FindDestination: TypeAlias = Callable[[socket.socket, int], Awaitable[Destination | None]]

_TLS_HANDSHAKE = b"\x16\x03"
_HTTP2 = b"PRI * HTTP/2"
_HTTP = re.compile(
    rb"[A-Z]+ (/|https?://)|[A-Z]+ \S+ HTTP/1"
)  # a long path may not have come whole
# A client that says nothing is taken to wait for the server, as in SMTP and MySQL: at once on
# their usual ports, never on the web's, and elsewhere after a pause that no HTTP client makes.
_SERVER_FIRST_PORTS = (21, 22, 25, 110, 143, 465, 587, 993, 995, 1025, 2525, 3306, 4222)
_WEB_PORTS = (80, 443)
_PAUSE = 2.0
_GRACE = 0.2  # seconds to look at connections that the agent left behind


@dataclass(frozen=True)
class Connection:
    destination: Destination | None  # None if it was made to the server itself
    is_tls: bool
    protocol: Literal["http", "http2", "other"]
    transport: asyncio.Transport
    opening: bytes  # what the agent has sent so far

    def hand_to(self, protocol: asyncio.Protocol) -> None:
        self.transport.set_protocol(protocol)
        protocol.connection_made(self.transport)
        self.transport.resume_reading()
        if self.opening:
            protocol.data_received(self.opening)


class Receiver(Protocol):
    async def take(self, connection: Connection) -> None:
        """Answer the connection, or close it."""

    def distrusted(self, destination: Destination) -> None:
        """Note that a client would not finish its TLS handshake."""


async def peek(connection: socket.socket) -> bytes:
    """Wait for the first bytes and leave them unread. Empty if the other side has closed."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, readable.set)
    try:
        await readable.wait()
        return connection.recv(1024, socket.MSG_PEEK)
    except ConnectionError:
        return b""
    finally:
        loop.remove_reader(connection)


@asynccontextmanager
async def accepting(
    listener: socket.socket, find: FindDestination, authority: Authority | None, receiver: Receiver
) -> AsyncIterator[None]:
    loop, tasks = asyncio.get_running_loop(), set[asyncio.Task[None]]()

    async def serve(accepted: socket.socket, port: int) -> None:
        destination = await find(accepted, port)
        try:
            connection = await _opened(accepted, destination, authority)
        except (OSError, ValueError):
            accepted.close()
            if destination is not None:
                receiver.distrusted(destination)
        else:
            await receiver.take(connection)

    def accept_waiting() -> None:
        with suppress(OSError):
            while True:
                accepted, (_, port) = listener.accept()
                accepted.setblocking(False)
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                tasks.add(task := loop.create_task(serve(accepted, port)))
                task.add_done_callback(tasks.discard)

    listener.setblocking(False)
    loop.add_reader(listener, accept_waiting)
    try:
        yield
    finally:
        loop.remove_reader(listener)
        accept_waiting()
        for task in (await asyncio.wait(tasks, timeout=_GRACE))[1] if tasks else ():
            task.cancel()


class _Opening(asyncio.Protocol):
    """Holds a connection's first bytes until it is known who will read them."""

    def __init__(self) -> None:
        self.data, self.has_spoken = b"", asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.data += data
        self.transport.pause_reading()
        self.has_spoken.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.has_spoken.set()


async def _opened(
    accepted: socket.socket, destination: Destination | None, authority: Authority | None
) -> Connection:
    port = destination.port if destination else _WEB_PORTS[0]
    patience = None if port in _WEB_PORTS else 0 if port in _SERVER_FIRST_PORTS else _PAUSE
    context, first = None, b""
    with suppress(TimeoutError):
        # A TLS client speaks first even where the protocol inside does not.
        first = await asyncio.wait_for(peek(accepted), _GRACE if patience == 0 else patience)
    if destination and authority and first.startswith(_TLS_HANDSHAKE):
        context = authority.context_for(destination.host)
    loop = asyncio.get_running_loop()
    _, opening = await loop.connect_accepted_socket(_Opening, accepted, ssl=context)
    if first:
        with suppress(TimeoutError):
            await asyncio.wait_for(opening.has_spoken.wait(), patience if context else None)
    protocol: Literal["http", "http2", "other"] = "http" if _HTTP.match(opening.data) else "other"
    protocol = "http2" if opening.data.startswith(_HTTP2) else protocol
    return Connection(destination, bool(context), protocol, opening.transport, opening.data)
