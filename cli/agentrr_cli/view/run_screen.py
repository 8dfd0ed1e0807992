"""One run: its tree, and the chosen step's context."""

from collections.abc import Iterator
from typing import ClassVar

from textual.binding import BindingType

from agentrr.decision.writes import ToolEffects
from agentrr.model import Message, short_id
from agentrr_cli.render.sections import tally
from agentrr_cli.render.story import Entry, story_of
from agentrr_cli.render.terminal import Styled, abridge
from agentrr_cli.view.context import Context, label_of
from agentrr_cli.view.keys import key
from agentrr_cli.view.lines import Line, Page, line
from agentrr_cli.view.source import OpenRun
from agentrr_cli.view.steps_screen import StepsScreen
from agentrr_cli.view.tree import StoryTree


class RunScreen(StepsScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space", "fold", "fold"),
        key("escape", "back", "back"),
    ]

    def __init__(
        self, opened: OpenRun, effects: ToolEffects, label: str | None = None, sought: str = ""
    ) -> None:
        """It opens at the step with that label, or else where `sought` first stands."""
        self._run = opened.run
        entries = story_of(opened.run, effects)
        self._tree = StoryTree(opened.run, entries)
        self._in_sight = self._tree.in_sight()
        super().__init__([opened], effects, [entries], [(row.place,) for row in self._tree.rows])
        self._label, self._first_search = label, sought
        run = opened.run
        self._title = line(
            Styled(abridge(run.title, 40), "bold"),
            Styled("" if run.origin == "exported" else f"  {run.origin}", "yellow"),
            "  ",
            *tally(entries),
            Styled(", has gaps" if run.gaps else "", "yellow"),
            Styled(f"  {short_id(run.run_id)}" if run.name else "", "dim"),
        )

    def on_mount(self) -> None:
        self.go_to(self.stop_of[0, self._label] if self._label else 0)
        self.say_warnings()
        if self._first_search:
            self.submit(self._first_search)

    @property
    def stop(self) -> int:
        return self._in_sight[self.rows.cursor]

    def go_to(self, stop: int) -> None:
        self._tree.reveal(stop)
        self._in_sight = self._tree.in_sight()
        self.rows.reset(len(self._in_sight), self._in_sight.index(stop))

    def is_step(self, stop: int) -> bool:
        return isinstance(self._tree.rows[stop].item, Entry)

    def action_fold(self) -> None:
        self.go_to(self._tree.toggle(self.stop))

    def heading(self, width: int) -> Iterator[Line]:
        yield self._title

    def draw_row(self, row: int, width: int) -> Line:
        return self._tree.draw(self._in_sight[row], width)

    def page_title(self, row: int) -> str:
        chosen = self._tree.rows[self.stop]
        return ("sent to " if isinstance(chosen.item, Message) else "") + label_of(chosen.place)

    def page(self, row: int) -> Page:
        chosen = self._tree.rows[self.stop]
        if isinstance(message := chosen.item, Message):
            return lambda width: Context(self._run, width, self.is_raw).parts(message.parts, 0)
        return self.context(0, chosen.place)
