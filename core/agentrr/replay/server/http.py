"""The HTTP server: model calls go to the dispatcher, and other requests to the gateway."""

import contextlib
import logging
from dataclasses import replace
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from agentrr.ingest.reader import MAX_RECORD
from agentrr.replay.network.connections import Connection
from agentrr.replay.network.exchanges import HttpCall
from agentrr.replay.network.gateway import Gateway
from agentrr.replay.network.launcher import HOST
from agentrr.replay.network.policy import Destination
from agentrr.replay.network.traffic import Attempt
from agentrr.replay.server.answers import LiveAnswer
from agentrr.replay.server.exchange import JSON_TYPE, SINK_PATH, Request, Response
from agentrr.replay.tools.control import ControlEndpoint
from agentrr.text.jsontext import dump_bytes, loads

_LOG = logging.getLogger(__name__)
# A request that is not valid HTTP is answered as such, and is not worth a traceback.
_LOG.addFilter(lambda entry: not isinstance((entry.exc_info or (0, 0))[1], HttpProcessingError))
_GRACE = 0.2  # seconds to finish answers after the agent has ended


class HttpServer:
    def __init__(self, control: ControlEndpoint, gateway: Gateway) -> None:
        self._control, self._dispatcher, self._gateway = control, control.dispatcher, gateway
        self._server = web.Server(
            self._handle, access_log=None, logger=_LOG, handler_cancellation=True
        )
        self._connections: dict[Any, Connection] = {}  # by the agent's end of each

    async def take(self, connection: Connection) -> None:
        if connection.protocol != "http":
            await self._gateway.take(connection)
            return
        peer = connection.transport.get_extra_info("peername")
        self._connections[peer] = replace(connection, opening=b"")
        connection.hand_to(self._server())

    def distrusted(self, destination: Destination) -> None:
        self._gateway.distrusted(destination)

    async def aclose(self) -> None:
        self._server.pre_shutdown()
        await self._server.shutdown(_GRACE)

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        connection = self._connections[http.get_extra_info("peername")]
        http = http.clone(client_max_size=MAX_RECORD)
        if http.headers.get("Expect", "").lower() == "100-continue":
            connection.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if connection.destination is None:
            answer = await self._answer_direct(http)
        else:
            answer = await self._answer_intercepted(http, connection.destination, connection.is_tls)
        return (
            _web_response(answer) if isinstance(answer, Response) else await _stream(http, answer)
        )

    async def _answer_direct(self, http: web.BaseRequest) -> Response | LiveAnswer:
        """For a request that the agent's variables sent here."""
        # A web page can reach this port too, but it cannot hide where it comes from.
        if "Origin" in http.headers or http.url.host not in (HOST, "localhost"):
            return Response(403, "text/plain", f"agentrr answers only programs, at {HOST}".encode())
        body = await http.read()
        if http.path.startswith(SINK_PATH):
            return _discarded(http)
        if http.path == self._control.path:
            return Response(200, JSON_TYPE, dump_bytes(await self._control.handle(loads(body))))
        try:
            request = self._read(http, body)
        except ValueError as error:
            return self._dispatcher.refuse_unreadable(http.method, http.path, str(error))
        return await self._dispatcher.request(request)

    async def _answer_intercepted(
        self, http: web.BaseRequest, destination: Destination, is_tls: bool
    ) -> Response | LiveAnswer:
        """For a request to another server. No allowance lets a model call or a trace through."""
        if destination.is_loopback and http.host.partition(":")[0] == "localhost":
            destination = replace(destination, host="localhost")  # as its certificate names it
        attempt = Attempt(destination, "http", http.method, http.rel_url.raw_path)
        if http.method == "CONNECT":  # to a proxy, behind which nothing could be seen
            return self._gateway.refuse(replace(attempt, path=f" to {http.raw_path}"))
        body, request = await http.read(), None
        with contextlib.suppress(ValueError):  # then its path only looks like a model's
            request = self._read(http, body)
            request.origin = f"{'https' if is_tls else 'http'}://{destination}"
        if request is not None and (request.step.history or request.step.model):
            return await self._dispatcher.request(request)
        if self._gateway.discards(http.method, http.path):
            return _discarded(http)
        if request is not None and request.step.input is None:
            request = None  # what is left is for a model too, such as embeddings
        call = HttpCall(attempt, is_tls, http.rel_url.raw_query_string, http.headers, body)
        if answer := await self._gateway.answer(call, may_miss=request is None):
            return answer
        return await self._dispatcher.request(request) if request else self._gateway.refuse(attempt)

    def _read(self, http: web.BaseRequest, body: bytes) -> Request:
        request = self._dispatcher.adapter.read_request(http.method, http.rel_url.raw_path, body)
        request.query, request.headers = http.rel_url.raw_query_string, http.headers
        return request


def _discarded(http: web.BaseRequest) -> Response:
    """An empty message of the kind that the exporter sent."""
    if "protobuf" in http.content_type:
        return Response(200, http.content_type, b"")
    return Response(200, JSON_TYPE, b"{}")


def _headers(response: Response) -> list[tuple[str, str]]:
    """The response's headers, without any that are unsafe to send: a recording is untrusted."""
    headers = response.headers | {"content-type": response.content_type}
    cookies = [("set-cookie", line) for line in headers.pop("set-cookie", "").splitlines()]
    pairs = [*headers.items(), *cookies]
    return [(k, v) for k, v in pairs if (k + v).isascii() and (k + v).isprintable()]


def _web_response(response: Response) -> web.Response:
    return web.Response(status=response.status, body=response.body, headers=_headers(response))


async def _stream(http: web.BaseRequest, live: LiveAnswer) -> web.StreamResponse:
    response = web.StreamResponse(status=live.head.status, headers=_headers(live.head))
    async with contextlib.aclosing(live.chunks) as chunks:
        try:
            async for chunk in chunks:
                await response.prepare(http)
                await response.write(chunk)
        except ConnectionError:
            # The agent must see the break as one, and not as the end of the answer.
            if http.transport is not None:
                http.transport.abort()
    return response
