"""Find the fields that a decision turns on, and the cases that are like case 0 in those.

This is the branch of a decision tree that case 0 falls in. No other branch is grown.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

from agentrr.analysis.baseline.cases import Column, Table, is_number, phrase_of
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.model import Json
from agentrr.stats import LEVEL, independence

Agreement: TypeAlias = Mapping[int, bool]  # for each case: whether it decided as case 0 did
Relation: TypeAlias = Literal["is", "at least", "at most"]

STRONG_LEVEL = 0.01
_DEEPEST = 4
_TRIES_FOR_A_NUMBER = 5  # its cuts are far from independent, so not each counts as a try
_FEW_CASES = 30  # up to here, a split without a fault is used even if it could be chance


class Tally(NamedTuple):
    same: int
    otherwise: int

    @classmethod
    def of(cls, cases: Set[int], agrees: Agreement) -> "Tally":
        same = sum(agrees[at] for at in cases)
        return cls(same, len(cases) - same)

    @property
    def total(self) -> int:
        return self.same + self.otherwise

    @property
    def share_same(self) -> float:
        return self.same / self.total if self.total else 0.0

    @property
    def impurity(self) -> float:
        return self.share_same * self.otherwise


@dataclass(frozen=True, eq=False)
class Condition:
    feature: Feature
    relation: Relation
    value: Json  # for a number, the last on case 0's side of the cut
    inside: frozenset[int]  # of all cases that have the field, those on case 0's side
    outside: frozenset[int]
    is_close: bool  # case 0 lies between the two sides, so it could belong to either
    ties: tuple[Feature, ...]  # fields of other steps that split the cases as well


class _Split(NamedTuple):
    gain: float
    feature: Feature
    relation: Relation
    value: Json
    sides: tuple[Tally, Tally]
    is_close: bool = False


def chance(a: Tally, b: Tally) -> float:
    """How often two groups would decide so differently by chance alone."""
    test = independence([(a.same, b.same), (a.otherwise, b.otherwise)])
    return test.p_value if test else 1.0


def tries_in(table: Table) -> int:
    return sum(_TRIES_FOR_A_NUMBER if is_number(column[0]) else 1 for column in table.values())


def conditions(table: Table, cases: Set[int], agrees: Agreement) -> list[Condition]:
    """Those that lead from `cases` to a group that decides alike, and that case 0 would be in."""
    found: list[Condition] = []
    tries = tries_in(table)
    while len(found) < _DEEPEST and Tally.of(cases, agrees).impurity:
        splits = [s for f, column in table.items() for s in _splits(f, column, cases, agrees)]
        best = max(splits, key=lambda split: split.gain, default=None)
        if best is None or not (chance(*best.sides) * tries < LEVEL or _is_faultless(best)):
            break
        ties = [s.feature for s in splits if s.gain == best.gain and _is_rival(s, best)]
        found.append(_condition(best, table[best.feature], ties))
        cases = cases & found[-1].inside
    return found


def within(cases: Set[int], rule: Sequence[Condition]) -> frozenset[int]:
    return frozenset(cases).intersection(*(condition.inside for condition in rule))


def _is_rival(split: _Split, best: _Split) -> bool:
    """A later field with the same value only repeats the first."""
    is_other = split.feature[:2] != best.feature[:2] or split.feature[2][-1] != best.feature[2][-1]
    return is_other and split.value != best.value and not phrase_of(split.feature)


def _is_faultless(split: _Split) -> bool:
    is_few = sum(side.total for side in split.sides) <= _FEW_CASES
    is_clean = all(side.total > 1 and not side.impurity for side in split.sides)
    return is_few and is_clean and split.gain > 0 and not phrase_of(split.feature)


def _splits(
    feature: Feature, column: Column, cases: Set[int], agrees: Agreement
) -> Iterator[_Split]:
    own, known = column[0], column.keys() & cases
    if is_number(own):
        numbers = sorted((column[at], agrees[at]) for at in known if is_number(column[at]))
        yield from _best_cut(feature, own, numbers)
    equal = {at for at in known if column[at] == own}
    if equal and len(equal) < len(known):
        sides = Tally.of(equal, agrees), Tally.of(known - equal, agrees)
        yield _Split(_gain(*sides), feature, "is", own, sides)


def _best_cut(feature: Feature, own: float, numbers: list[tuple[float, bool]]) -> Iterator[_Split]:
    same = sum(agrees for _, agrees in numbers)
    below, last, best = Tally(0, 0), 0.0, None
    for value, group in groupby(numbers, key=lambda item: item[0]):
        if below.total:
            above = Tally(same - below.same, len(numbers) - same - below.otherwise)
            if (gain := _gain(below, above)) > (best.gain if best else 0):
                is_close = last < own < value
                best = (
                    _Split(
                        gain,
                        feature,
                        "at most",
                        max(last, own) if is_close else last,
                        (below, above),
                        is_close,
                    )
                    if own - last <= value - own
                    else _Split(
                        gain, feature, "at least", min(value, own), (above, below), is_close
                    )
                )
        flags = [agrees for _, agrees in group]
        below, last = Tally(below.same + sum(flags), below.otherwise + flags.count(False)), value
    yield from [best] if best else []


def _gain(a: Tally, b: Tally) -> float:
    """The fall in Gini's impurity, times the number of cases."""
    both = Tally(a.same + b.same, a.otherwise + b.otherwise)
    return round(both.impurity - a.impurity - b.impurity, 9)


def _condition(split: _Split, column: Column, ties: list[Feature]) -> Condition:
    def holds(value: Json) -> bool:
        if split.relation == "is" or not is_number(value):
            return bool(value == split.value)
        return bool(value >= split.value if split.relation == "at least" else value <= split.value)

    inside = frozenset(at for at, value in column.items() if holds(value))
    outside = frozenset(column) - inside
    rivals = tuple(dict.fromkeys(ties))
    return Condition(
        split.feature, split.relation, split.value, inside, outside, split.is_close, rivals
    )
