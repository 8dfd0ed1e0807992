"""What two sequences have in common, in time that is near linear in their length.

A longest common subsequence takes quadratic time and memory, so long sequences are matched in
parts. What is matched is always equal and in order, but may then be short of the longest.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

_MOST_CELLS = 8192**2  # up to here, the result is a longest common subsequence
_WINDOW = 2048
_ANCHOR_LENGTHS = 8, 1


class _Block(NamedTuple):
    a: int
    b: int
    size: int


def common_subsequence(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The index pairs of the items that are matched."""
    return [(i + at, j + at) for i, j, size in _blocks(a, b) for at in range(size)]


def common_length(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    return _size(_blocks(a, b))


def _size(blocks: Iterable[_Block]) -> int:
    return sum(block.size for block in blocks)


def _blocks(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[_Block]:
    if a == b:
        return [_Block(0, 0, len(a))]
    if not a or not b:
        return []
    codes: dict[Hashable, int] = {}
    first, second = ([codes.setdefault(item, len(codes)) for item in side] for side in (a, b))
    if len(a) * len(b) <= _MOST_CELLS:
        return _longest(first, second)
    # Windows lose their way at a long insertion, and anchors at a rare item that has moved.
    return max(_by_anchors(first, second, _ANCHOR_LENGTHS), _by_windows(first, second), key=_size)


def _longest(a: list[int], b: list[int]) -> list[_Block]:
    blocks = Indel.editops(a, b).as_matching_blocks()
    return [_Block(block.a, block.b, block.size) for block in blocks if block.size]


def _shifted(blocks: Iterable[_Block], i: int, j: int) -> Iterator[_Block]:
    return (_Block(block.a + i, block.b + j, block.size) for block in blocks)


def _by_windows(a: list[int], b: list[int]) -> list[_Block]:
    """Match a window of each, keep the first half of that, and move on."""
    found: list[_Block] = []
    i = j = 0
    half = _WINDOW // 2
    while (len(a) - i) * (len(b) - j) > _WINDOW**2:
        blocks = _longest(a[i : i + _WINDOW], b[j : j + _WINDOW])
        kept, step = [], (half, half)
        for block in blocks:
            size = max(0, min(block.size, half - max(block.a, block.b)))
            kept += [block._replace(size=size)] if size else []
            if size < block.size:
                step = block.a + size, block.b + size
                break
        found += _shifted(kept, i, j)
        i, j = min(i + step[0], len(a)), min(j + step[1], len(b))
    return [*found, *_shifted(_longest(a[i:], b[j:]), i, j)]


def _by_anchors(a: list[int], b: list[int], lengths: Sequence[int]) -> list[_Block]:
    """Patience diff: cut both where they share a stretch that occurs once in each."""
    if len(a) * len(b) <= _MOST_CELLS:
        return _longest(a, b)
    if not lengths:
        return _by_windows(a, b)
    in_a, in_b = _unique_stretches(a, lengths[0]), _unique_stretches(b, lengths[0])
    anchors = _longest_rising([(at, in_b[key]) for key, at in in_a.items() if key in in_b])
    found: list[_Block] = []
    i = j = 0
    for stop_a, stop_b in [*anchors, (len(a), len(b))]:
        if stop_a == len(a) or max(stop_a - i, stop_b - j) >= _WINDOW // 2:
            found += _shifted(_by_anchors(a[i:stop_a], b[j:stop_b], lengths[1:]), i, j)
            i, j = stop_a, stop_b
    return found


def _unique_stretches(items: list[int], length: int) -> dict[int, int]:
    """Where each starts, by its hash. A collision can only make a poorer cut."""
    keys = list(map(hash, zip(*(items[at:] for at in range(length)), strict=False)))
    counts = Counter(keys)
    return {key: at for at, key in enumerate(keys) if counts[key] == 1}


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Of pairs that rise in their first number, the most that also rise in their second."""
    lowest_ends: list[int] = []
    ranks = []
    for _, end in pairs:
        ranks.append(rank := bisect_left(lowest_ends, end))
        lowest_ends[rank : rank + 1] = [end]
    chain: list[tuple[int, int]] = []
    for pair, rank in zip(reversed(pairs), reversed(ranks), strict=True):
        if rank == len(lowest_ends) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]
