"""A report's table of two runs' steps side by side, with what differs in each row."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.runs import Comparison
from agentrr.diff.level import Level
from agentrr.model.run import Span
from agentrr_cli.render.finding import MOST_FIELDS, Fact, cause_and_reason, difference_fact
from agentrr_cli.render.terminal import Styled, abridge, plural
from agentrr_cli.report.document import Mark, PathRow, StepLink
from agentrr_cli.report.steps import MOST_STEPS, anchor

_MOST_EQUAL = 12
_DOWNSTREAM = "downstream of the change; no difference of its own"


class PathTable:
    def __init__(self, comparison: Comparison, full: bool) -> None:
        self._comparison, self._full = comparison, full
        is_strict = comparison.options.level in (Level.EXACT, Level.CONTENT)
        self._reached = set(comparison.reached if is_strict else ())
        self._no_difference = "no difference" if is_strict else "no difference at this level"
        self._by_row = {entry: found for entry, found in comparison.by_entry.items() if found}

    def marks(self) -> dict[Span, Mark]:
        rows = (row for row in self._comparison.pairs if row in self._by_row)
        return {step: self._mark(row) for row in rows for step in row.attempts_a + row.attempts_b}

    def rows(self, anchors: Collection[str]) -> Iterator[PathRow]:
        """`anchors` are those of the steps that the report shows."""
        entries = list(self._comparison.by_entry)
        differing = [entry for entry in entries if entry in self._by_row]
        shown = {*differing[:MOST_STEPS], *(e for e in differing if self._mark(e) == "cause")}
        for is_shown, group in groupby(entries, lambda entry: self._full or entry in shown):
            stretch = list(group)
            hidden = sum(entry in self._by_row for entry in stretch)
            if is_shown or (len(stretch) <= _MOST_EQUAL and not hidden):
                yield from (self._row(entry, anchors) for entry in stretch)
            else:
                cells = [StepLink(plural(len(stretch), "step"), None)]
                note = Fact("", [f"{hidden:,} of them differ; --full shows them"])
                yield PathRow(cells, cells, "same", [note if hidden else self._alike()])

    def _row(self, entry: StepPair | str, anchors: Collection[str]) -> PathRow:
        def cells(side: int, steps: Sequence[Span]) -> list[StepLink]:
            places = ((abridge(step.label, 120), anchor(side, step)) for step in steps)
            return [StepLink(label, place if place in anchors else None) for label, place in places]

        most_fields = None if self._full else MOST_FIELDS
        notes = [
            difference_fact(self._comparison, difference, cause_and_reason(difference), most_fields)
            for difference in self._by_row.get(entry, ())
        ]
        if isinstance(entry, str):
            links = [StepLink(entry, None)]
            return PathRow(links, links, self._mark(entry), notes)
        a, b = cells(0, entry.attempts_a), cells(1, entry.attempts_b)
        has_gap = any(step.gaps for step in entry.attempts_a + entry.attempts_b)
        if not notes and entry in self._reached:
            notes = [Fact("", [Styled(_DOWNSTREAM, "dim")])]
        return PathRow(a, b, self._mark(entry), notes or [self._alike(has_gap)])

    def _alike(self, has_gap: bool = True) -> Fact:
        doubt = ", as far as recorded" if has_gap and self._comparison.gaps else ""
        return Fact("", [Styled(self._no_difference + doubt, "dim")])

    def _mark(self, entry: StepPair | str) -> Mark:
        differences = self._by_row.get(entry, [])
        if self._comparison.decisive in differences:
            return "cause"
        if any(difference.cause for difference in differences):
            return "origin"
        return "effect" if differences else "same"
