"""A run's story as rows that can be folded, and the line for each."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from agentrr.model import Message, Run, message_text
from agentrr_cli.render.sections import Item, Section, entries_in, in_sections, tally
from agentrr_cli.render.story import Entry, Repeat, folded
from agentrr_cli.render.story_text import FAILED, WROTE, figures_of, repeat_text, short_time
from agentrr_cli.render.summary import fitted, gist, said, summary_of
from agentrr_cli.render.terminal import Style, Styled, abridge
from agentrr_cli.view.context import Place
from agentrr_cli.view.lines import Line, line, spread

_ROOM_FOR_FIGURES, _ROOM_FOR_BOTH = 70, 50  # columns


@dataclass(eq=False)
class Row:
    item: Item | Message | Literal["input", "outcome"]
    place: Place  # for a heading or a message, the step that follows
    level: int = 0
    parent: int | None = None  # the number of the row that folds this one away
    end: int | None = None  # if it folds others, the number of the row after them
    is_folded: bool = False


class StoryTree:
    def __init__(self, run: Run, entries: list[Entry]) -> None:
        self._run = run
        self._has_times = len({span.start_ns for span in run.spans} - {None}) > 1
        self.rows = [Row("input", "input")]
        self._add(in_sections(folded(entries)), 0, None)
        self.rows.append(Row("outcome", "outcome"))

    def _add(self, items: Iterable[Item], level: int, parent: int | None) -> None:
        for item in items:
            if isinstance(item, Entry):
                heard = (m for m in item.heard if message_text(m.parts) != self._run.input)
                self.rows += [Row(message, item.span, level, parent) for message in heard]
                self.rows.append(Row(item, item.span, level, parent))
                continue
            inner = item.items if isinstance(item, Section) else item.entries
            heading = Row(item, next(entries_in(inner)).span, level, parent)
            self.rows.append(heading)
            self._add(inner, level + 1, len(self.rows) - 1)
            heading.end, heading.is_folded = len(self.rows), isinstance(item, Repeat)

    def in_sight(self) -> list[int]:
        numbers, at = [], 0
        while at < len(self.rows):
            numbers.append(at)
            row = self.rows[at]
            at = row.end if row.is_folded and row.end else at + 1
        return numbers

    def reveal(self, number: int) -> None:
        parent = self.rows[number].parent
        while parent is not None:
            self.rows[parent].is_folded, parent = False, self.rows[parent].parent

    def toggle(self, number: int) -> int:
        """Fold or unfold at this row, or else the section that it is in. Returns the heading."""
        row = self.rows[number]
        if row.end is None and row.parent is not None:
            number = row.parent
        self.rows[number].is_folded ^= True
        return number

    def draw(self, number: int, width: int) -> Line:
        row = self.rows[number]
        item, began = row.item, ""
        if isinstance(item, Entry) and item.span.start_ns and self._run.start_ns:
            began = short_time(item.span.start_ns - self._run.start_ns)
        margin = line(Styled(f"{began:>5} " * self._has_times + "│ " * row.level, "dim"))
        room = width - margin.cell_length
        if isinstance(item, str):
            return margin + end_line(self._run, item, room)
        if isinstance(item, Message):
            role, is_user = abridge(item.role, 12), item.role == "user"
            text = Styled(fitted(said(item.parts), room), "plain" if is_user else "dim")
            return margin + line(Styled(f"  {role}  ", "green" if is_user else "dim"), text)
        if isinstance(item, Entry):
            figures = figures_of(item.span, is_brief=True) if room >= _ROOM_FOR_FIGURES else ""
            right = line(Styled(figures and f" {figures}", "dim"))
            return margin + spread(entry_line(item, room - right.cell_length), right, room)
        title = item.title if isinstance(item, Section) else repeat_text(item)
        heading = Styled(f"{'▸' if row.is_folded else '▾'} {title}  ", "cyan")
        return margin + line(heading, *tally(list(entries_in([item]))))


def entry_line(entry: Entry, width: int, with_arguments: bool = True) -> Line:
    mark = Styled(FAILED, "red") if entry.failed else Styled(WROTE, "yellow")
    name = Styled(
        abridge(entry.span.label, max(width - 2, 1)), "dim" if entry.only_calls else "bold"
    )
    start = line(mark if entry.failed or entry.wrote else " ", " ", name, "  ")
    style: Style = "red" if entry.failed else "dim" if entry.only_calls else "plain"
    source = Styled(f"({entry.span.provenance}) " if entry.span.provenance else "", "cyan")
    start += line(source)
    summary = summary_of(entry.span)
    # In one short line, why a call failed says more than the start of its arguments.
    if not with_arguments or (entry.failed and width < _ROOM_FOR_BOTH):
        summary = summary._replace(action="", details="")
    return start + line(Styled(summary.line(width - start.cell_length), style))


def end_line(run: Run, end: str, width: int) -> Line:
    """The run's input or its outcome."""
    text, room = run.input if end == "input" else run.outcome, width - len(end) - 4
    if end == "outcome" and run.error is not None:
        error = Styled(fitted(gist(run.error), room), "red")
        return line(Styled(f"{FAILED} ", "red"), Styled(f"{end}  ", "green"), error)
    shown = Styled("not recorded", "dim") if text is None else fitted(gist(text), room)
    return line(Styled(f"  {end}  ", "green"), shown)
