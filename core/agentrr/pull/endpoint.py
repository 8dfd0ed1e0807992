"""Where a platform's API is, and the keys that go to it and nowhere else."""

import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from yarl import URL

from agentrr.errors import AgentrrError

_HEADER_NAME = re.compile(r"[\w-]+", re.ASCII)
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie")


@dataclass(frozen=True)
class Endpoint:
    url: str  # without credentials or a final slash, so it can be shown and stored
    headers: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)  # longest first

    @classmethod
    def of(
        cls, url: str, headers: Mapping[str, str], login: tuple[str, str] | None = None
    ) -> "Endpoint":
        """`login` is a user and a password for basic authentication. The URL may hold them."""
        address = _address(url)
        headers = {name.lower(): value for name, value in headers.items()}
        if address.user or address.password:
            login = login or (address.user or "", address.password or "")
        secrets = {login[1]} if login else set()
        if login:
            headers["authorization"] = "Basic " + b64encode(":".join(login).encode()).decode()
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise AgentrrError(f"the value for the header {name} has a stray character")
            if _SECRET_HEADER.search(name):
                secrets.add(value.rpartition(" ")[2])
        plain = str(address.with_user(None)).rstrip("/")
        return cls(plain, headers, tuple(sorted(filter(None, secrets), key=len, reverse=True)))

    def without_secrets(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[key]")
        return text


def _address(url: str) -> URL:
    try:
        address = URL(url.strip())
        if address.scheme in ("http", "https") and address.host and not set("?#") & set(url):
            return address
    except ValueError:
        pass
    # The URL is not repeated, since it may hold a password.
    raise AgentrrError(
        "the server's address must be like https://host:port/path, with no ? or #; "
        "check --url or the variable that sets it"
    )


def setting(environment: Mapping[str, str], *names: str) -> str | None:
    """The first of these variables that is set. `docker --env-file` leaves quotes on values."""
    values = (environment.get(name, "").strip().strip("\"'") for name in names)
    return next(filter(None, values), None)


def headers_in(environment: Mapping[str, str], name: str) -> dict[str, str]:
    """A variable of the form `name=value,name=value`, as OpenTelemetry's exporters take."""
    headers = {}
    for pair in filter(str.strip, (setting(environment, name) or "").split(",")):
        header, equals, value = pair.partition("=")
        if not equals or not _HEADER_NAME.fullmatch(header.strip()):
            raise AgentrrError(f"{name} must be like name=value,name=value")
        headers[header.strip().lower()] = unquote(value.strip())
    return headers
