"""Of the fields that separate the groups, tell the origins from what merely follows them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from agentrr.analysis.cohorts.candidates import ALPHA, Candidate
from agentrr.analysis.cohorts.features import source_of
from agentrr.analysis.cohorts.flatten import Feature, field_of
from agentrr.diff import weights
from agentrr.stats import hypergeometric, upper_tail

# What reaches an agent from outside. The rest is its own doing.
_GIVEN = ("input", "prompt", "tools", "params", "model_version", "tool_result", "tool_error")


class Role(NamedTuple):
    first_in: list[int]  # the bad runs in which nothing before it accounts for it
    follows: Feature | None  # None for an origin
    ties: list[Feature]


def roles(
    found: Mapping[Feature, Candidate], order_of: Callable[[int], Mapping[Feature, int]]
) -> dict[Feature, Role]:
    """An origin is unaccounted for in most of the runs that it marks.

    `order_of` places a run's payloads and steps in time. The fields of one payload arrive
    together, so among them the sharpest leads, and those that split equally well are tied.
    """
    marks: dict[int, list[Feature]] = defaultdict(list)
    for feature in sorted(
        found, key=lambda f: (-found[f].trial.sharpness, found[f].trial.rule.obscurity, len(f[2]))
    ):
        for run in found[feature].bad:
            marks[run].append(feature)
    chosen = {step for step, cause, _ in found if cause in ("control_flow", "tool_args")}

    @cache
    def is_tie(a: Feature, b: Feature) -> bool:
        return source_of(a) == source_of(b) and not _overlap(a, b) and _agree(found[a], found[b])

    @cache
    def accounts_for(a: Feature, b: Feature) -> bool:
        is_own_doing = b[1] not in _GIVEN or b[0] in chosen
        if is_own_doing and source_of(a) != source_of(b):
            return True
        return _overlap(a, b) or not (is_tie(a, b) or _adds(found[a], found[b], len(found)))

    firsts: dict[Feature, list[int]] = defaultdict(list)
    before: dict[Feature, Counter[Feature]] = defaultdict(Counter)
    for run, features in marks.items():
        order, leaders = order_of(run), list[Feature]()
        for feature in sorted(features, key=lambda f: order.get(source_of(f), len(order))):
            if leader := next((f for f in leaders if accounts_for(f, feature)), None):
                before[feature][leader] += 1
            else:
                leaders.append(feature)
                firsts[feature].append(run)
    origins = [
        f for f, c in found.items() if 2 * len(firsts[f]) >= max(1, len(c.bad) - len(c.good))
    ]
    return {
        feature: Role(firsts[feature], None, [f for f in origins if is_tie(feature, f)])
        if feature in origins
        else Role(firsts[feature], before[feature].most_common(1)[0][0], [])
        for feature in found
    }


def _overlap(a: Feature, b: Feature) -> bool:
    """Whether two are views of one field, or one holds the other."""
    x, y = field_of(a), field_of(b)
    return x[:2] == y[:2] and all(p == q for p, q in zip(x[2], y[2], strict=False))


def _agree(a: Candidate, b: Candidate) -> bool:
    return len({*a.bad, *a.good} ^ {*b.bad, *b.good}) <= weights.TIE * len(a.bad)


def _adds(earlier: Candidate, later: Candidate, tests: int) -> bool:
    """Whether the later field still separates the runs that the earlier one marks.

    So it is where it takes two things to go wrong, such as an old order and a shortened deadline.
    """
    bad, good = len(set(earlier.bad) & set(later.bad)), len(set(earlier.good) & set(later.good))
    shuffled = hypergeometric(len(earlier.bad) + len(earlier.good), bad + good, len(earlier.bad))
    return upper_tail(bad, {shuffled: 1}) * tests < ALPHA
