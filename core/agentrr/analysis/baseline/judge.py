"""Weigh what is unusual in case 0, and its own data, as the cause of its decision.

An oddity is strong evidence if, of like runs, 90% with it decided so and 90% without it did not,
and p < 0.01; or if a far amount follows a far value. It is moderate at p < 0.05, if another change
fits as well, or if the odd field is the one that decisions turn on. It is weak if few other runs
have it, or this run lies between the two sides of a limit.

The case's own data is strong evidence if 90% on this side of the field decided so, most on the
other did not, and p < 0.01. A word of the user's is weak, and counts only if no run is an
exception. The test is Fisher's or chi-square, multiplied by the number of things tried.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

from agentrr.analysis.baseline.aspects import Aspect
from agentrr.analysis.baseline.cases import LATER, Table, phrase_of
from agentrr.analysis.baseline.oddities import Kind, Oddity
from agentrr.analysis.baseline.rules import (
    STRONG_LEVEL,
    Condition,
    Tally,
    chance,
    conditions,
    tries_in,
    within,
)
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.compare.causes.explain import Strength
from agentrr.diff import weights
from agentrr.stats import LEVEL

_MOST_WEIGHED = 16
_FEWEST_ALIKE = 3


@dataclass(frozen=True)
class Judgement:
    aspect: Aspect
    strength: Strength
    feature: Feature | None  # the cause; None if no field explains the decision
    alike: frozenset[int]  # the cases that are like case 0 and have the cause too, itself included
    contrast: frozenset[int]  # those that are like it but for the cause
    rule: Sequence[Condition] = ()  # what makes them like it
    oddity: Oddity | None = None  # None if the cause is the case's own data
    p_value: float = 1.0  # corrected for the number of fields or oddities tried
    rivals: Sequence[Feature] = ()  # others that the same cases have, and so fit as well
    cleared: Sequence[Oddity] = ()  # changes that made no difference to this case

    @property
    def counterparts(self) -> frozenset[int]:
        """The cases most like case 0 that decided otherwise."""
        agrees = self.aspect.agrees
        differing = frozenset(at for at in agrees if not agrees[at])
        return differing & self.contrast or differing & self.alike or differing

    @property
    def tallies(self) -> tuple[Tally, Tally]:
        """How the others in `alike`, and those in `contrast`, decided."""
        agrees = self.aspect.agrees
        return Tally.of(self.alike - {0}, agrees), Tally.of(self.contrast, agrees)


def judge(
    table: Table, aspects: Sequence[Aspect], oddities: Sequence[Oddity], subjects: Sequence[object]
) -> Judgement:
    """An oddity that the decision depends on; else the case's data; else a rare value; or none."""
    changes = [oddity for oddity in oddities if oddity.kind is not Kind.RARE]
    first, *details = (_Judge(table, aspect, subjects) for aspect in aspects)
    if blamed := first.best_oddity(changes):
        return blamed
    # A detail that differs by chance must not displace a sound account of the decision's kind.
    in_details = [found for detail in details if (found := detail.best_oddity(changes))]
    for found in in_details:
        if found.strength is Strength.STRONG:
            return found
    own = first.own_data({oddity.feature for oddity in changes if oddity.is_period})
    if own.feature is None:
        rare = [oddity for oddity in oddities if oddity.kind is Kind.RARE]
        return first.best_oddity(rare) or next(iter(in_details), own)
    cleared = {o.feature[:2]: o for o in reversed(changes) if first.is_cleared(o, own)}
    return replace(own, cleared=list(cleared.values())[::-1])


