"""Find a smallest set of candidates that has an effect, in few tests."""

from collections.abc import Callable, Sequence
from typing import TypeVar

_T = TypeVar("_T")


def smallest(candidates: Sequence[_T], works: Callable[[list[_T]], bool]) -> list[_T] | None:
    """A set from which nothing can be left out, or None if even all of them have no effect.

    The empty set is taken not to work, and a larger set to work wherever a smaller does. Each
    member costs one bisection. The first candidate is tried alone first, as the likeliest.
    """
    if works([candidates[0]]):
        return [candidates[0]]
    found: list[_T] = []
    low, high = 1, len(candidates)  # the shortest prefix that works with `found` is in (low, high]
    is_known_to_work = False
    while high > low:
        while high - low > 1:
            middle = (low + high) // 2
            if works([*candidates[:middle], *found]):
                high, is_known_to_work = middle, True
            else:
                low = middle
        found.insert(0, candidates[high - 1])
        if works(found):
            return found
        if not is_known_to_work and not works(list(candidates)):
            return None
        low, high, is_known_to_work = 0, high - 1, True
    return None
