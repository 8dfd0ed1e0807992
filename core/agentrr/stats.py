"""Intervals and tests for counts. The tests check them against SciPy."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal

import msgspec

LEVEL = 0.05
_Z = 1.959963984540054  # two-sided, for LEVEL
_LEAST_EXPECTED = 5
_MOST_COLUMNS = 30
_MOST_TABLES = 100_000
_MOST_EXACT = 400  # the widest sum that is worked out exactly

Column = tuple[int, int]  # one category's count in each of two samples
Distribution = tuple[float, ...]  # the probability of 0, 1, 2, ...


class Rate(msgspec.Struct, frozen=True):
    """`count` of `total`, with its 95% interval."""

    count: int
    total: int
    rate: float
    low: float
    high: float


class Significance(msgspec.Struct, frozen=True):
    method: Literal["chi-square", "exact"]
    p_value: float
    statistic: float | None = None
    degrees_of_freedom: int | None = None


def rate_of(clusters: Sequence[tuple[int, int]]) -> Rate:
    """Wilson's interval over (count, total) pairs, one a task.

    Runs of one task resemble each other, so where tasks differ by more than chance, the runs
    count for fewer (Kish's design effect) and the interval widens.
    """
    count, total = map(sum, zip(*clusters, strict=True))
    rate, size = count / total, float(total)
    if (tasks := len(clusters)) > 1:
        spread = sum((k - rate * n) ** 2 for k, n in clusters) * tasks / (tasks - 1) / total**2
        if spread > 0 and 0 < count < total:
            size = min(size, rate * (1 - rate) / spread)
    middle = (rate + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * math.sqrt(rate * (1 - rate) / size + (_Z / (2 * size)) ** 2) / (1 + _Z**2 / size)
    low, high = (0.0 if count == 0 else middle - half), (1.0 if count == total else middle + half)
    return Rate(count, total, rate, low, high)


def all_pass(passed: int, trials: int, k: int) -> float:
    """The chance that k trials, drawn from these without replacement, all passed."""
    return math.comb(passed, k) / math.comb(trials, k)


def runs_to_bound(rate: float) -> int:
    """How many runs, all clean, it takes to put a rate under `rate` with 95% confidence."""
    return 1 if rate >= 1 else math.ceil(math.log(LEVEL) / math.log1p(-rate))


def independence(columns: Sequence[Column]) -> Significance | None:
    """Whether two samples differ in their categories. None if either sample is empty.

    Chi-square where every expected count is 5 or more, and otherwise the exact test. Where there
    are too many tables for that, the rarest categories are pooled until one of the two applies.
    """
    table = sorted((column for column in columns if any(column)), key=sum, reverse=True)
    if not table or not all(sizes := _pooled(table)):
        return None
    if len(table) == 1:
        return Significance("exact", 1.0)
    while True:
        if sum(table[-1]) * min(sizes) >= _LEAST_EXPECTED * sum(sizes):
            return _chi_square(table)
        if len(table) <= _MOST_COLUMNS and (len(table) == 2 or _is_small(table, min(sizes))):
            return Significance("exact", _exact(table))
        kept = min(len(table) - 2, _MOST_COLUMNS - 1)
        table = sorted([*table[:kept], _pooled(table[kept:])], key=sum, reverse=True)


def _pooled(columns: Sequence[Column]) -> Column:
    return sum(a for a, _ in columns), sum(b for _, b in columns)


def _is_small(table: Sequence[Column], smaller: int) -> bool:
    return math.prod(min(sum(column), smaller) + 1 for column in table[1:]) <= _MOST_TABLES


def _chi_square(table: Sequence[Column]) -> Significance:
    """Pearson's test, with Yates's correction for two categories, as SciPy and R have it."""
    sizes, freedom = _pooled(table), len(table) - 1
    statistic, correction = 0.0, 0.5 if freedom == 1 else 0
    for column in table:
        for observed, size in zip(column, sizes, strict=True):
            expected = sum(column) * size / sum(sizes)
            statistic += max(abs(observed - expected) - correction, 0) ** 2 / expected
    return Significance("chi-square", _chi_square_tail(statistic, freedom), statistic, freedom)


def _chi_square_tail(statistic: float, freedom: int) -> float:
    """For whole degrees of freedom, the incomplete gamma function is a finite sum."""
    if (x := statistic / 2) == 0:
        return 1.0
    powers = (freedom % 2 / 2 + step for step in range(freedom // 2))
    tail = sum(math.exp(a * math.log(x) - x - math.lgamma(a + 1)) for a in powers)
    return min(1.0, tail + freedom % 2 * math.erfc(math.sqrt(x)))


def _log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _exact(table: Sequence[Column]) -> float:
    """Fisher's test, in Freeman and Halton's form: the chance of a table no likelier than this."""
    sizes = _pooled(table)
    side = sizes.index(smaller := min(sizes))
    ways: dict[int, list[float]] = {0: [0.0]}  # log weights, by how many the columns so far drew
    for total in map(sum, table[1:]):
        grown: dict[int, list[float]] = defaultdict(list)
        for used, weights in ways.items():
            for more in range(min(total, smaller - used) + 1):
                weight = _log_comb(total, more)
                grown[used + more] += [weight + earlier for earlier in weights]
        ways = grown
    observed = sum(_log_comb(sum(column), column[side]) for column in table) + 1e-7  # ties count
    every, largest = _log_comb(sum(sizes), smaller), sum(table[0])
    probability = 0.0
    for used, weights in ways.items():
        if smaller - used <= largest:
            rest = _log_comb(largest, smaller - used)
            probability += sum(math.exp(w + rest - every) for w in weights if w + rest <= observed)
    return min(1.0, probability)


@lru_cache(maxsize=4096)
def hypergeometric(population: int, marked: int, draws: int) -> Distribution:
    """How many marked items there are among those drawn without replacement."""
    low = max(0, draws - (population - marked))
    total = _log_comb(population, draws)
    return (0.0,) * low + tuple(
        math.exp(_log_comb(marked, k) + _log_comb(population - marked, draws - k) - total)
        for k in range(low, min(marked, draws) + 1)
    )


def upper_tail(observed: int, terms: Mapping[Distribution, int]) -> float:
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
