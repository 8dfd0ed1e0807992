"""How often chance alone would give a count, were good and bad shuffled within each task."""

import math
from collections import Counter
from functools import lru_cache

from agentrr.stats import Distribution
from agentrr.stats import hypergeometric as drawn
from agentrr.stats import upper_tail as at_least

__all__ = ["at_least", "departing", "drawn"]

_MOST_SHUFFLED = 60  # the largest task whose shuffles are counted


@lru_cache(maxsize=4096)
def departing(classes: tuple[int, ...], bad: int) -> Distribution | None:
    """How many bad runs have a value that no good run has, given how many runs share each value."""
    if sum(classes) > _MOST_SHUFFLED:
        return None
    ways = Counter({(0, 0): 1})  # by bad runs drawn, and those that depart
    for size in classes:
        after: Counter[tuple[int, int]] = Counter()
        for (taken, departed), count in ways.items():
            for k in range(min(size, bad - taken) + 1):
                after[taken + k, departed + size * (k == size)] += count * math.comb(size, k)
        ways = after
    total = math.comb(sum(classes), bad)
    return tuple(ways[bad, departed] / total for departed in range(bad + 1))
