"""The ways in which one field could separate bad runs from good, each with its test."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

from agentrr.analysis.cohorts.chance import Distribution, at_least, departing, drawn
from agentrr.model.run import Json
from agentrr.text.jsontext import text_of

Observed = list[tuple[int, Json]]  # a run's number, and its value
Task = tuple[Observed, Observed]  # good, bad

_MOST_VALUES = 12


@dataclass(frozen=True)
class Candidate:
    rule: str  # what marks a run
    bad: list[int]  # the marked bad runs
    good: int  # how many good runs are marked
    p: float
    example: tuple[Json, Json]  # a good run's value and a marked bad run's, from one task
    tries: int = 1

    @property
    def sharpness(self) -> float:
        """The bad runs that it marks, less for each good run that it marks too."""
        return len(self.bad) ** 2 / (len(self.bad) + self.good or 1)


def candidates(tasks: Sequence[Task]) -> Iterator[Candidate]:
    """`tasks` are those whose runs do not all agree; the others are no evidence either way."""
    if found := _departure(tasks):
        yield found
    in_bad = Counter(value for _, bad in tasks for _, value in bad)
    for value, count in in_bad.most_common(_MOST_VALUES):
        if count > 1:
            yield _test(tasks, f"is {text_of(value)}", partial(operator.eq, value))
    yield from _thresholds(tasks)


def _thresholds(tasks: Sequence[Task]) -> Iterator[Candidate]:
    """The best cut in each direction. Every cut that was passed over counts as a try."""
    good, bad = (
        Counter(v for task in tasks for _, v in task[at] if not isinstance(v, str)) for at in (0, 1)
    )
    cuts = sorted(good.keys() | bad.keys())
    if len(cuts) < 3 or not good or not bad:
        return
    all_good, all_bad = good.total(), bad.total()
    leads = list(accumulate(bad[cut] / all_bad - good[cut] / all_good for cut in cuts[:-1]))
    low, high = cuts[leads.index(max(leads))], cuts[leads.index(min(leads)) + 1]
    for rule, relation, cut in (("or less", operator.le, low), ("or more", operator.ge, high)):
        found = _test(tasks, f"is {cut} {rule}", partial(_compare, relation, cut))
        yield replace(found, tries=len(leads))


def _compare(relation: Callable[[Json, Json], bool], cut: Json, value: Json) -> bool:
    return not isinstance(value, str) and relation(value, cut)


def _test(tasks: Sequence[Task], rule: str, marks: Callable[[Json], bool]) -> Candidate:
    """Fisher's exact test, stratified by task."""
    terms: Counter[Distribution] = Counter()
    marked_bad, marked_good, example = [], 0, None
    for good, bad in tasks:
        own = [(run, value) for run, value in bad if marks(value)]
        unmarked = [value for _, value in good if not marks(value)]
        marked_bad += [run for run, _ in own]
        marked_good += len(good) - len(unmarked)
        if own or len(unmarked) < len(good):
            terms[drawn(len(good) + len(bad), len(own) + len(good) - len(unmarked), len(bad))] += 1
        if example is None and own and unmarked:
            example = Counter(unmarked).most_common(1)[0][0], own[0][1]
    p = at_least(len(marked_bad), terms)
    return Candidate(rule, marked_bad, marked_good, p, example or (None, None))


def _departure(tasks: Sequence[Task]) -> Candidate | None:
    """For a value that differs from task to task, such as an applicant's score."""
    terms: Counter[Distribution] = Counter()
    marked_bad, marked_good, example = [], 0, None
    for good, bad in tasks:
        usual = Counter(value for _, value in good)
        sizes = usual + Counter(value for _, value in bad)
        distribution = departing(tuple(sorted(sizes.values())), len(bad))
        if distribution is None:
            continue
        terms[distribution] += 1
        own = [(run, value) for run, value in bad if value not in usual]
        marked_bad += [run for run, _ in own]
        marked_good += sum(count == 1 for count in usual.values()) if len(good) > 1 else 0
        if example is None and own:
            example = usual.most_common(1)[0][0], own[0][1]
    if example is None:
        return None
    rule = "differs from every good run of its task"
    return Candidate(rule, marked_bad, marked_good, at_least(len(marked_bad), terms), example)
