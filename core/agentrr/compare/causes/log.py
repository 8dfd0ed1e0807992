"""The differences found so far, each as an origin or as an effect of earlier ones."""

from collections import defaultdict

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.taint import TaintIndex
from agentrr.compare.differences import NO_ORIGINS, Cause, Difference, OriginSet, Reason
from agentrr.diff.fields import Change
from agentrr.diff.weights import Weight
from agentrr.diff.wording import changed_words
from agentrr.text.jsontext import dumps

_WORDING = (
    Reason.WORDING,
    Reason.WORDING_SAME_CALL,
    Reason.WORDING_SAME_CALLS,
    Reason.WORDING_IN_ARGUMENT,
)


class DifferenceLog:
    def __init__(self) -> None:
        self.differences: list[Difference] = []
        self.origins: list[Difference] = []  # an `OriginSet` holds indexes into this
        self.changed = TaintIndex()  # the words of any difference
        self.written = TaintIndex()  # those given to a step, which a later result may reflect
        self.quoted = NO_ORIGINS  # origins whose values turn up in what the model said later
        self.led_to_write = NO_ORIGINS
        self._by_weight = dict.fromkeys(Weight, NO_ORIGINS)
        self._by_pair: dict[StepPair | None, list[Difference]] = defaultdict(list)
        self._by_change: dict[str, OriginSet] = {}

    def at_least(self, weight: Weight) -> OriginSet:
        return self._by_weight[weight]

    def at(self, pair: StepPair | None) -> list[Difference]:
        return self._by_pair.get(pair, [])

    def among(self, origins: OriginSet) -> list[Difference]:
        return [origin for origin in self.origins if origin.origins & origins]

    def add(
        self, difference: Difference, cause: Cause, explained_by: OriginSet = NO_ORIGINS
    ) -> OriginSet:
        """Add it as an effect of `explained_by`, or if that is empty as an origin with `cause`."""
        difference.origins = explained_by or OriginSet.of(len(self.origins))
        if not explained_by:
            difference.cause = cause
            self.origins.append(difference)
            self._index_weight(difference)
        self.differences.append(difference)
        self._by_pair[difference.pair].append(difference)
        self.changed.add(changed_words(difference.changes), difference.origins)
        return difference.origins

    def add_aside(self, difference: Difference, cause: Cause) -> None:
        """Add an origin that explains nothing, since what it changed is masked from here on."""
        difference.cause, difference.origins = cause, OriginSet.of(len(self.origins))
        self.origins.append(difference)
        self.differences.append(difference)
        self._by_pair[difference.pair].append(difference)

    def add_once(self, difference: Difference, cause: Cause, explained_by: OriginSet) -> OriginSet:
        """As `add`, less the changes that were added before: every request repeats its prompt."""
        keyed = [(_change_key(change), change) for change in difference.changes]
        known = OriginSet.union(self._by_change.get(key, NO_ORIGINS) for key, _ in keyed)
        new = [(key, change) for key, change in keyed if key not in self._by_change]
        if not new:
            return known
        difference.changes = [change for _, change in new]
        origins = self.add(difference, cause, explained_by)
        self._by_change |= {key: origins for key, _ in new}
        return known | origins

    def promote(self, difference: Difference, cause: Cause) -> Difference:
        """Make an effect an origin: what reached it has turned out not to explain it."""
        if difference.cause is None:
            difference.origins = OriginSet.of(len(self.origins))
            difference.weight = Weight.MAJOR
            self.origins.append(difference)
            self._index_weight(difference)
        difference.cause = cause
        return difference

    def replace(self, old: Difference | None, new: Difference) -> None:
        """Put an effect in the place of another, or else after the others at its pair."""
        at_pair = self._by_pair[new.pair]
        if old is None:
            at = self.differences.index(at_pair[-1]) + 1 if at_pair else len(self.differences)
            self.differences.insert(at, new)
            at_pair.append(new)
        else:
            self.differences[self.differences.index(old)] = at_pair[at_pair.index(old)] = new

    def escalate(self, origins: OriginSet, to: Weight = Weight.MINOR) -> None:
        """Raise the latest origin's weight: reworded text can change what a tool or agent does."""
        if origins and not origins & self._by_weight[to]:
            latest = self.origins[origins.latest]
            latest.weight = to
            if latest.reason in _WORDING:
                latest.reason = Reason.WORDING_PASSED_ON
            self._index_weight(latest)

    def _index_weight(self, origin: Difference) -> None:
        for weight in Weight:
            if weight <= origin.weight:
                self._by_weight[weight] |= origin.origins


def _change_key(change: Change) -> str:
    """A message's place in the history shifts from request to request, so indexes are left out."""
    name = next((key for key in reversed(change.path) if isinstance(key, str)), None)
    return dumps((name, change.a, change.b))
