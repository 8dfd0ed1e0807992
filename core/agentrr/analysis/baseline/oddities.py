"""What is unusual in case 0, whether or not it mattered."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate

from agentrr.analysis.baseline.cases import Case, Column, Table, is_number, phrase_of
from agentrr.analysis.baseline.rules import STRONG_LEVEL
from agentrr.analysis.cohorts.features import NO_ERROR
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.analysis.outliers import count_far_above
from agentrr.diff import weights

_FEWEST = 3  # sessions that make a value usual, or a period more than chance
_RECENT = 12  # runs that show what was usual before some time
_SETTINGS = ("model_version", "params", "tools")


class Kind(StrEnum):
    """In order of precedence, where the same runs have several."""

    FAR_VALUE = "far_value"
    OTHER_TYPE = "other_type"
    PROMPT = "changed_prompt"
    SETTING = "changed_setting"  # the model, its parameters or its tools
    FAILURE = "failure"
    ANSWER = "changed_answer"
    FIELD = "changed_field"  # a field of each case's own data, which had always had another value
    RARE = "rare_value"


@dataclass(frozen=True)
class Oddity:
    kind: Kind
    feature: Feature
    having: frozenset[int]  # case 0 among them
    lacking: frozenset[int]
    is_period: bool  # it began at some time, and nearly every run has had it from then on

    @property
    def is_news(self) -> bool:
        """Whether it is worth knowing of, even where it made no difference."""
        return self.is_period or self.kind is Kind.FAR_VALUE


def find_oddities(cases: Sequence[Case], table: Table) -> list[Oddity]:
    times = {at: case.run.start_ns for at, case in enumerate(cases) if case.run.start_ns}
    finder = _Finder(cases, times if 0 in times else {})
    found = [oddity for item in table.items() for oddity in finder.in_field(*item)]
    return sorted(found, key=lambda oddity: list(Kind).index(oddity.kind))


def far_values(column: Column, in_order: Sequence[int]) -> frozenset[int]:
    """If case 0's number is far outside the usual range: every case that is so too."""
    logs = {at: math.log(abs(v)) for at, v in column.items() if is_number(v) and 0 < abs(v) < 1e300}
    for sign in (1, -1) if 0 in logs and len(logs) > _RECENT else ():
        sizes = {at: sign * value for at, value in logs.items()}
        ranked = sorted(sizes.values())
        if (far := count_far_above(ranked)) and sizes[0] >= ranked[-far]:
            return frozenset(at for at, size in sizes.items() if size >= ranked[-far])
        if shifted := _shifted([(at, sizes[at]) for at in in_order if at in sizes], sizes[0]):
            return shifted
    return frozenset()


def _shifted(sizes: Sequence[tuple[int, float]], own: float) -> frozenset[int]:
    """The period in which sizes, case 0's among them, were often above all that came before.

    Pounds for kilograms leave no gap in the values, and nor does a unit that most runs now have.
    """
    highest = list(accumulate((size for _, size in sizes), max))
    records = [at for at in range(1, len(sizes)) if highest[at] > highest[at - 1]]
    best, period = STRONG_LEVEL / (len(sizes) or 1), frozenset[int]()
    for start in records if 3 * len(records) < len(sizes) else ():  # a counter sets one each time
        beyond = [at for at in range(start, len(sizes)) if sizes[at][1] > highest[start - 1]]
        cases = frozenset(case for case, _ in sizes[start : beyond[-1] + 1])
        if (
            start >= _RECENT
            and own > highest[start - 1]
            and len(beyond) >= weights.OTHER_UNIT_SHARE * len(cases)
        ):
            by_chance = math.comb(len(cases), len(beyond)) / math.comb(beyond[-1] + 1, len(beyond))
            if by_chance < best:
                best, period = by_chance, cases
    return period


