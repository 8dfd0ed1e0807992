"""Where a connection was going, and whether --allow or --stub covers it."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from agentrr.errors import AgentrrError

_RULE = re.compile(
    r"(?:(?P<method>[A-Za-z]+|\*) +)?(?:(?P<scheme>https?)://)?"
    r"(?P<host>\[[0-9A-Fa-f:.]+\]|[\w.*-]+)(?::(?P<port>\d{1,5}))?(?P<path>/[^\s?#]*)?"
)
_WEB_PORTS = {"http": 80, "https": 443}
_THIS_MACHINE = {"localhost", "127.0.0.1", "::1"}
_PARENT_FOLDER = re.compile(r"[/\\]\.\.([/\\;]|$)")


@dataclass(frozen=True)
class Destination:
    host: str  # the name that the agent looked up, or else the address
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return address.is_loopback or address.is_unspecified


@dataclass(frozen=True)
class Allowance:
    host: str  # `host`, `method` and `path` may hold `*`
    ports: tuple[int, ...]
    method: str | None = None  # with neither this nor a path, any protocol over TCP
    path: str | None = None

    def covers(self, destination: Destination, method: str | None, path: str | None) -> bool:
        is_same_machine = {self.host, destination.host} <= _THIS_MACHINE
        if not (is_same_machine or fnmatchcase(destination.host, self.host)):
            return False
        if destination.port not in self.ports:
            return False
        if self.method is None and self.path is None:
            return True
        # A server would resolve `/customers/../refunds` to a path that no rule names.
        if method is None or path is None or _PARENT_FOLDER.search(unquote(path)):
            return False
        pattern = (self.path or "*").replace("[", "[[]")
        return self.method in (None, "*", method) and fnmatchcase(path, pattern)


@dataclass(frozen=True)
class HttpStub:
    rule: Allowance
    body: str


@dataclass(frozen=True)
class NetworkPolicy:
    offline: bool = False
    allowances: tuple[Allowance, ...] = ()
    any_provider: bool = False  # start the agent even if its model calls may miss the server
    stubs: tuple[HttpStub, ...] = ()
    allows_all: bool = False  # a real run, which is isolated only so that all of it is seen

    def allows(
        self, destination: Destination, method: str | None = None, path: str | None = None
    ) -> bool:
        covering = (rule.covers(destination, method, path) for rule in self.allowances)
        return self.allows_all or any(covering)


def parse_allowances(texts: Sequence[str]) -> tuple[Allowance, ...]:
    return tuple(parse_rule(text, "--allow") for text in texts)


def parse_rule(text: str, flag: str) -> Allowance:
    match = _RULE.fullmatch(text.strip())
    is_complete = match and (match["port"] or match["method"] or match["path"])
    if not match or not is_complete or int(match["port"] or 0) > 65535:
        raise AgentrrError(
            f"{flag} {text}: write it as 'METHOD HOST/PATH', such as 'GET shop.example/orders/*'"
            f"{', or as HOST:PORT' if flag == '--allow' else ''}. A path has no query string"
        )
    ports = tuple(port for scheme, port in _WEB_PORTS.items() if match["scheme"] in (None, scheme))
    return Allowance(
        match["host"].strip("[]").lower(),
        (int(match["port"]),) if match["port"] else ports,
        match["method"] and match["method"].upper(),
        match["path"],
    )
