"""Steps that both runs have, but in another order."""

from collections.abc import Sequence

import msgspec

from agentrr.compare.align.indexed_run import IndexedRun, overlap
from agentrr.compare.align.pairs import StepPair
from agentrr.model import Span

_NEIGHBOURS = 48  # a step that moved further is still found, beside its nearest neighbours


class Reorder(msgspec.Struct, frozen=True):
    first: StepPair  # in run b
    second: StepPair
    is_sequential: bool  # they did not run side by side, so the order is the program's choice


def find_reorders(pairs: Sequence[StepPair], a: IndexedRun, b: IndexedRun) -> list[Reorder]:
    pairs = [pair for pair in pairs if pair.is_in_both]
    starts = [pair.attempts_a[0].pos for pair in pairs]
    ends = [(pair.attempts_a[0].end_ns, pair.attempts_b[0].end_ns) for pair in pairs]
    reorders = []
    latest_start = -1
    latest_ends = [0, 0]
    for at, pair in enumerate(pairs):
        end_a, end_b = ends[at]
        is_late = end_a and end_b and (end_a < latest_ends[0] or end_b < latest_ends[1])
        if starts[at] < latest_start or is_late:
            for before in range(max(0, at - _NEIGHBOURS), at):
                moved = starts[before] > starts[at]
                if moved or _ends_swapped(ends[before], ends[at]):
                    ordered = moved and _is_sequential(pairs[before], pair, a, b)
                    reorders.append(Reorder(pairs[before], pair, ordered))
        latest_start = max(latest_start, starts[at])
        latest_ends = [max(latest_ends[0], end_a or 0), max(latest_ends[1], end_b or 0)]
    return reorders


def _ends_swapped(x: tuple[int | None, int | None], y: tuple[int | None, int | None]) -> bool:
    (x_a, x_b), (y_a, y_b) = x, y
    return bool(x_a and x_b and y_a and y_b and (x_a - y_a) * (x_b - y_b) < 0)


def _is_sequential(first: StepPair, second: StepPair, a: IndexedRun, b: IndexedRun) -> bool:
    sides = (
        (a, first.attempts_a[0], second.attempts_a[0]),
        (b, first.attempts_b[0], second.attempts_b[0]),
    )
    both_write = a.effects.is_write(first.step) and a.effects.is_write(second.step)
    for run, x, y in sides:
        if x.caller is not None and x.caller == y.caller:
            # One reply's calls are unordered, unless the clock shows writes made one by one.
            if not both_write or x.start_ns is None or x.start_ns == y.start_ns or overlap(x, y):
                return False
        elif x.caller is not None or y.caller is not None or run.concurrent(x, y):
            return False  # where a model chose the order, its replies differ
        elif x.start_ns == y.start_ns and not both_write and _may_be_together(run, x, y):
            return False
    return True


def _may_be_together(run: IndexedRun, x: Span, y: Span) -> bool:
    """For steps that no clock tells apart: a tie, or two look-ups in a log without times."""
    return x.start_ns is not None or (run.effects.reads(x.title) and run.effects.reads(y.title))
