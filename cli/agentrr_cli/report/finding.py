"""A comparison for a report, in the words that `diff` and `bisect-divergence` use."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import Difference
from agentrr.compare.runs import Comparison
from agentrr.diff.options import Level
from agentrr.model.run import Span
from agentrr_cli.render import wording
from agentrr_cli.render.changes import change_pieces, path_of
from agentrr_cli.render.reasons import reason_text
from agentrr_cli.render.terminal import Styled, abridge, plural
from agentrr_cli.report.document import Cell, Fact, Line, Mark, PathRow
from agentrr_cli.report.steps import MOST_STEPS, anchor, facts

_MOST_FIELDS, _MOST_RIVALS, _MOST_EQUAL = 6, 5, 12


class Finding:
    def __init__(self, comparison: Comparison, full: bool) -> None:
        self._comparison, self._full = comparison, full
        is_strict = comparison.options.level in (Level.EXACT, Level.CONTENT)
        self._reached = set(comparison.reached if is_strict else ())
        self._no_difference = "no difference" + " at this level" * (not is_strict)
        self._by_row = {entry: own for entry, own in comparison.by_entry.items() if own}

    def verdict(self, file_note: str | None) -> list[Fact]:
        comparison = self._comparison
        first, decisive, rejoined = comparison.first, comparison.decisive, comparison.rejoined
        found = []
        if decisive is not None:
            found.append(self._fact("Likely cause", decisive))
        if first is not None:
            same = Fact("First difference", ["the same step"])
            found.append(same if first is decisive else self._fact("First difference", first))
        reached = wording.some([row.step.label for row in comparison.reached], 8)
        found += facts(
            reached=reached and reached + " → the decision" * bool(comparison.decision.changed),
            decision=wording.decision_line(comparison),
            together_again=None if rejoined is None else f"from {rejoined.step.label} to the end",
        )
        rivals = comparison.rivals
        label = "Other suspect" if decisive else "Other origin"
        above = Fact(label, ["the first difference, above"])
        found += [above if o is first else self._fact(label, o) for o in rivals[:_MOST_RIVALS]]
        if len(rivals) > _MOST_RIVALS:
            found.append(Fact(label, [f"{len(rivals) - _MOST_RIVALS:,} more; see the paths"]))
        return found + facts(
            same_in_both=", ".join(comparison.same) if comparison.differs else None,
            environment=wording.environment_line(comparison),
            masked_as_noise=wording.masked_line(comparison),
            level=comparison.options.level.value,
            settings=file_note,
        )

    def marks(self) -> dict[Span, Mark]:
        rows = (row for row in self._comparison.rows if row in self._by_row)
        return {step: self._mark(row) for row in rows for step in row.attempts_a + row.attempts_b}

    def paths(self, anchors: Collection[str]) -> Iterator[PathRow]:
        """`anchors` are those of the steps that the report shows."""
        entries = list(self._comparison.by_entry)
        differing = [entry for entry in entries if entry in self._by_row]
        shown = {*differing[:MOST_STEPS], *(e for e in differing if self._mark(e) == "cause")}
        for is_shown, group in groupby(entries, lambda entry: self._full or entry in shown):
            run = list(group)
            hidden = sum(entry in self._by_row for entry in run)
            if is_shown or (len(run) <= _MOST_EQUAL and not hidden):
                yield from (self._row(entry, anchors) for entry in run)
            else:
                cells = [Cell(plural(len(run), "step"), None)]
                note = Fact("", [f"{hidden:,} of them differ; --full shows them"])
                yield PathRow(cells, cells, "same", [note if hidden else self._alike()])

    def _row(self, entry: StepPair | str, anchors: Collection[str]) -> PathRow:
        def cells(side: int, steps: Sequence[Span]) -> list[Cell]:
            places = ((abridge(step.label, 120), anchor(side, step)) for step in steps)
            return [Cell(label, place if place in anchors else None) for label, place in places]

        notes = [self._fact("", d, named=False) for d in self._by_row.get(entry, ())]
        if isinstance(entry, str):
            return PathRow([Cell(entry, None)], [Cell(entry, None)], self._mark(entry), notes)
        a, b = cells(0, entry.attempts_a), cells(1, entry.attempts_b)
        has_gap = any(step.gaps for step in entry.attempts_a + entry.attempts_b)
        if not notes and entry in self._reached:
            notes = [
                Fact("", [Styled("downstream of the change; no difference of its own", "dim")])
            ]
        return PathRow(a, b, self._mark(entry), notes or [self._alike(has_gap)])

    def _alike(self, has_gap: bool = True) -> Fact:
        is_unsure = has_gap and bool(self._comparison.gaps)
        return Fact("", [Styled(self._no_difference + ", as far as recorded" * is_unsure, "dim")])

    def _mark(self, entry: StepPair | str) -> Mark:
        differences = self._by_row.get(entry, [])
        if self._comparison.decisive in differences:
            return "cause"
        if any(difference.cause for difference in differences):
            return "origin"
        return "effect" if differences else "same"

    def _fact(self, label: str, difference: Difference, named: bool = True) -> Fact:
        step: Line = [Styled(abridge(difference.step, 120), "bold"), " "] if named else []
        cause: Line = [Styled(difference.cause, "yellow"), " "] if difference.cause else []
        changes = difference.changes[: None if self._full else _MOST_FIELDS]
        details: list[Line] = [
            [Styled(abridge(path_of(change), 100), "cyan"), " ", *change_pieces(change)]
            for change in changes
        ]
        if more := len(difference.changes) - len(changes):
            details.append([Styled(f"and {plural(more, 'more field')}", "dim")])
        if odds := wording.odds_line(self._comparison, difference):
            details.append([odds])
        return Fact(label, [*step, *cause, abridge(reason_text(difference), 200)], details)
