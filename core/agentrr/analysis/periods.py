"""Split a field's values, in order of time, into the periods in which one value held."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

from agentrr.diff import weights

SHORTEST_STREAK = 3
_MOST_PERIODS = 4
_WIDEST_GAP = 4  # other values between two of a period's, as while a change is rolled out


Value = TypeVar("Value", bound=Hashable)


class Period(NamedTuple, Generic[Value]):
    value: Value
    places: list[int]  # where in the sequence it has that value


def steady_periods(values: Sequence[Value], shortest_last: int) -> list[Period[Value]]:
    """Empty for a field that changes all the time. A stray value does not end a period."""
    counts = Counter(values)
    [(commonest, _)] = counts.most_common(1)
    spans: list[tuple[Value, int, int]] = []
    end = 0
    for value, streak in groupby(values):
        start, end = end, end + len(list(streak))
        length = end - start
        if spans and spans[-1][0] == value and start - spans[-1][2] <= _WIDEST_GAP:
            spans[-1] = value, spans[-1][1], end
        elif length >= (shortest_last if end == len(values) else SHORTEST_STREAK) and (
            value == commonest or not _is_chance(length, counts[value], len(values))
        ):
            spans.append((value, spans.pop()[1] if spans and spans[-1][0] == value else start, end))
            if len(spans) > _MOST_PERIODS:
                return []
    periods = [Period(span[0], _places(values, *span)) for span in spans]
    covered = sum(len(period.places) for period in periods)
    return periods if covered >= weights.PERIODS_COVER * len(values) else []


def _is_chance(length: int, count: int, total: int) -> bool:
    """Whether shuffling would give such a streak too. One that holds them all counts regardless."""
    log_chance = sum(math.log((count - at) / (total - at)) for at in range(length))
    return length < count and log_chance + math.log(total - length + 1) > math.log(
        weights.STREAK_CHANCE
    )


def _places(values: Sequence[Hashable], value: Hashable, start: int, end: int) -> list[int]:
    while near := [
        at for at in range(max(start - _WIDEST_GAP - 1, 0), start) if values[at] == value
    ]:
        start = near[0]
    return [at for at in range(start, end) if values[at] == value]
