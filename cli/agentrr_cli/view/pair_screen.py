"""Two runs side by side, step against step, opened at the likely cause."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import ClassVar

from textual.binding import BindingType

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.explain import Strength
from agentrr.compare.differences import INPUT, OUTCOME
from agentrr.model import Span
from agentrr_cli.render import terminal, wording
from agentrr_cli.render.comparison import print_bisection, print_details
from agentrr_cli.render.marks import MARK_WORDS, Mark, RowMarks
from agentrr_cli.render.story import story_of
from agentrr_cli.render.terminal import Piece, Styled
from agentrr_cli.view.context import Place, label_of
from agentrr_cli.view.keys import key
from agentrr_cli.view.lines import Line, Page, beside, half, line, printed, side_by_side
from agentrr_cli.view.source import OpenPair
from agentrr_cli.view.steps_screen import StepsScreen
from agentrr_cli.view.tree import end_line, entry_line

_MOST_FIELDS = 200
_SIGNS: dict[Mark, Styled] = {
    "cause": Styled("CAUSE ", "red"),
    "origin": Styled("origin", "yellow"),
    "effect": Styled("effect", "cyan"),
    "same": Styled("      ", "dim"),
}
_FIRM, _GUESS = (Strength.STRONG, Strength.MODERATE), Styled("CAUSE?", "red")
_MARGIN = 7
_DEEPEST = 3
_ROOM_FOR_ARGUMENTS = 70  # columns


class PairScreen(StepsScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("d", "difference(1)", "difference"),
        key("D", "difference(-1)"),
        key("c", "cause", "cause"),
        key("v", "verdict"),
        key("B", "blame(0)"),
        key("1", "alone(0)"),
        key("2", "alone(1)"),
    ]

    def __init__(self, pair: OpenPair) -> None:
        self._comparison, self._marks = pair.comparison, RowMarks(pair.comparison)
        self._entries: list[StepPair | str] = [INPUT]
        stops: list[tuple[Place | None, ...]] = [("input", "input")]
        for steps in pair.comparison.pairs:
            # A call's last attempts stand side by side, below any that failed.
            attempts = [*zip_longest(steps.attempts_a[::-1], steps.attempts_b[::-1])][::-1]
            stops += attempts
            self._entries += [steps] * len(attempts)
        self._entries.append(OUTCOME)
        effects = pair.comparison.effects
        stories = [story_of(opened.run, effects) for opened in pair.runs]
        super().__init__(pair.runs, effects, stories, [*stops, ("outcome", "outcome")])
        self._shows_verdict = False

    def on_mount(self) -> None:
        differing = self._stops_marked("cause") or self._stops_marked("origin", "effect")
        self.rows.reset(len(self.stops), next(iter(differing), 0))
        self.say_warnings()

    def _stops_marked(self, *marks: Mark) -> list[int]:
        return [stop for stop in range(len(self.stops)) if self._mark(stop) in marks]

    def _mark(self, stop: int) -> Mark:
        return self._marks.mark(self._entries[stop])

    def heading(self, width: int) -> Iterator[Line]:
        headline = Styled(wording.headline(self._comparison), "bold")
        warnings = (Styled(f" {w}", "yellow") for w in wording.fork_warnings(self._comparison))
        yield from printed(width, terminal.wrap, headline, *warnings)
        a, b = (line(f"{n} ", Styled(t, "bold")) for n, t in enumerate(self._comparison.titles, 1))
        yield line(" " * _MARGIN) + beside(a, b, width - _MARGIN)

    def draw_row(self, row: int, width: int) -> Line:
        room = width - _MARGIN
        a, b = (self._cell(row, side, half(room)) for side in (0, 1))
        mark = self._mark(row)
        is_guess = mark == "cause" and self._comparison.strength not in _FIRM
        return line(_GUESS if is_guess else _SIGNS[mark], " ") + beside(a, b, room)

    def _cell(self, row: int, side: int, width: int) -> Line:
        place, other = self.stops[row][side], self.stops[row][1 - side]
        if place is None:
            return line()
        if isinstance(place, str):
            return end_line(self.runs[side].run, place, width)
        entry = self.entry_of[place]
        margin = line(Styled("│ " * min(entry.depth, _DEEPEST), "dim"))
        # Where room is short, arguments that both calls had give way to the results.
        is_shared = isinstance(other, Span) and place.input == other.input
        is_skipped = is_shared and place.output is not None and width < _ROOM_FOR_ARGUMENTS
        return margin + entry_line(entry, width - margin.cell_length, not is_skipped)

    def page(self, row: int) -> Page:
        note, (a, b) = self.app.source.settings.file_note, self.stops[row]
        if self._shows_verdict:
            return lambda width: printed(width, print_bisection, self._comparison, note)

        def lines(width: int) -> Iterator[Line]:
            yield from printed(width, self._print_differences, row)
            yield line(Styled("─" * width, "dim"))
            yield from side_by_side(self.context(0, a), self.context(1, b), width)

        return lines

    def page_title(self, row: int) -> str:
        return "verdict" if self._shows_verdict else super().page_title(row)

    def _print_differences(self, row: int) -> None:
        mark, comparison = self._mark(row), self._comparison
        lead: list[Piece] = []
        if mark == "cause" and (cause := comparison.decisive):
            whose = wording.whose_label(comparison, cause.labels)
            lead = [Styled("Likely cause  ", "red"), Styled(cause.step, "bold"), whose]
        elif mark != "same":
            gap = "  " if mark == "effect" else ""  # an origin's cause brings its own
            lead = [Styled(MARK_WORDS[mark].capitalize() + gap, _SIGNS[mark].style)]
        notes = self._marks.notes(self._entries[row], _MOST_FIELDS)
        for at, note in enumerate(notes):
            terminal.wrap(*([] if at else lead), *note.line, hang=2)
            print_details(note, 2)
            if mark == "cause" and not at:
                hint = Styled("  v: the whole verdict", "dim")
                terminal.field("Evidence", wording.evidence_line(comparison), hint, column=14)

    def on_rows_moved(self) -> None:
        self._shows_verdict = False

    def action_difference(self, direction: int) -> None:
        self.jump(direction, "difference", self._stops_marked("cause", "origin", "effect"))

    def action_cause(self) -> None:
        if cause := self._stops_marked("cause"):
            self.go_to(cause[0])
            self.say()
        else:
            self.say(Styled("No step is marked as the cause; v says what was found.", "yellow"))

    def action_verdict(self) -> None:
        self._shows_verdict = not self._shows_verdict
        self.show_page()

    def action_alone(self, side: int) -> None:
        places = (places[side] for places in self.stops[self.stop :: -1])
        self.app.open_run(self.runs[side], label_of(next(p for p in places if p is not None)))
