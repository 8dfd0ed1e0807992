"""How often chance alone would give a count, were good and bad shuffled within each task."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

Distribution = tuple[float, ...]  # the probability of 0, 1, 2, ...

_MOST_EXACT = 400  # the widest sum that is worked out exactly
_MOST_SHUFFLED = 60  # the largest task whose shuffles are counted


@lru_cache(maxsize=4096)
def drawn(runs: int, marked: int, bad: int) -> Distribution:
    """How many of the bad runs are marked: the hypergeometric distribution."""
    low = max(0, bad - (runs - marked))
    total = _log_choose(runs, bad)
    return (0.0,) * low + tuple(
        math.exp(_log_choose(marked, k) + _log_choose(runs - marked, bad - k) - total)
        for k in range(low, min(marked, bad) + 1)
    )


@lru_cache(maxsize=4096)
def departing(classes: tuple[int, ...], bad: int) -> Distribution | None:
    """How many bad runs have a value that no good run has, given how many runs share each value."""
    if sum(classes) > _MOST_SHUFFLED:
        return None
    ways: Counter[tuple[int, int]] = Counter(
        {(0, 0): 1}
    )  # by bad runs drawn, and those that depart
    for size in classes:
        after: Counter[tuple[int, int]] = Counter()
        for (taken, departed), count in ways.items():
            for k in range(min(size, bad - taken) + 1):
                after[taken + k, departed + size * (k == size)] += count * math.comb(size, k)
        ways = after
    total = math.comb(sum(classes), bad)
    return tuple(ways[bad, departed] / total for departed in range(bad + 1))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def at_least(observed: int, terms: Mapping[Distribution, int]) -> float:
    """P(sum >= observed) for independent terms, each with how often it occurs.

    Exact for small sums. For large ones it is Chernoff's bound, which is never too low.
    """
    varying: dict[Distribution, int] = {}
    for distribution, times in terms.items():
        possible = [k for k, chance in enumerate(distribution) if chance > 0]
        observed -= possible[0] * times
        if len(possible) > 1:
            shifted = distribution[possible[0] : possible[-1] + 1]
            varying[shifted] = varying.get(shifted, 0) + times
    if observed <= 0:
        return 1.0
    width = sum((len(distribution) - 1) * times for distribution, times in varying.items())
    if width > _MOST_EXACT and sum(varying.values()) > 1:
        return _chernoff(observed, varying)
    total = [1.0]
    for distribution, times in varying.items():
        for _ in range(times):
            total = _convolved(total, distribution)
    return min(1.0, sum(total[observed:]))


def _convolved(a: list[float], b: Distribution) -> list[float]:
    result = [0.0] * (len(a) + len(b) - 1)
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            result[i + j] += x * y
    return result


def _chernoff(observed: int, terms: Mapping[Distribution, int]) -> float:
    def log_bound(tilt: float) -> float:
        total = -tilt * observed
        for distribution, times in terms.items():
            logs = [math.log(p) + tilt * k for k, p in enumerate(distribution) if p > 0]
            peak = max(logs)
            total += times * (peak + math.log(sum(math.exp(x - peak) for x in logs)))
        return total

    low, high = 0.0, 20.0
    for _ in range(30):  # the bound is convex in the tilt
        left, right = low + (high - low) / 3, high - (high - low) / 3
        low, high = (low, right) if log_bound(left) < log_bound(right) else (left, high)
    return min(1.0, math.exp(min(0.0, log_bound(low))))
