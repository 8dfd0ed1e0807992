"""The ways in which one field could separate bad runs from good, each with its test."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from agentrr.compare.cohorts.chance import Distribution, at_least, departing, drawn
from agentrr.jsontext import Json, text_of

Observed = list[tuple[int, Json]]  # a run's number, and its value
Task = tuple[Observed, Observed]  # good, bad

_MOST_VALUES = 12
_CUTS = 16


@dataclass(frozen=True)
class Candidate:
    rule: str  # what marks a run
    bad: list[int]  # the marked bad runs
    good: int  # how many good runs are marked
    p: float
    example: tuple[Json, Json]  # a good run's value and a marked bad run's, from one task


def candidates(tasks: Sequence[Task]) -> Iterator[Candidate]:
    """`tasks` are those whose runs do not all agree; the others are no evidence either way."""
    if found := _departure(tasks):
        yield found
    in_bad = Counter(value for _, bad in tasks for _, value in bad)
    for value, count in in_bad.most_common(_MOST_VALUES):
        if count > 1:
            yield _test(tasks, f"is {text_of(value)}", partial(operator.eq, value))
    numbers = sorted(v for task in tasks for own in task for _, v in own if not isinstance(v, str))
    if len(set(numbers)) > 2:
        for cut in sorted({numbers[len(numbers) * k // _CUTS] for k in range(1, _CUTS)}):
            yield _test(tasks, f"is below {cut}", partial(_compare, operator.lt, cut))
            yield _test(tasks, f"is {cut} or more", partial(_compare, operator.ge, cut))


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
