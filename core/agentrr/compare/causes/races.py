"""Whether a changed value is due to steps that ran side by side and finished in another order."""

from collections import defaultdict
from collections.abc import Sequence

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.align.reorders import Reorder, is_write
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.differences import Difference, Weight
from agentrr.diff.fields import Change
from agentrr.diff.wording import changed_words
from agentrr.model.run import Span
from agentrr.text.structure import parse_payload
from agentrr.text.words import words_in

_RECENT = 64  # swaps that a change is checked against


class Races:
    def __init__(self, walk: AttributionState, swaps: Sequence[Reorder]) -> None:
        self._walk = walk
        self._starting: dict[StepPair, list[Reorder]] = defaultdict(list)
        self._begun: list[Reorder] = []
        self._entered: dict[Reorder, int] = {}
        for swap in swaps:
            self._starting[swap.first].append(swap)

    def visit(self, row: StepPair) -> None:
        """Another order is a difference in itself if the program chose it, or at `exact`."""
        walk = self._walk
        swaps = self._starting.get(row, [])
        self._begun += swaps
        shown = [swap for swap in swaps if swap.is_ordered or walk.differ.exact]
        if shown:
            swap = shown[0]
            callers = [side.caller(step) for side, step in walk.sides(row)]
            earlier = walk.gave[walk.row_of[callers[0]]] if callers[0] and walk.differ.exact else 0
            origins = self._enter(swap, earlier or walk.just_before())
            if swap.is_ordered:
                self._entered |= dict.fromkeys(shown, origins)
                walk.given[row] |= origins
                walk.gave[row] |= origins

    def explaining(self, row: StepPair, changes: Sequence[Change]) -> int:
        for swap in reversed(self._begun[-_RECENT:]):
            if self._explains(swap, row, changes):
                if swap not in self._entered:
                    self._entered[swap] = self._enter(swap, 0, is_race=True)
                return self._entered[swap]
        return 0

    def _enter(self, swap: Reorder, earlier: int, is_race: bool = False) -> int:
        in_b = [_described(swap.first.step), _described(swap.second.step)]
        ends = swap.first.step.end_ns, swap.second.step.end_ns
        if not swap.is_ordered and ends[0] and ends[1] and ends[0] > ends[1]:
            in_b.reverse()
        note = "ran side by side, in another order" if not swap.is_ordered else "in another order"
        weight = Weight.MAJOR if swap.is_ordered or is_race else Weight.WORDING
        change = Change(("order",), in_b[::-1], in_b, "reordered")
        difference = Difference(swap.first, swap.first.step.label, [change], note, weight, True)
        return self._walk.ledger.enter(difference, "order", earlier)

    def _explains(self, swap: Reorder, row: StepPair, changes: Sequence[Change]) -> bool:
        x, y = swap.first, swap.second
        same_state = x.step.kind == y.step.kind == "state" and x.step.title == y.step.title
        if same_state and row.step.kind == "state" and row.step.title == x.step.title:
            return True
        only_a, only_b = changed_words(changes)
        if row in (x, y):
            other = y if row is x else x
            if self._share_a_field(other, changes):
                return True
            # A read that saw the other's write in one run only.
            written = _words(other.step, "input") - _words(row.step, "input")
            return is_write(other.step) and any(own and own <= written for own in (only_a, only_b))
        if not only_a and not only_b:  # the same pieces, put together in another order
            pieces = words_in([change.b for change in changes])
            return all(_own_words(p.step, q.step) & pieces for p, q in ((x, y), (y, x)))
        # The last writer won: each run has the value of a different one.
        of_x, of_y = _own_words(x.step, y.step), _own_words(y.step, x.step)
        return bool(only_a and only_b) and any(
            only_a <= first and only_b <= second for first, second in ((of_x, of_y), (of_y, of_x))
        )

    def _share_a_field(self, other: StepPair, changes: Sequence[Change]) -> bool:
        """Whether the other step's result changed at the same place, as a balance or a counter."""
        if other.a is None or other.b is None or other.a.output is None:
            return False
        theirs = {change.path: change for change in self._walk.payloads(other.a, other.b, "output")}
        shared = [(change, theirs[change.path]) for change in changes if change.path in theirs]
        traded = any(mine.a == their.b or mine.b == their.a for mine, their in shared)
        return traded or (bool(shared) and is_write(other.step))


def _described(step: Span) -> str:
    return (
        step.label
        if step.kind == "llm"
        else f"{step.title}({(step.input or step.output or '')[:60]})"
    )


def _words(step: Span, *fields: str) -> set[str]:
    texts = (getattr(step, name) for name in fields)
    return words_in([parse_payload(text) for text in texts if text])


def _own_words(step: Span, other: Span) -> set[str]:
    said = [words_in([part.content for part in span.reply or ()]) for span in (step, other)]
    return (_words(step, "input", "output") | said[0]) - _words(other, "input", "output") - said[1]