class _Judge:
    """Judges one aspect of the decision."""

    def __init__(self, table: Table, aspect: Aspect, subjects: Sequence[object]) -> None:
        if aspect.is_asked_for:  # what was looked up for it follows from it, and is not its cause
            table = {feature: column for feature, column in table.items() if feature[1] == "input"}
        self._table, self._aspect, self._subjects = table, aspect, subjects
        # "Yes, please" answers an offer, so it may follow from the decision that it goes with.
        self._given = {f: c for f, c in table.items() if not phrase_of(f) or f[2][2:] != (LATER,)}
        self._agrees, self._known = aspect.agrees, frozenset(aspect.agrees)

    def best_oddity(self, oddities: Sequence[Oddity]) -> Judgement | None:
        """Oddities that the same cases have are weighed as one."""
        by_cases: dict[object, list[Oddity]] = {}
        for oddity in oddities:
            having, lacking = oddity.having & self._known, oddity.lacking & self._known
            if oddity.feature in self._table and self._tally(lacking).otherwise:
                by_cases.setdefault((having, lacking), []).append(oddity)
        groups = list(by_cases.values())[:_MOST_WEIGHED]
        weighed = [(found, g) for g in groups if (found := self._weigh(g, len(groups)))]
        if not weighed:
            return None
        best, (blamed, *_) = min(weighed, key=lambda item: item[0].p_value)
        tied = (o for found, group in weighed if found.p_value == best.p_value for o in group)
        rivals = list({o.feature[:2]: o.feature for o in tied if _is_rival(o, blamed)}.values())
        is_shared = rivals and best.strength is Strength.STRONG
        return replace(
            best, rivals=rivals, strength=Strength.MODERATE if is_shared else best.strength
        )

    def own_data(self, changed: Set[Feature]) -> Judgement:
        """The condition without which most cases like this one would have decided otherwise."""
        found = self._own_data(self._given, changed)
        is_exception = self._tally(found.alike).share_same <= 1 - weights.NEARLY_ALL
        if found.feature or is_exception or len(self._given) == len(self._table):
            return found
        return self._own_data(self._table, changed)

    def _own_data(self, table: Table, changed: Set[Feature]) -> Judgement:
        rule = _merged(conditions(table, self._known, self._agrees))
        alike = within(self._known, rule)
        inside = self._tally(alike)
        contrasts = {
            condition: within(self._known, [c for c in rule if c is not condition])
            & condition.outside
            for condition in rule
            if condition.feature not in changed
        }
        outside = {condition: self._tally(cases) for condition, cases in contrasts.items()}
        telling = [c for c in outside if outside[c].share_same < inside.share_same]
        # Among many tasks some word always goes with a decision, so it must leave no exception.
        is_clean = {c: not inside.otherwise and not outside[c].same for c in telling}
        telling = [c for c in telling if is_clean[c] or not phrase_of(c.feature)]
        if not telling or inside.share_same < weights.MOST:
            return Judgement(self._aspect, Strength.NONE, None, alike, frozenset(), rule)
        # Where data decided it, the user's words only say what was asked for.
        cause = max(telling, key=lambda c: (not phrase_of(c.feature), outside[c].otherwise))
        contrast = contrasts[cause]
        p_value = self._chance(alike, contrast) * tries_in(self._table)
        strength = Strength.WEAK
        if (
            p_value < LEVEL
            and inside.share_same >= weights.NEARLY_ALL
            and not phrase_of(cause.feature)
        ):
            is_sure = p_value < STRONG_LEVEL and 1 - outside[cause].share_same >= weights.MOST
            strength = Strength.STRONG if is_sure and not cause.ties else Strength.MODERATE
        return Judgement(
            self._aspect, strength, cause.feature, alike, contrast, rule, None, p_value, cause.ties
        )

    def is_cleared(self, oddity: Oddity, own: Judgement) -> bool:
        """Whether cases like this one decided the same without it."""
        without = self._tally(own.alike & oddity.lacking)
        is_same = without.total >= _FEWEST_ALIKE and without.share_same >= weights.NEARLY_ALL
        return oddity.is_news and is_same

    def _weigh(self, group: Sequence[Oddity], tries: int) -> Judgement | None:
        """None, unless cases that lack the oddity, and are otherwise alike, decided otherwise."""
        oddity, odd_fields = group[0], {member.feature for member in group}
        having, lacking = oddity.having & self._known, oddity.lacking & self._known
        rest = {field: column for field, column in self._given.items() if field not in odd_fields}
        usual_rule = conditions(rest, lacking, self._agrees)
        rule = usual_rule + conditions(rest, within(having, usual_rule), self._agrees)
        alike, contrast = within(having, rule), within(lacking, rule)
        strength = self._strength(oddity, alike, contrast, tries)
        if strength is Strength.NONE:
            return None
        if oddity.kind is Kind.RARE or any(condition.is_close for condition in usual_rule):
            strength = Strength.WEAK
        p_value = self._chance(alike, contrast) * tries
        return Judgement(
            self._aspect, strength, oddity.feature, alike, contrast, _merged(rule), oddity, p_value
        )

    def _strength(
        self, oddity: Oddity, alike: frozenset[int], contrast: frozenset[int], tries: int
    ) -> Strength:
        with_it, without = self._tally(alike), self._tally(contrast)
        if not without.otherwise or with_it.share_same <= without.share_same:
            return Strength.NONE
        is_clear = min(with_it.share_same, 1 - without.share_same) >= weights.NEARLY_ALL
        if is_clear and oddity.kind is Kind.FAR_VALUE and self._aspect.respect == "far_amount":
            return Strength.STRONG  # even if this run alone has it: both numbers are far off
        # This run was picked for being odd, so only the others can bear an oddity out.
        p_value = self._chance(alike - {0}, contrast) * tries
        level = LEVEL if with_it.share_same >= weights.MOST else STRONG_LEVEL
        if p_value < level and 1 - without.share_same >= weights.MOST:
            return Strength.STRONG if is_clear and p_value < STRONG_LEVEL else Strength.MODERATE
        # The lost result may have led either way, so many runs that got theirs decide the same.
        if oddity.kind is Kind.FAILURE and p_value < LEVEL and not with_it.otherwise:
            return Strength.MODERATE
        if oddity.kind in (Kind.FAR_VALUE, Kind.OTHER_TYPE) and self._turns_on(oddity, contrast):
            return Strength.MODERATE
        return Strength.WEAK if is_clear and without.total >= _FEWEST_ALIKE else Strength.NONE

    def _turns_on(self, oddity: Oddity, usual: frozenset[int]) -> bool:
        """Whether the odd field is what separates the decisions of cases where it is as usual."""
        column = self._table[oddity.feature]
        as_usual = {oddity.feature: column | {0: column[min(usual)]}}
        return bool(conditions(as_usual, usual, self._agrees))

    def _tally(self, cases: Set[int]) -> Tally:
        return Tally.of(cases, self._agrees)

    def _chance(self, a: Set[int], b: Set[int]) -> float:
        """Runs of one customer's case that decided alike count once."""
        sides = ({(self._subjects[at], self._agrees[at]): at for at in side} for side in (a, b))
        return chance(*(self._tally(set(side.values())) for side in sides))


def _is_rival(oddity: Oddity, blamed: Oddity) -> bool:
    """A far value that later steps repeat is one oddity."""
    is_repeat = oddity.kind is blamed.kind is Kind.FAR_VALUE
    return oddity.feature[:2] != blamed.feature[:2] and not is_repeat


def _merged(rule: Sequence[Condition]) -> list[Condition]:
    """Of two bounds on one side of a field, the tighter."""
    tightest = sorted(rule, key=lambda condition: -len(condition.inside))
    kept = {(condition.feature, condition.relation): condition for condition in tightest}
    return [c for c in rule if kept[c.feature, c.relation] is c]
