"""One run: its tree, and the chosen step's context."""

from collections.abc import Iterator

from agentrr.model import short_id
from agentrr_cli.render.run import call_counts
from agentrr_cli.render.terminal import Styled, abridge
from agentrr_cli.view.context import Place
from agentrr_cli.view.lines import Line, Page, line
from agentrr_cli.view.outline import place_line
from agentrr_cli.view.source import OpenRun
from agentrr_cli.view.steps_screen import StepsScreen


class RunScreen(StepsScreen):
    def __init__(self, opened: OpenRun, label: str | None = None, sought: str = "") -> None:
        """It opens at the step with that label, or else where `sought` first stands."""
        self._run = run = opened.run
        self._places: list[Place] = ["input", *run.steps, "outcome"]
        super().__init__([opened], [(place,) for place in self._places])
        self._label, self._first_search = label, sought
        origin = "" if run.origin == "exported" else f"  {run.origin}"
        self._title = line(
            Styled(abridge(run.title, 40), "bold"),
            Styled(origin, "yellow"),
            f"  {call_counts(run)}",
            Styled(f"  {short_id(run.run_id)}" if run.name else "", "dim"),
        )

    def on_mount(self) -> None:
        self.rows.reset(len(self.stops), self.stop_of[0, self._label] if self._label else 0)
        self.say_warnings()
        if self._first_search:
            self.submit(self._first_search)

    def heading(self, width: int) -> Iterator[Line]:
        yield self._title

    def draw_row(self, row: int, width: int) -> Line:
        return place_line(self._run, self._places[row], self.effects, width)

    def page(self, row: int) -> Page:
        return self.context(0, self._places[row])
