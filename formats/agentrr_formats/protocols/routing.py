"""Where a request goes when it goes live, and with which headers."""

import os
import re

from agentrr.replay.server.exchange import Request
from agentrr_formats.protocols.provider import Provider
from agentrr_formats.protocols.registry import PROVIDERS


def provider_of(request: Request) -> Provider:
    """The provider whose pattern matches the most of the path, or else whose header is there."""
    headers = set(map(str.lower, request.headers))

    def fit(provider: Provider) -> tuple[int, bool]:
        match = re.search(provider.path_pattern, request.path)
        return len(match[0]) if match else -1, provider.request_header in headers

    best = max(PROVIDERS, key=fit)
    return best if fit(best)[0] > 0 else max(PROVIDERS, key=lambda p: fit(p)[::-1])


def upstream_url(request: Request, upstream: str | None) -> str:
    return provider_of(request).url_for(request, os.environ, upstream)


def upstream_headers(
    request: Request, url: str, headers: dict[str, str], body: bytes
) -> dict[str, str]:
    return provider_of(request).signed(request.method, url, headers, body)
