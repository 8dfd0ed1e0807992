"""The real model endpoint as a source of answers."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from copy import copy
from urllib.parse import urlsplit

import aiohttp
from msgspec.structs import replace
from yarl import URL

from agentrr.errors import AgentrrError
from agentrr.model import Json, Span
from agentrr.proxies import proxy_for
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.server.answers import LiveAnswer, Miss, RunRealTool
from agentrr.replay.server.exchange import JSON_TYPE, Request, Response
from agentrr.text.jsontext import dump_bytes

# Headers about a single connection, or about an encoding that is undone on the way.
_NOT_PASSED_ON = {
    *("host", "connection", "keep-alive", "transfer-encoding", "te", "upgrade", "expect"),
    *("content-length", "content-encoding", "accept-encoding", "proxy-authorization"),
}


class Upstream:
    def __init__(
        self, adapter: ProtocolAdapter, url: str | None, pins: Mapping[str, Json] | None = None
    ) -> None:
        """With no `url`, requests go where they were meant to. `pins` override parameters."""
        check_url(url)
        self._adapter, self._url, self._pins = adapter, url, pins or {}
        self._client: aiohttp.ClientSession | None = None

    async def answer(self, request: Request) -> LiveAnswer:
        self._client = self._client or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(),  # the agent's SDK has its own
            cookie_jar=aiohttp.DummyCookieJar(),
            connector=aiohttp.TCPConnector(limit=0),
        )
        body = self._pinned_body(request)
        try:
            is_as_sent = request.origin is not None and self._url is None
            url = f"{request.origin}{request.path}"
            url = url if is_as_sent else self._adapter.upstream_url(request, self._url)
            url += request.query and f"?{request.query}"
            headers = passed_on(request.headers)
            if not (is_as_sent and body == request.body):  # else its own signature holds
                # In a thread, since looking for credentials may take a request of its own.
                headers = await asyncio.to_thread(
                    self._adapter.upstream_headers, request, url, headers, body
                )
        except AgentrrError as error:
            refusal = self._adapter.refusal(request.path, str(error))
            return LiveAnswer(replace(refusal, body=b""), once(refusal.body), body)
        try:
            response = await self._client.request(
                request.method,
                URL(url, encoded=True),  # a signature covers the path as it is spelled
                data=body or None,
                headers=headers,
                allow_redirects=False,
                proxy=proxy_for(url),
            )
        except (aiohttp.ClientError, ValueError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            message = f"agentrr: no answer from {urlsplit(url).hostname}: {cause}"
            failure = dump_bytes({"error": {"type": "api_connection_error", "message": message}})
            return LiveAnswer(Response(502, JSON_TYPE, b""), once(failure), body)
        headers = passed_on(response.headers)
        head = Response(response.status, headers.pop("content-type", JSON_TYPE), b"", headers)
        return LiveAnswer(head, chunks_of(response), body)

    def _pinned_body(self, request: Request) -> bytes:
        pinned = copy(request)
        if request.api is not None:
            for name in request.api.pinnable:
                if name in self._pins:
                    request.api.set_parameter(pinned, name, self._pins[name])
        return request.body if pinned.document == request.document else dump_bytes(pinned.document)

    async def result(self, call: Span, may_run: bool) -> RunRealTool | Miss:
        return RunRealTool() if may_run else Miss("not_recorded", f"{call.title} may not run live")

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.close()


def check_url(url: str | None) -> None:
    if url is not None and not url.startswith(("http://", "https://")):
        raise AgentrrError(f"--upstream {url}: give a URL that starts with http:// or https://")


def passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {k.lower(): value for k, value in headers.items() if k.lower() not in _NOT_PASSED_ON}


async def once(body: bytes) -> AsyncGenerator[bytes, None]:
    yield body


async def chunks_of(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes, None]:
    try:
        async for chunk in response.content.iter_any():
            yield chunk
    except aiohttp.ClientError as error:
        raise ConnectionError(str(error)) from None
    finally:
        response.release()
