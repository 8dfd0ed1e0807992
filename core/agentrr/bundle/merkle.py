"""Hash nodes and RFC 6962-shaped trees."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from blake3 import blake3

Field: TypeAlias = bytes | str | int | None
Hasher: TypeAlias = Callable[[bytes], bytes]


def digest(data: bytes) -> bytes:
    return blake3(data).digest()


def field(value: Field) -> bytes:
    """A value with its length in front. Null is `-`, which no length can be taken for."""
    if value is None:
        return b"-"
    data = value if isinstance(value, bytes) else str(value).encode("utf-8", "surrogatepass")
    return b"%d:%b" % (len(data), data)


def tag(kind: str) -> bytes:
    return field(f"agentrr/1/{kind}")


def node(kind: str, *values: Field) -> bytes:
    return digest(tag(kind) + b"".join([field(value) for value in values]))


def tree_root(leaves: Sequence[bytes], hasher: Hasher = digest) -> bytes:
    if not leaves:
        return hasher(b"")
    level = [hasher(b"\0" + leaf) for leaf in leaves]
    while len(level) > 1:
        level = _next_level(level, hasher)
    return level[0]


def _next_level(level: list[bytes], hasher: Hasher) -> list[bytes]:
    """Pairing from the left and carrying an odd node up gives the RFC's shape."""
    above = [hasher(b"\1" + level[at] + level[at + 1]) for at in range(0, len(level) - 1, 2)]
    return above + level[2 * len(above) :]
