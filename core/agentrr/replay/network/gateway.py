"""Answer what is not for the model: with a stub, by passing it on if allowed, or by refusing."""

import asyncio
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import cast

import aiohttp
from yarl import URL

from agentrr.proxies import proxy_for
from agentrr.replay.network.connections import Connection
from agentrr.replay.network.policy import Destination, NetworkPolicy
from agentrr.replay.network.traffic import Attempt, Traffic
from agentrr.replay.network.upstream import chunks_of, passed_on
from agentrr.replay.server.answers import LiveAnswer
from agentrr.replay.server.exchange import JSON_TYPE, Response, body_bytes
from agentrr.text.jsontext import dump_bytes, is_json


class Gateway:
    def __init__(
        self, policy: NetworkPolicy, traffic: Traffic, is_export: Callable[[str, str], bool]
    ) -> None:
        self._policy, self._traffic, self.is_export = policy, traffic, is_export
        self._client: aiohttp.ClientSession | None = None

    async def answer(
        self, attempt: Attempt, is_tls: bool, query: str, headers: Mapping[str, str], body: bytes
    ) -> Response | LiveAnswer | None:
        """The answer to an HTTP request to another server, from the first source that has one."""
        asked = attempt.destination, attempt.method, attempt.path
        for stub in self._policy.stubs:
            if stub.rule.covers(*asked):
                self._traffic.stubbed[attempt] += 1
                kind = JSON_TYPE if is_json(stub.body) else "text/plain"
                return Response(200, kind, body_bytes(stub.body))
        if self._policy.allows(*asked):
            return await self._forward(attempt, is_tls, query, headers, body)
        return None

    def refuse(self, attempt: Attempt) -> Response:
        """With a status that clients do not retry, as they would a broken connection."""
        self._traffic.blocked[attempt] += 1
        return _error(403, "blocked", f"{attempt} was blocked, because the agent is offline")

    def distrusted(self, destination: Destination) -> None:
        self._traffic.blocked[Attempt(destination, "certificate")] += 1

    async def _forward(
        self, attempt: Attempt, is_tls: bool, query: str, headers: Mapping[str, str], body: bytes
    ) -> Response | LiveAnswer:
        self._traffic.allowed[attempt] += 1
        self._client = self._client or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(),  # the agent has its own
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("content-type", "user-agent"),
        )
        url = f"{'https' if is_tls else 'http'}://{attempt.destination}{attempt.path}"
        try:
            response = await self._client.request(
                attempt.method or "",
                URL(url + (query and f"?{query}"), encoded=True),
                data=body or None,
                headers=passed_on(headers),
                allow_redirects=False,  # the agent follows them, so that each is checked
                proxy=proxy_for(url),
            )
        except (aiohttp.ClientError, ValueError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            return _error(502, "unreachable", f"no answer from {attempt.destination}: {cause}")
        passed = passed_on(response.headers)
        head = Response(response.status, passed.pop("content-type", JSON_TYPE), b"", passed)
        return LiveAnswer(head, chunks_of(response), body)

    async def take(self, connection: Connection) -> None:
        """Answer a connection that is not HTTP/1."""
        destination = connection.destination
        if destination is not None and self._policy.allows(destination):
            self._traffic.allowed[Attempt(destination, "tcp")] += 1
            await _tunnel(connection, destination)
        elif connection.protocol == "http2":
            from agentrr.replay.network.grpc import GrpcSink

            connection.hand_to(GrpcSink(partial(self._accepts_call, destination)))
        else:
            if destination is not None:
                self._traffic.blocked[Attempt(destination, "tcp")] += 1
            connection.transport.abort()

    def _accepts_call(self, destination: Destination | None, method: str, path: str) -> bool:
        is_export = self.is_export(method, path)
        if destination is not None and not is_export:
            self._traffic.blocked[Attempt(destination, "grpc", method, path)] += 1
        return is_export

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.close()


def _error(status: int, kind: str, message: str) -> Response:
    body = {"error": {"type": kind, "message": f"agentrr: {message}"}}
    return Response(status, JSON_TYPE, dump_bytes(body), {"x-should-retry": "false"})


class _Relay(asyncio.Protocol):
    """Writes to another connection what its own receives."""

    def __init__(self, other: asyncio.Transport) -> None:
        self._other = other

    def data_received(self, data: bytes) -> None:
        self._other.write(data)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._own = cast(asyncio.Transport, transport)

    def eof_received(self) -> bool:
        """Pass a half-close on, where both sides have one. TLS has none."""
        if can_stay_open := self._own.can_write_eof() and self._other.can_write_eof():
            with suppress(OSError):
                self._other.write_eof()
        return can_stay_open

    def connection_lost(self, exc: Exception | None) -> None:
        self._other.close()

    def pause_writing(self) -> None:
        self._other.pause_reading()

    def resume_writing(self) -> None:
        self._other.resume_reading()


async def _tunnel(connection: Connection, destination: Destination) -> None:
    context = ssl.create_default_context() if connection.is_tls else None
    if context is not None and connection.protocol == "http2":
        context.set_alpn_protocols(["h2"])
    connection.transport.pause_reading()
    try:
        outside, _ = await asyncio.get_running_loop().create_connection(
            partial(_Relay, connection.transport), destination.host, destination.port, ssl=context
        )
    except (OSError, ValueError):
        connection.transport.abort()
    else:
        connection.hand_to(_Relay(outside))
