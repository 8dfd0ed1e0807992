"""Intervals and tests for counts. The tests check them against SciPy."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import msgspec

LEVEL = 0.05
_Z = 1.959963984540054  # two-sided, for LEVEL
_LEAST_EXPECTED = 5
_MOST_COLUMNS = 30
_MOST_TABLES = 100_000

Column = tuple[int, int]


class Rate(msgspec.Struct, frozen=True):
    """`count` of `total`, with its 95% interval."""

    count: int
    total: int
    rate: float
    low: float
    high: float


class Test(msgspec.Struct, frozen=True):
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


def independence(columns: Sequence[Column]) -> Test | None:
    """Whether two samples differ in their categories. None if either sample is empty.

    Chi-square where every expected count is 5 or more, and otherwise the exact test. Where there
    are too many tables for that, the rarest categories are pooled until one of the two applies.
    """
    table = sorted((column for column in columns if any(column)), key=sum, reverse=True)
    if not table or not all(sizes := _pooled(table)):
        return None
    if len(table) == 1:
        return Test("exact", 1.0)
    while True:
        if sum(table[-1]) * min(sizes) >= _LEAST_EXPECTED * sum(sizes):
            return _chi_square(table)
        if len(table) <= _MOST_COLUMNS and (len(table) == 2 or _is_small(table, min(sizes))):
            return Test("exact", _exact(table))
        kept = min(len(table) - 2, _MOST_COLUMNS - 1)
        table = sorted([*table[:kept], _pooled(table[kept:])], key=sum, reverse=True)


def _pooled(columns: Sequence[Column]) -> Column:
    return sum(a for a, _ in columns), sum(b for _, b in columns)


def _is_small(table: Sequence[Column], smaller: int) -> bool:
    return math.prod(min(sum(column), smaller) + 1 for column in table[1:]) <= _MOST_TABLES


def _chi_square(table: Sequence[Column]) -> Test:
    """Pearson's test, with Yates's correction for two categories, as SciPy and R have it."""
    sizes, freedom = _pooled(table), len(table) - 1
    statistic = 0.0
    for column in table:
        for seen, size in zip(column, sizes, strict=True):
            expected = sum(column) * size / sum(sizes)
            statistic += max(abs(seen - expected) - 0.5 * (freedom == 1), 0) ** 2 / expected
    return Test("chi-square", _chi_square_tail(statistic, freedom), statistic, freedom)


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
    side = sizes.index(drawn := min(sizes))
    ways: dict[int, list[float]] = {0: [0.0]}  # log weights, by how many the columns so far drew
    for total in map(sum, table[1:]):
        grown: dict[int, list[float]] = defaultdict(list)
        for used, weights in ways.items():
            for more in range(min(total, drawn - used) + 1):
                weight = _log_comb(total, more)
                grown[used + more] += [weight + earlier for earlier in weights]
        ways = grown
    seen = sum(_log_comb(sum(column), column[side]) for column in table) + 1e-7  # ties count
    every, largest = _log_comb(sum(sizes), drawn), sum(table[0])
    chance = 0.0
    for used, weights in ways.items():
        if drawn - used <= largest:
            rest = _log_comb(largest, drawn - used)
            chance += sum(math.exp(w + rest - every) for w in weights if w + rest <= seen)
    return min(1.0, chance)
