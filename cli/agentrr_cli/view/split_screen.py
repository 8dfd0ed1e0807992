"""The frame that every screen has: a heading, rows, the chosen row's page, and a prompt."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar, TypeVar

from textual import getters
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container, Horizontal
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Input, Label

from agentrr.errors import AgentrrError
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Piece, Styled
from agentrr_cli.view.keys import key
from agentrr_cli.view.lines import Line, Page, printed
from agentrr_cli.view.widgets import Banner, KeyBar, Pager, Rows

if TYPE_CHECKING:
    from agentrr_cli.view.app import Viewer

_Result = TypeVar("_Result")
_WHILE_TYPING = ("back", "enter")


class SplitScreen(Screen[None]):
    """A subclass gives `heading`, `draw_row` and `page`."""

    AUTO_FOCUS = "Rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape", "back"),
        key("enter", "enter"),
        key("tab", "other_pane"),
        key("right", "move(1)"),
        key("left,p", "move(-1)"),
    ]
    PROMPT = ""

    if TYPE_CHECKING:
        app: "Viewer"

    prompt = getters.query_one(Input)

    def __init__(self) -> None:
        super().__init__()
        self.rows, self.pager, self._status = Rows(self.draw_row), Pager(), Banner("status")
        self._heading = Banner("heading")
        self.sought = ""

    def heading(self, width: int) -> Iterable[Line]:
        raise NotImplementedError

    def draw_row(self, row: int, width: int) -> Line:
        raise NotImplementedError

    def page(self, row: int) -> Page:
        raise NotImplementedError

    def page_title(self, row: int) -> str:
        return ""

    def submit(self, text: str) -> None:
        """The user has typed this at the prompt."""
        raise NotImplementedError

    def choose(self) -> None:
        """Enter on a row."""
        self.toggle_class("-zoomed")
        self.set_focus(self.pager if self.has_class("-zoomed") else self.rows)

    def leave(self) -> None:
        self.app.go_back()

    def compose(self) -> ComposeResult:
        yield self._heading
        yield Container(self.rows, self.pager, id="panes")
        yield self._status
        yield Horizontal(Label(self.PROMPT), Input(compact=True), id="prompt")
        yield KeyBar()

    def on_rows_moved(self) -> None:
        self.show_page()

    def show_page(self) -> None:
        self._heading.show(self.heading)
        title = terminal.abridge(self.page_title(self.rows.cursor), 200)
        self.pager.border_title = Content(title)  # a str would be read as markup
        self.pager.show(self.page(self.rows.cursor), self.sought)

    def say(self, *pieces: Piece) -> None:
        """A message above the keys, until the next one or until the user moves on."""
        self._status.show(
            lambda width: printed(width, terminal.wrap, *pieces) if any(pieces) else ()
        )

    def say_warnings(self) -> None:
        self.say(*(Styled(f"warning: {text}  ", "yellow") for text in self.app.source.warnings))

    def on_rows_browsed(self) -> None:
        self.say()

    def in_background(
        self, doing: str, job: Callable[[], _Result], then: Callable[[_Result], object]
    ) -> None:
        """Keys still work meanwhile. A later job takes the place of this one."""

        async def work() -> None:
            try:
                result = await asyncio.wrap_future(self.app.jobs.submit(job))
            except AgentrrError as error:
                self.say(Styled(" ".join(str(error).split("\n")), "red"))
            else:
                self.say()
                if self.is_active:
                    then(result)

        self.say(Styled(f"{doing}…", "dim"))
        self.run_worker(work, exclusive=True)  # type: ignore[arg-type]

    @property
    def is_typing(self) -> bool:
        return self.has_class("-typing")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in _WHILE_TYPING or not self.is_typing

    def action_prompt(self) -> None:
        self.add_class("-typing")
        self.prompt.clear()
        self.set_focus(self.prompt)

    def _close_prompt(self) -> None:
        self.remove_class("-typing")
        self.set_focus(self.pager if self.has_class("-zoomed") else self.rows)

    async def action_enter(self) -> None:
        if not self.is_typing:
            self.choose()
            return
        # The prompt has its own queue of keys, and the last of them may still be in it.
        typed: asyncio.Future[str] = asyncio.Future()
        self.prompt.call_later(lambda: typed.set_result(self.prompt.value))
        text = await typed
        self._close_prompt()
        self.submit(text)

    def action_back(self) -> None:
        if self.is_typing:
            self._close_prompt()
            self.submit("")
        elif self.has_class("-zoomed"):
            self.choose()
        else:
            self.leave()

    def action_other_pane(self) -> None:
        self.remove_class("-zoomed")
        self.set_focus(self.pager if self.rows.has_focus else self.rows)

    def action_move(self, rows: int) -> None:
        self.rows.action_move(rows)
