"""The table of two runs side by side. Long stretches that do not differ take one row."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.runs import Comparison
from agentrr.decision.failures import failed
from agentrr.model import Span
from agentrr_cli.render.finding import MOST_FIELDS, Fact
from agentrr_cli.render.marks import Mark, RowMarks
from agentrr_cli.render.summary import summary_of
from agentrr_cli.render.terminal import abridge, plural
from agentrr_cli.report.document import PathRow, StepLink, anchor
from agentrr_cli.report.steps import MOST_STEPS

_MOST_EQUAL, _LONG_TABLE = 12, 20  # rows
_MOST_RIVALS = 3
_DONE = 80  # columns


class PathTable:
    def __init__(self, comparison: Comparison, full: bool) -> None:
        self._comparison, self._full, self._marks = comparison, full, RowMarks(comparison)
        self._differing = dict.fromkeys(row for row, found in comparison.by_entry.items() if found)
        rivals = [o for o in comparison.rivals if o.is_suspect and not o.is_ordinary]
        leads = [comparison.decisive or comparison.first, *rivals[:_MOST_RIVALS]]
        self._leads = {lead.pair or lead.step for lead in leads if lead is not None}
        self._written = {step for write in comparison.writes for step in (write.a, write.b)}

    def _matters(self, entry: StepPair | str) -> bool:
        if self._full or entry in self._leads or len(self._comparison.pairs) <= _LONG_TABLE:
            return True
        steps = [] if isinstance(entry, str) else entry.attempts_a + entry.attempts_b
        return entry in self._differing and any(s in self._written or failed(s) for s in steps)

    def marks(self) -> dict[Span, Mark]:
        pairs = (pair for pair in self._comparison.pairs if pair in self._differing)
        return {step: self._marks.mark(p) for p in pairs for step in p.attempts_a + p.attempts_b}

    def rows(self, anchors: Collection[str]) -> Iterator[PathRow]:
        """`anchors` are those of the steps that the report shows."""
        differing = list(self._differing)
        shown = {*differing[:MOST_STEPS], *(e for e in differing if self._marks.mark(e) == "cause")}
        entries = self._comparison.by_entry
        for is_shown, group in groupby(entries, lambda entry: self._full or entry in shown):
            stretch = list(group)
            hidden = sum(entry in self._differing for entry in stretch)
            if is_shown or (len(stretch) <= _MOST_EQUAL and not hidden):
                yield from (self._row(entry, anchors) for entry in stretch)
            else:
                cells = [StepLink(plural(len(stretch), "step"), None)]
                note = Fact("", [f"{hidden:,} of them differ; --full shows them"])
                yield PathRow(cells, cells, "same", [note if hidden else self._marks.alike()], True)

    def _row(self, entry: StepPair | str, anchors: Collection[str]) -> PathRow:
        if isinstance(entry, str):
            a = b = [StepLink(entry, None)]
        else:
            a, b = _links(0, entry.attempts_a, anchors), _links(1, entry.attempts_b, anchors)
        notes = self._marks.notes(entry, None if self._full else MOST_FIELDS)
        return PathRow(a, b, self._marks.mark(entry), notes, self._matters(entry))


def _links(side: int, steps: Sequence[Span], anchors: Collection[str]) -> list[StepLink]:
    places = (anchor(side, step) for step in steps)
    return [
        StepLink(abridge(s.label, 120), at if at in anchors else None, summary_of(s).line(_DONE))
        for s, at in zip(steps, places, strict=True)
    ]
