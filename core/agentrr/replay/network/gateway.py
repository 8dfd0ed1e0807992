"""Answer what is not for the model: with a stub or a recording, live if allowed, or by refusing."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

import aiohttp
from msgspec.structs import replace
from yarl import URL

from agentrr.model import Span
from agentrr.model.times import SECOND
from agentrr.proxies import proxy_for
from agentrr.replay.network.connections import Connection
from agentrr.replay.network.exchange_recorder import ExchangeRecorder
from agentrr.replay.network.exchanges import HttpCall, response_of, set_response
from agentrr.replay.network.policy import Destination, NetworkPolicy
from agentrr.replay.network.recorded_exchanges import RecordedExchanges
from agentrr.replay.network.traffic import Attempt, Traffic
from agentrr.replay.network.upstream import chunks_of, once, passed_on
from agentrr.replay.server.answers import LIVE, RECORDED, STUBBED, LiveAnswer, Miss
from agentrr.replay.server.dispatcher import AgentEvent
from agentrr.replay.server.exchange import JSON_TYPE, NO_ANSWER, Response, body_bytes, body_text
from agentrr.replay.server.failures import no_answer
from agentrr.text.jsontext import dump_bytes, is_json


class Gateway:
    def __init__(
        self,
        policy: NetworkPolicy,
        traffic: Traffic,
        is_export: Callable[[str, str], bool],
        exchanges: ExchangeRecorder | RecordedExchanges | None,
        log: Callable[[AgentEvent], None],
    ) -> None:
        self._policy, self._traffic, self._is_export = policy, traffic, is_export
        self._exchanges, self._log = exchanges, log
        self._client: aiohttp.ClientSession | None = None

    def discards(self, method: str, path: str) -> bool:
        """Whether it is a trace export, which only a real run may send."""
        return self._is_export(method, path) and not self._policy.allows_all

    async def answer(self, call: HttpCall, may_miss: bool) -> Response | LiveAnswer | None:
        """From a stub, else from the recording, else live if that is allowed.

        Without `may_miss`, the caller has another source to try.
        """
        attempt, exchanges = call.attempt, self._exchanges
        asked = attempt.destination, attempt.method, attempt.path
        step, found = None, None
        if isinstance(exchanges, RecordedExchanges):
            step, found = exchanges.take(call)
        recorded = found if isinstance(found, Span) else None
        if stub := next((stub for stub in self._policy.stubs if stub.rule.covers(*asked)), None):
            self._traffic.stubbed[attempt] += 1
            kind = JSON_TYPE if is_json(stub.body) else "text/plain"
            response = Response(200, kind, body_bytes(stub.body))
            if step is not None:
                self._log_answer(step, recorded, response, STUBBED)
            return response
        if step is not None and recorded is not None:
            self._log_answer(step, recorded, response := response_of(recorded), RECORDED)
            return response if response.status != NO_ANSWER else _unanswered(recorded)
        if self._policy.allows(*asked):
            is_kept = not self._is_export(attempt.method or "", attempt.path or "")
            if isinstance(exchanges, ExchangeRecorder) and is_kept:
                return await exchanges.keep(call, self._forward(call), self._log_live)
            return await self._forward(call)
        if step is not None and isinstance(found, Miss) and may_miss:
            step.error, step.end_ns = f"agentrr: {found.message}", step.start_ns
            self._log(AgentEvent(step, miss=found))
        return None

    def _log_answer(self, step: Span, recorded: Span | None, sent: Response, source: str) -> None:
        set_response(step, sent, body_text(sent.body))
        step.provenance = source
        self._log(AgentEvent(step, recorded))

    def _log_live(self, step: Span) -> None:
        step.provenance = LIVE
        self._log(AgentEvent(step))

    def refuse(self, attempt: Attempt) -> Response:
        """With a status that clients do not retry, as they would a broken connection."""
        self._traffic.blocked[attempt] += 1
        return _error(403, "blocked", f"{attempt} was blocked, because the agent is offline")

    def distrusted(self, destination: Destination) -> None:
        self._traffic.blocked[Attempt(destination, "certificate")] += 1

    async def _forward(self, call: HttpCall) -> LiveAnswer:
        attempt, query, body = call.attempt, call.query, call.body
        self._traffic.allowed[attempt] += 1
        self._client = self._client or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(),  # the agent has its own
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("content-type", "user-agent"),
        )
        url = f"{'https' if call.is_tls else 'http'}://{attempt.destination}{attempt.path}"
        try:
            response = await self._client.request(
                attempt.method or "",
                URL(url + (query and f"?{query}"), encoded=True),
                data=body or None,
                headers=passed_on(call.headers),
                allow_redirects=False,  # the agent follows them, so that each is checked
                proxy=proxy_for(url),
            )
        except (aiohttp.ClientError, ValueError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            failure = _error(502, "unreachable", f"no answer from {attempt.destination}: {cause}")
            return LiveAnswer(replace(failure, body=b""), once(failure.body), body)
        passed = passed_on(response.headers)
        if cookies := response.headers.getall("Set-Cookie", None):
            passed["set-cookie"] = "\n".join(cookies)  # the one header that a comma cannot join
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
        is_export = self._is_export(method, path)
        if destination is not None and not is_export:
            self._traffic.blocked[Attempt(destination, "grpc", method, path)] += 1
        return is_export

    async def aclose(self) -> None:
        if isinstance(self._exchanges, ExchangeRecorder):
            await self._exchanges.aclose()
        if self._client is not None:
            await self._client.close()


def _unanswered(recorded: Span) -> LiveAnswer:
    """An answer that broke off does so again. Where none began, the agent is left to give up."""
    waited = ((recorded.end_ns or 0) - (recorded.start_ns or 0)) / SECOND
    return LiveAnswer(
        Response(504, JSON_TYPE, b""), no_answer(0 if recorded.output else waited + 1), b""
    )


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
