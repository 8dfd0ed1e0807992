"""The HTTP server in front of the dispatcher."""

import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.http import HttpProcessingError

from agentrr.errors import AgentrrError
from agentrr.ingest.reader import MAX_RECORD
from agentrr.replay.server.answers import LiveAnswer
from agentrr.replay.server.exchange import JSON_TYPE, SINK_PATH, Response
from agentrr.replay.tools.control import ControlEndpoint
from agentrr.text.jsontext import dump_bytes, loads

HOST = "127.0.0.1"
_LOG = logging.getLogger(__name__)
# A gRPC exporter that was pointed here speaks HTTP/2, which is not worth a traceback.
_LOG.addFilter(lambda entry: not isinstance((entry.exc_info or (0, 0))[1], HttpProcessingError))
_GRACE = 0.2  # seconds to finish answers after the agent has ended


@contextlib.asynccontextmanager
async def serving(control: ControlEndpoint, port: int) -> AsyncIterator[int]:
    """Serve on `port`, or on any free one if it is 0. Yields the port."""
    dispatcher = control.dispatcher

    async def handle(http: web.Request) -> web.StreamResponse:
        # A web page can reach this port too, but it cannot hide where it comes from.
        if "Origin" in http.headers or http.url.host not in (HOST, "localhost"):
            return web.Response(status=403, text=f"agentrr answers only programs, at {HOST}")
        body = await http.read()
        if http.path.startswith(SINK_PATH):
            is_json = http.content_type == JSON_TYPE
            return web.Response(body=b"{}" if is_json else b"", content_type=http.content_type)
        if http.path == control.path:
            answer = await control.handle(loads(body))
            return web.Response(body=dump_bytes(answer), content_type=JSON_TYPE)
        try:
            request = dispatcher.adapter.read_request(http.method, http.rel_url.raw_path, body)
        except ValueError as error:
            return _web_response(dispatcher.refuse_unreadable(http.method, http.path, str(error)))
        request.query, request.headers = http.rel_url.raw_query_string, http.headers
        response = await dispatcher.request(request)
        if isinstance(response, Response):
            return _web_response(response)
        return await _stream(http, response)

    app = web.Application(client_max_size=MAX_RECORD)
    app.router.add_route("*", "/{path:.*}", handle)
    runner = web.AppRunner(
        app, access_log=None, logger=_LOG, shutdown_timeout=_GRACE, handler_cancellation=True
    )
    try:
        listener = socket.create_server((HOST, port), backlog=1024)
    except OSError as error:
        raise AgentrrError(f"port {port}: {os.strerror(error.errno or 0)}") from None
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=1024).start()
        yield listener.getsockname()[1]
    finally:
        await runner.cleanup()


def _headers(response: Response) -> dict[str, str]:
    """The response's headers, without any that are unsafe to send: a recording is untrusted."""
    headers = response.headers | {"content-type": response.content_type}
    return {k: v for k, v in headers.items() if (k + v).isascii() and (k + v).isprintable()}


def _web_response(response: Response) -> web.Response:
    return web.Response(status=response.status, body=response.body, headers=_headers(response))


async def _stream(http: web.Request, live: LiveAnswer) -> web.StreamResponse:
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
