"""Steps in another order, and whether a changed value is due to that."""

from collections import defaultdict
from collections.abc import Sequence

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.align.reorders import Reorder
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.differences import NO_ORIGINS, Difference, OriginSet, Reason
from agentrr.diff.fields import Change
from agentrr.diff.weights import Weight
from agentrr.diff.wording import changed_words
from agentrr.model import Span
from agentrr.text.structure import parse_payload
from agentrr.text.words import words_in

_RECENT = 64  # reorders that a change is checked against


class Races:
    """Steps that ran side by side may end in any order. That is logged once a value shows it."""

    def __init__(self, state: AttributionState, reorders: Sequence[Reorder]) -> None:
        self._state = state
        self._starting_at: dict[StepPair, list[Reorder]] = defaultdict(list)
        self._begun: list[Reorder] = []
        self._logged: dict[Reorder, OriginSet] = {}
        for reorder in reorders:
            self._starting_at[reorder.first].append(reorder)

    def visit(self, pair: StepPair) -> None:
        """Another order is a difference in itself if the program chose it, or at `exact`."""
        state, is_exact = self._state, self._state.differ.exact
        reorders = self._starting_at.get(pair, [])
        self._begun += reorders
        if shown := [reorder for reorder in reorders if reorder.is_sequential or is_exact]:
            run, step = state.sides(pair)[0]
            explained_by = state.behind_output(run.caller(step)) if is_exact else NO_ORIGINS
            weight = Weight.MAJOR if shown[0].is_sequential else Weight.WORDING
            origins = self._log(shown[0], weight, explained_by or state.behind_previous_step())
            if shown[0].is_sequential:
                self._logged |= dict.fromkeys(shown, origins)
                state.input_origins[pair] |= origins
                state.output_origins[pair] |= origins

    def explaining(self, pair: StepPair, changes: Sequence[Change]) -> OriginSet:
        for reorder in reversed(self._begun[-_RECENT:]):
            if self._explains(reorder, pair, changes):
                if reorder not in self._logged:
                    self._logged[reorder] = self._log(reorder, Weight.MAJOR, NO_ORIGINS)
                return self._logged[reorder]
        return NO_ORIGINS

    def _log(self, reorder: Reorder, weight: Weight, explained_by: OriginSet) -> OriginSet:
        x, y = reorder.first.step, reorder.second.step
        in_b = [_described(x), _described(y)]
        if not reorder.is_sequential and x.end_ns and y.end_ns and x.end_ns > y.end_ns:
            in_b.reverse()
        reason = Reason.ORDER if reorder.is_sequential else Reason.RACE
        changes = [Change(("order",), in_b[::-1], in_b, "reordered")]
        difference = Difference(reorder.first, x.label, changes, reason, weight, is_action=True)
        return self._state.log.add(difference, "order", explained_by)

    def _explains(self, reorder: Reorder, pair: StepPair, changes: Sequence[Change]) -> bool:
        x, y, step = reorder.first.step, reorder.second.step, pair.step
        if x.kind == y.kind == step.kind == "state" and x.title == y.title == step.title:
            return True
        only_a, only_b = changed_words(changes)
        if pair in (reorder.first, reorder.second):
            other = reorder.second if pair is reorder.first else reorder.first
            if self._share_a_field(other, changes):
                return True
            # A read that saw the other's write in one run only.
            written = _words(other.step.input) - _words(step.input)
            return self._state.effects.is_write(other.step) and any(
                w and w <= written for w in (only_a, only_b)
            )
        of_x, of_y = _all_words(x) - _all_words(y), _all_words(y) - _all_words(x)
        if not only_a and not only_b:  # the same pieces, put together in another order
            pieces = words_in([change.b for change in changes])
            return bool(of_x & pieces and of_y & pieces)
        # The last writer won: each run has the value of a different one.
        return bool(only_a and only_b) and any(
            only_a <= first and only_b <= second for first, second in ((of_x, of_y), (of_y, of_x))
        )

    def _share_a_field(self, other: StepPair, changes: Sequence[Change]) -> bool:
        """Whether the other step's result changed at the same place, as a balance or a counter."""
        if other.a is None or other.b is None or other.a.output is None:
            return False
        theirs = {c.path: c for c in self._state.payload_changes(other.a, other.b, "output")}
        shared = [(change, theirs[change.path]) for change in changes if change.path in theirs]
        traded = any(mine.a == their.b or mine.b == their.a for mine, their in shared)
        return traded or (bool(shared) and self._state.effects.is_write(other.step))


def _described(step: Span) -> str:
    payload = (step.input or step.output or "")[:60]
    return step.label if step.kind == "llm" else f"{step.title}({payload})"


def _words(*payloads: str | None) -> set[str]:
    return words_in([parse_payload(text) for text in payloads if text])


def _all_words(step: Span) -> set[str]:
    return _words(step.input, step.output) | words_in([part.content for part in step.reply or ()])
