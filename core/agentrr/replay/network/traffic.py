"""The account of an agent's network: what was blocked, what went through, what went unwatched."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from agentrr.replay.network.policy import Destination

IsolationKind: TypeAlias = Literal["namespace", "python", "none"]
# `certificate` is TLS whose client did not trust agentrr, so that nothing more is known of it.
ProtocolName: TypeAlias = Literal["http", "grpc", "tcp", "udp", "certificate"]

_WEAKEST_FIRST: tuple[IsolationKind, ...] = ("none", "python", "namespace")


@dataclass(frozen=True)
class Attempt:
    """A request or a connection. It holds no query string or header, which may be secret."""

    destination: Destination
    protocol: ProtocolName
    method: str | None = None
    path: str | None = None

    def __str__(self) -> str:
        if self.method is None:
            return str(self.destination)
        is_usual_port = self.destination.port in (80, 443) and ":" not in self.destination.host
        place = self.destination.host if is_usual_port else self.destination
        return f"{self.method} {place}{self.path}"


@dataclass
class Traffic:
    isolation: IsolationKind | None = None  # None until an agent has run
    why_weaker: str | None = None  # why there was no namespace, if one was wanted
    blocked: Counter[Attempt] = field(default_factory=Counter)
    allowed: Counter[Attempt] = field(default_factory=Counter)
    stubbed: Counter[Attempt] = field(default_factory=Counter)
    # Ways out that were seen and not closed: Unix sockets, and programs without the Python hook.
    unisolated: set[str] = field(default_factory=set)

    def add(self, other: "Traffic") -> None:
        """Take in another run's account. The weaker isolation is the one that can be claimed."""
        kinds = {self.isolation, other.isolation}
        self.isolation = next((kind for kind in _WEAKEST_FIRST if kind in kinds), None)
        self.why_weaker = self.why_weaker or other.why_weaker
        self.blocked += other.blocked
        self.allowed += other.allowed
        self.stubbed += other.stubbed
        self.unisolated |= other.unisolated
