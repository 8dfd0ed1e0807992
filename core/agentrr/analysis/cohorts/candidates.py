"""The rules by which one field could separate bad runs from good, each with its p-value."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import accumulate, pairwise

from agentrr.analysis.cohorts.phrases import Phrase, best_phrases
from agentrr.model import Json
from agentrr.stats import Distribution, hypergeometric, upper_tail
from agentrr.text.jsontext import text_of

Observations = list[tuple[int, Json]]  # a run's number, which is its place in time, and its value
TaskValues = tuple[Observations, Observations]  # good, bad

ALPHA = 0.01
_MOST_VALUES = 12


@dataclass(frozen=True)
class Candidate:
    rule: str  # what marks a run
    bad: list[int]  # the marked bad runs
    good: list[int]
    p: float
    example: tuple[Json, Json]  # a good run's value and a marked bad run's, from one task
    tries: int = 1  # how many rules were tried to find this one
    marks: Callable[[Json], bool] | None = None  # None if the rule names no value
    phrase: str | None = None

    @property
    def obscurity(self) -> int:
        """Of rules that fit equally well, a short value reads best, and then a phrase."""
        if self.marks is None:
            return 3
        return 1 if self.phrase else 2 * ("… (" in self.rule or "#" in self.rule)

    @property
    def sharpness(self) -> float:
        """Recall times precision, but for a constant: which of a field's rules fits best."""
        return len(self.bad) ** 2 / (len(self.bad) + len(self.good) or 1)


def candidates(tasks: Sequence[TaskValues], may_be_serial: bool) -> Iterator[Candidate]:
    """`tasks` are those whose runs do not all agree; the others are no evidence either way."""
    if found := _departure(tasks):
        yield found
    in_bad = Counter(value for _, bad in tasks for _, value in bad)
    for value, count in in_bad.most_common(_MOST_VALUES):
        if count > 1:
            yield try_rule(tasks, f"is {text_of(value)}", partial(operator.eq, value))
    if not (may_be_serial and _is_serial(tasks)):
        yield from _thresholds(tasks)


def phrase_candidates(tasks: Sequence[TaskValues]) -> Iterator[Candidate]:
    """Each pays for the phrases that it was chosen from, so that other fields need not."""
    good, bad = ([text for task in tasks for _, text in task[at]] for at in (0, 1))
    for phrase in best_phrases(good, bad):
        rule = f'{"has" if phrase.is_in_bad else "lacks"} "{phrase.words}"'
        found = try_rule(tasks, rule, partial(_has_phrase, phrase))
        yield replace(found, p=found.p * phrase.tries, phrase=phrase.words)


def _has_phrase(phrase: Phrase, text: Json) -> bool:
    return phrase.is_in(text) == phrase.is_in_bad


def _is_serial(tasks: Sequence[TaskValues]) -> bool:
    """Whether whole numbers rise from run to run, as tickets do. They then only tell the time."""
    values = [value for _, value in sorted(seen for good, bad in tasks for seen in good + bad)]
    numbers = [value for value in values if isinstance(value, int)]
    return sum(a < b for a, b in pairwise(numbers)) >= 0.75 * len(values)


def _thresholds(tasks: Sequence[TaskValues]) -> Iterator[Candidate]:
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
        found = try_rule(tasks, f"is {cut} {rule}", partial(_compare, relation, cut))
        yield replace(found, tries=len(leads))


def _compare(relation: Callable[[Json, Json], bool], cut: Json, value: Json) -> bool:
    return not isinstance(value, str) and relation(value, cut)


def try_rule(tasks: Sequence[TaskValues], rule: str, marks: Callable[[Json], bool]) -> Candidate:
    """Fisher's exact test, stratified by task."""
    terms: Counter[Distribution] = Counter()
    marked_bad, marked_good, example = [], [], None
    for good, bad in tasks:
        marked = [(run, value) for run, value in bad if marks(value)]
        unmarked = [value for _, value in good if not marks(value)]
        marked_bad += [run for run, _ in marked]
        marked_good += [run for run, value in good if marks(value)]
        if marked or len(unmarked) < len(good):
            all_marked = len(marked) + len(good) - len(unmarked)
            terms[hypergeometric(len(good) + len(bad), all_marked, len(bad))] += 1
        if example is None and marked and unmarked:
            example = Counter(unmarked).most_common(1)[0][0], marked[0][1]
    p = upper_tail(len(marked_bad), terms)
    return Candidate(rule, marked_bad, marked_good, p, example or (None, None), marks=marks)


def _departure(tasks: Sequence[TaskValues]) -> Candidate | None:
    """For a value that differs from task to task, such as an applicant's score."""
    terms: Counter[Distribution] = Counter()
    marked_bad, marked_good, example = [], [], None
    for good, bad in tasks:
        in_good = Counter(value for _, value in good)
        sizes = in_good + Counter(value for _, value in bad)
        distribution = departing(tuple(sorted(sizes.values())), len(bad))
        if distribution is None:
            continue
        terms[distribution] += 1
        marked = [(run, value) for run, value in bad if value not in in_good]
        marked_bad += [run for run, _ in marked]
        marked_good += [run for run, value in good if in_good[value] == 1 < len(good)]
        if example is None and marked:
            example = in_good.most_common(1)[0][0], marked[0][1]
    if example is None:
        return None
    rule = "differs from every good run of its task"
    p = upper_tail(len(marked_bad), terms)
    return Candidate(rule, marked_bad, marked_good, p, example)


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
