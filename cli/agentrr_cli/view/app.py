"""The viewer's application: which screen is open, and the keys that work on all of them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ClassVar

from rich.color import parse_rgb_hex
from rich.terminal_theme import TerminalTheme
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from agentrr_cli.exits import INTERRUPTED
from agentrr_cli.view.keys import key, print_keys
from agentrr_cli.view.lines import printed
from agentrr_cli.view.run_screen import RunScreen
from agentrr_cli.view.runs_screen import RunsScreen
from agentrr_cli.view.source import OpenPair, OpenRun, RunSource
from agentrr_cli.view.split_screen import SplitScreen
from agentrr_cli.view.widgets import KeyBar, Pager

_WIDE = 120  # columns
# Black, red, green, yellow, blue, magenta, cyan and white. Textual's red is hard to read on blue.
_COLOURS = "14181d ff8a80 6fd392 e8b94f 7ab8ff d2a8ff 7ad0e8 e6eaef"


class Viewer(App[None]):
    CSS_PATH = "viewer.tcss"
    TITLE = "agentrr"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (_WIDE, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        key("question_mark", "keys", "keys"),
        key("q", "quit", "quit"),
        key("ctrl+c", "interrupt"),
    ]

    def __init__(self, source: RunSource, references: Sequence[str]) -> None:
        """Raises AgentrrError, before the screen is taken over, if there is nothing to show."""
        super().__init__()
        colours: list[tuple[int, int, int]] = list(map(parse_rgb_hex, _COLOURS.split()))
        self.ansi_theme_dark = TerminalTheme(colours[0], colours[-1], colours)
        self.source = source
        self.jobs = ThreadPoolExecutor(1)  # one at a time, since they share the store's catalog
        runs = [source.open(reference) for reference in references]
        self._first_screen: Callable[[], SplitScreen]
        if len(runs) == 2:
            self._first_screen = partial(_pair_screen, source.pair(*runs))
        elif runs:
            self._first_screen = partial(RunScreen, runs[0], source.effects(runs[0]))
        else:
            self._first_screen = partial(RunsScreen, source.runs())

    def browse(self) -> None:
        """Run until the user quits. An internal error is raised, as from any other command."""
        self.run()
        if self._exception is not None:
            raise self._exception

    def _fatal_error(self) -> None:
        # Textual would print every frame's variables, and they hold production data.
        self.exit()

    def on_mount(self) -> None:
        self.push_screen(self._first_screen())

    def open_run(self, opened: OpenRun, label: str | None = None, sought: str = "") -> None:
        self.push_screen(RunScreen(opened, self.source.effects(opened), label, sought))

    def open_pair(self, pair: OpenPair) -> None:
        self.push_screen(_pair_screen(pair))

    def on_unmount(self) -> None:
        self.jobs.shutdown(wait=False, cancel_futures=True)

    def go_back(self) -> None:
        screen = self.screen
        if len(self.screen_stack) > 2:  # the first is Textual's own
            self.pop_screen()
        elif isinstance(screen, SplitScreen) and not isinstance(screen, RunsScreen):
            screen.in_background(
                "Listing the runs", self.source.runs, lambda r: self.switch_screen(RunsScreen(r))
            )

    def action_keys(self) -> None:
        if isinstance(self.screen, KeysScreen):
            self.pop_screen()
        else:
            self.push_screen(KeysScreen())

    def action_interrupt(self) -> None:
        self.exit(return_code=INTERRUPTED)


def _pair_screen(pair: OpenPair) -> SplitScreen:
    from agentrr_cli.view.pair_screen import PairScreen  # one run opens sooner without it

    return PairScreen(pair)


class KeysScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [key("escape", "app.pop_screen", "back")]

    def compose(self) -> ComposeResult:
        pager = Pager()
        pager.show(lambda width: printed(width, print_keys))
        yield pager
        yield KeyBar()
