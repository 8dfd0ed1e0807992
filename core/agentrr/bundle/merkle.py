"""Hash nodes and RFC 6962-shaped trees."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from blake3 import blake3

Field: TypeAlias = bytes | str | int | None
Hasher: TypeAlias = Callable[[bytes], bytes]
Range: TypeAlias = tuple[int, int]  # the leaves under a branch: the first, and one past the last


def digest(data: bytes) -> bytes:
    return blake3(data).digest()


def digests(items: Iterable[bytes]) -> list[bytes]:
    """Hash each item. One hasher is reused: making one costs more than hashing a short value."""
    hasher, found = blake3(), []
    for item in items:
        found.append(hasher.update(item).digest())
        hasher.reset()
    return found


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


def leaf_node(leaf: bytes, hasher: Hasher = digest) -> bytes:
    return hasher(b"\0" + leaf)


def tree_root(leaves: Sequence[bytes]) -> bytes:
    if not leaves:
        return digest(b"")
    level = digests([b"\0" + leaf for leaf in leaves])
    while len(level) > 1:
        # Pairing from the left and carrying an odd node up gives the RFC's shape.
        pairs = [b"\1" + level[at] + level[at + 1] for at in range(0, len(level) - 1, 2)]
        level[: 2 * len(pairs)] = digests(pairs)
    return level[0]


def _halves(start: int, end: int) -> tuple[Range, Range]:
    middle = start + (1 << (end - start - 1).bit_length() - 1)
    return (start, middle), (middle, end)


def branches_without(kept: Collection[int], size: int) -> list[Range]:
    """The largest branches that hold none of the kept places: the shape of their joint proof."""
    places = sorted(kept)
    if places and not 0 <= places[0] <= places[-1] < size:
        raise ValueError("a leaf lies outside the tree")

    def walk(start: int, end: int) -> Iterator[Range]:
        inside = bisect_left(places, end) - bisect_left(places, start)
        if not inside:
            yield start, end
        elif inside < end - start:
            for half in _halves(start, end):
                yield from walk(*half)

    return list(walk(0, size))


def branch_hash(branch: Range, known: Mapping[Range, bytes], hasher: Hasher = digest) -> bytes:
    """The hash of a branch, from those of the branches and leaves under it."""
    if branch in known:
        return known[branch]
    if branch[1] - branch[0] < 2:
        raise ValueError(f"nothing stands for leaf {branch[0]}")
    left, right = (branch_hash(half, known, hasher) for half in _halves(*branch))
    return hasher(b"\1" + left + right)


def place_leaves(
    nodes: Sequence[bytes], proof: Sequence[tuple[Range, bytes]], size: int
) -> dict[Range, bytes]:
    """Put leaf nodes in the places that a proof leaves free. Raises ValueError unless they fit."""
    known, at = dict(proof), 0
    if any(len(value) != 32 for value in (*nodes, *known.values())):
        raise ValueError("a hash has the wrong length")
    if len(nodes) + sum(max(end - start, 0) for (start, end), _ in proof) != size:
        raise ValueError("the runs and the proof do not add up to the count in the header")
    places: list[int] = []
    for (start, end), _ in [*proof, ((size, size + 1), b"")]:
        if not at <= start < end or len(places) + start - at > len(nodes):
            raise ValueError("the branches of the proof are out of order")
        places += range(at, start)
        at = end
    if [branch for branch, _ in proof] != branches_without(places, size):
        raise ValueError("the proof does not have the shape of the tree")
    return known | {(place, place + 1): node for place, node in zip(places, nodes, strict=True)}
