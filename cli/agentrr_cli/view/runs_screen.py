"""The store's runs, newest first, with a filter."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.binding import BindingType
from textual.widgets import Input

from agentrr.model import short_id
from agentrr.model.times import format_time
from agentrr.text.escapes import with_characters
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Styled, abridge, plural
from agentrr_cli.view.keys import key
from agentrr_cli.view.lines import Line, Page, fitted, line, printed
from agentrr_cli.view.split_screen import SplitScreen

if TYPE_CHECKING:
    from agentrr.query.scope import ListedRun

_PREVIEW = 2000  # characters
_WIDEST_NAME = 24
_MOST_FOUND = 200  # each is loaded to be searched


class RunsScreen(SplitScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "enter", "open", "enter"),
        key("space", "mark", "mark to compare"),
        key("slash", "prompt", "filter"),
    ]
    PROMPT = "Filter (Enter searches the steps too): "

    def __init__(self, runs: "Sequence[ListedRun]") -> None:
        super().__init__()
        self._all = self._shown = runs
        self._marked: ListedRun | None = None
        self._has_times = any(run.start_ns is not None for run in runs)
        self._name_width = min(max((len(_title(run)) for run in runs), default=4), _WIDEST_NAME)

    def on_mount(self) -> None:
        self.rows.reset(len(self._shown))
        self.say_warnings()

    def heading(self, width: int) -> Iterator[Line]:
        count, source = plural(len(self._all), "run"), self.app.source
        if self.sought:
            count = f"{len(self._shown):,} of {count} hold {abridge(self.sought, 30)}"
        where = f" where {source.where}" if source.where else ""
        yield line(Styled(count, "bold"), f"  in {source.finder.store.path}{where}")
        titles = ("name", "started (UTC)", "steps", "input", "outcome")
        yield line("  ") + self._columns(titles, width - 2)

    def _columns(self, texts: Sequence[str], width: int) -> Line:
        name, started, steps, asked, outcome = texts
        figures = f"  {started:16}" * self._has_times + f" {steps:>5}  "
        room = (width - self._name_width - len(figures) - 2) // 2
        return (
            fitted(line(Styled(name, "bold")), self._name_width)
            + line(Styled(figures, "dim"))
            + fitted(line(_one_line(asked, room)), room)
            + line("  ", _one_line(outcome, room))
        )

    def draw_row(self, row: int, width: int) -> Line:
        run = self._shown[row]
        started = "-" if run.start_ns is None else format_time(run.start_ns)[:16].replace("T", " ")
        origin = "" if run.origin == "exported" else f"[{run.origin}] "
        steps = str(run.llm_calls + run.tool_calls)
        texts = _title(run), started, steps, run.input or "-", origin + (run.outcome or "-")
        mark = line(Styled("* " if run is self._marked else "  ", "yellow"))
        return mark + self._columns(texts, width - 2)

    def page(self, row: int) -> Page:
        if self._shown:
            return lambda width: printed(width, _print_listed, self._shown[row])
        if self.sought or self.app.source.where:
            return lambda width: [line("No run matches.")]
        return lambda width: [line("The store is empty. Start with `agentrr ingest FILE`.")]

    def on_input_changed(self, event: Input.Changed) -> None:
        if self.is_typing:
            self._filter(event.value)

    def _filter(self, text: str, also: Sequence[str] = ()) -> None:
        self.sought, wanted, ids = text, text.casefold(), set(also)
        self._shown = [run for run in self._all if not text or run.id in ids or _holds(run, wanted)]
        self.rows.reset(len(self._shown))

    def submit(self, text: str) -> None:
        self._filter(text)
        if text:
            search = partial(self.app.source.search, text, _MOST_FOUND)
            self.in_background("Searching every step", search, partial(self._found, text))

    def _found(self, text: str, found: tuple[list[str], bool]) -> None:
        ids, has_more = found
        if text == self.sought:
            self._filter(text, ids)
            if has_more:
                self.say(Styled(f"Only the newest {_MOST_FOUND} matches in steps count.", "yellow"))

    def leave(self) -> None:
        self._marked = None
        self.say()
        self._filter("")

    def action_mark(self) -> None:
        if self._shown:
            run = self._shown[self.rows.cursor]
            self._marked = None if run is self._marked else run
            self.rows.refresh()
            advice = f"Enter on another run compares it with {abridge(_title(run), 40)}."
            self.say(advice if self._marked else "")

    def choose(self) -> None:
        if not self._shown:
            return
        run, source, app = self._shown[self.rows.cursor], self.app.source, self.app
        if (marked := self._marked) is None or marked is run:
            then = partial(app.open_run, sought=self.sought)
            self.in_background("Opening it", partial(source.open, run.id), then)
        else:
            self.in_background(
                "Comparing them",
                lambda: source.pair(source.open(marked.id), source.open(run.id)),
                app.open_pair,
            )


def _title(run: "ListedRun") -> str:
    return run.name or short_id(run.id)


def _holds(run: "ListedRun", wanted: str) -> bool:
    texts = run.name, run.id, run.trace_id, run.session_id, run.input, run.outcome
    return any(wanted in with_characters(text).casefold() for text in texts if text)


def _one_line(text: str, room: int) -> str:
    return abridge(" ".join(with_characters(text[:_PREVIEW]).split()), room)


def _print_listed(run: "ListedRun") -> None:
    terminal.field("Run", Styled(_title(run), "bold"), f"  id {short_id(run.id)}")
    for label, text in (("Input", run.input), ("Outcome", run.outcome)):
        shown = Styled("not recorded", "dim") if text is None else _one_line(text, _PREVIEW)
        terminal.field(label, shown)
    terminal.field("Trace", run.trace_id, f"  session {run.session_id}" if run.session_id else "")
