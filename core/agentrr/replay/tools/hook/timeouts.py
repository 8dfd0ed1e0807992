"""Let a recorded time-out happen at once. An SDK would wait for minutes, and then try again.

Each request says that its client can do so, and the server's answer says when.
"""

from __future__ import annotations

import importlib
from contextlib import suppress
from typing import Any

TIME_OUT_HEADER = "x-agentrr-time-out"

_MESSAGE = "The read operation timed out"


def install() -> None:
    for name, patch in (("httpx", _httpx), ("httpx2", _httpx), ("urllib3", _urllib3)):
        with suppress(ImportError):
            patch(importlib.import_module(name))


def _httpx(httpx: Any) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    def timed(client: Any, request: Any, **options: Any) -> Any:
        request.headers[TIME_OUT_HEADER] = "ready"
        response = send(client, request, **options)
        if TIME_OUT_HEADER in response.headers:
            response.close()
            raise httpx.ReadTimeout(_MESSAGE, request=request)
        return response

    async def timed_async(client: Any, request: Any, **options: Any) -> Any:
        request.headers[TIME_OUT_HEADER] = "ready"
        response = await send_async(client, request, **options)
        if TIME_OUT_HEADER in response.headers:
            await response.aclose()
            raise httpx.ReadTimeout(_MESSAGE, request=request)
        return response

    httpx.Client.send, httpx.AsyncClient.send = timed, timed_async


def _urllib3(urllib3: Any) -> None:
    """Under boto3 and requests."""
    urlopen = urllib3.HTTPConnectionPool.urlopen

    def timed(pool: Any, method: str, url: str, *more: Any, **options: Any) -> Any:
        if options.get("headers") is not None:
            options["headers"] = options["headers"].copy()
            options["headers"][TIME_OUT_HEADER] = "ready"
        response = urlopen(pool, method, url, *more, **options)
        if TIME_OUT_HEADER in response.headers:
            response.close()
            raise urllib3.exceptions.ReadTimeoutError(pool, url, _MESSAGE)
        return response

    urllib3.HTTPConnectionPool.urlopen = timed