class _Finder:
    def __init__(self, cases: Sequence[Case], times: dict[int, int]) -> None:
        self._cases, self._times = cases, times
        self._in_order = sorted(times, key=times.__getitem__)

    def in_field(self, feature: Feature, column: Column) -> Iterator[Oddity]:
        if phrase_of(feature) and feature[1] != "prompt":
            return
        found = list(self._by_value(feature, column))
        yield from found
        if far := far_values(column, self._in_order):
            usual = column.keys() - far
            # A figure that had been constant has no range: it changed.
            if len({column[at] for at in usual}) > 1 or all(o.kind is Kind.RARE for o in found):
                yield self._oddity(Kind.FAR_VALUE, feature, far, usual)

    def _by_value(self, feature: Feature, column: Column) -> Iterator[Oddity]:
        step, cause, keys = feature
        typed = {at for at, value in column.items() if is_number(value) == is_number(column[0])}
        if self._is_unusual(typed, column.keys() - typed):
            yield self._oddity(Kind.OTHER_TYPE, feature, typed, column.keys() - typed)
        if cause in _SETTINGS:
            yield from self._other_value(Kind.SETTING, feature, column)
        elif keys == ("error",):
            if column[0] != NO_ERROR:
                failing = {at: value != NO_ERROR for at, value in column.items()}
                yield from self._other_value(Kind.FAILURE, feature, failing)
        else:
            asked = self._cases[0].arguments.get(step)
            same_call = {
                a: v for a, v in column.items() if self._cases[a].arguments.get(step) == asked
            }
            is_shared = (
                cause == "tool_result" and asked and self._sessions(same_call.keys()) > _FEWEST
            )
            found = list(self._other_value(Kind.ANSWER, feature, same_call)) if is_shared else []
            yield from found
            if not found or len(same_call) < len(column):
                yield from self._in_any_call(feature, column, is_answer=bool(found))

    def _in_any_call(self, feature: Feature, column: Column, is_answer: bool) -> Iterator[Oddity]:
        """Where each case may have a value of its own, only time or rarity makes one unusual."""
        for oddity in self._other_value(Kind.FIELD, feature, column):
            is_change = oddity.is_period and self._sessions(oddity.having) >= _FEWEST
            if feature[1] == "prompt":
                kind = Kind.PROMPT if oddity.is_period else None
            elif is_change:
                kind = Kind.ANSWER if is_answer else Kind.FIELD
            else:
                kind = Kind.RARE if len(oddity.lacking) >= weights.STEADY * len(column) else None
            if kind:
                yield self._oddity(kind, feature, oddity.having, oddity.lacking)

    def _other_value(self, kind: Kind, feature: Feature, column: Column) -> Iterator[Oddity]:
        """Case 0's value against the one that held before it, or that most cases have."""
        having = {at for at, value in column.items() if value == column[0]}
        earlier = self._before(having, column.keys() - having)
        for others in (earlier[-_RECENT:], list(column.keys() - having)):
            for usual, count in Counter(column[at] for at in others).most_common(1):
                lacking = {at for at, value in column.items() if value == usual}
                is_steady = count >= weights.STEADY * len(others) or kind in (
                    Kind.SETTING,
                    Kind.FAILURE,
                )
                if is_steady and self._is_unusual(having, lacking):
                    yield self._oddity(kind, feature, having, lacking)
                    return

    def _is_unusual(self, having: Set[int], lacking: Set[int]) -> bool:
        """What came first is not unusual, even if it has since become rare."""
        if self._sessions(lacking) < _FEWEST:
            return False
        if self._times and not self._before({0}, lacking):
            return False
        return len(having) < len(lacking) or len(self._before(having, lacking)) >= _FEWEST

    def _oddity(self, kind: Kind, feature: Feature, having: Set[int], lacking: Set[int]) -> Oddity:
        times = [self._times[at] for at in having if at in self._times]
        first, last = min(times, default=0), max(times, default=0)
        among = sum(first <= self._times.get(at, -1) <= last for at in lacking)
        began = len(self._before(having, lacking)) >= _FEWEST
        holds = len(times) >= weights.STEADY * (len(times) + among)
        # A lone run is a period only if it is among the latest: else it came and went.
        is_lone = len(times) < _FEWEST and any(self._times.get(at, 0) > last for at in lacking)
        is_period = began and holds and not is_lone
        return Oddity(kind, feature, frozenset(having), frozenset(lacking), is_period)

    def _before(self, having: Set[int], others: Set[int]) -> list[int]:
        """The others that started before any of `having`, oldest first."""
        first = min((self._times[at] for at in having if at in self._times), default=0)
        return [at for at in self._in_order if at in others and self._times[at] < first]

    def _sessions(self, cases: Set[int]) -> int:
        return len({self._cases[at].session for at in cases})
