"""A vendor's server, and the environment variables through which its SDKs find it."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from agentrr.errors import AgentrrError
from agentrr.replay.server.exchange import Request


@dataclass(frozen=True)
class Provider:
    name: str
    default_url: str
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...]  # a replay always sets these, since SDKs insist on a key
    path_pattern: str  # a regular expression that is found in the path of its requests
    request_header: str | None = None  # only its SDK sends this
    token_variables: tuple[str, ...] = ()  # other credentials, replaced only where they are set
    other_url_variables: tuple[str, ...] = ()  # redirected only where they are set
    placeholders: tuple[tuple[str, str], ...] = ()  # variables that let its SDK start offline
    base_path: str = ""  # the start of each path, if the base URL includes it
    response_headers: tuple[str, ...] = ()  # recorded, because the SDK reads them
    aliases: tuple[str, ...] = ()  # other words for it in a trace's provider field

    def url_for(
        self, request: Request, environment: Mapping[str, str], upstream: str | None
    ) -> str:
        """Where a request goes: to `upstream`, or else where it would go without agentrr."""
        if upstream is None:
            base = self.configured_url(environment) or self.default_url
            if not base:
                names = " or ".join(self.other_url_variables)
                raise AgentrrError(f"nothing says where {request.path} goes; set {names}")
        elif url := under_gateway(upstream, request.path):
            return url
        elif self.base_path and urlsplit(upstream).path.strip("/"):
            base = upstream
        else:
            return upstream.rstrip("/").removesuffix("/v1") + request.path
        return base.rstrip("/") + request.path.removeprefix(self.base_path)

    def configured_url(self, environment: Mapping[str, str]) -> str | None:
        names = (*self.url_variables, *self.other_url_variables)
        return next(filter(None, map(environment.get, names)), None)

    def signed(self, method: str, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        """The headers with which a request is valid at `url`. Raises AgentrrError if none are."""
        return headers


def under_gateway(upstream: str, path: str) -> str | None:
    """The URL, if the agent addressed a gateway and so its path begins with `upstream`'s own."""
    prefix = urlsplit(upstream).path.rstrip("/")
    is_under = prefix and path.startswith(f"{prefix}/")
    return upstream.rstrip("/") + path.removeprefix(prefix) if is_under else None
