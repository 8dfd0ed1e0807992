"""A list and a pager that lay out only the lines on screen, so a run's length does not matter."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import ClassVar

from rich.style import Style
from textual.binding import BindingType
from textual.events import Click
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from agentrr_cli.render.terminal import Piece, Styled, cells
from agentrr_cli.view.keys import key
from agentrr_cli.view.lines import Line, Page, fitted, line

_NARROWEST = 40  # a narrower page is cut off, since wrapping needs some room
_AHEAD = 2  # screens laid out below the top line
_MOST_AT_ONCE = 20_000  # lines that one key may lay out
_FOUND = Style(reverse=True, bold=True)
_AROUND = 2  # lines kept in sight beside the cursor or a match


class Banner(Widget):
    """A page that is as tall as its lines."""

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._page: Page = lambda width: ()

    def show(self, page: Page) -> None:
        self._page = page
        self.refresh(layout=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def _lines(self, width: int) -> list[Line]:
        return list(self._page(max(width, _NARROWEST)))

    def render_line(self, y: int) -> Strip:
        lines = self._lines(self.size.width)
        shown = lines[y] if y < len(lines) else line()
        return fitted(shown, self.size.width).apply_style(self.rich_style)


class KeyBar(Banner):
    """The keys that work now. Textual's Footer is slow: it is rebuilt at each change of focus."""

    def __init__(self) -> None:
        super().__init__("keys")
        self._page = self._keys

    def _keys(self, width: int) -> list[Line]:
        keys = (active.binding for active in self.screen.active_bindings.values())
        pieces: Iterator[tuple[Piece, Piece]] = (
            (Styled(self.app.get_key_display(binding), "yellow"), f" {binding.description}  ")
            for binding in keys
            if binding.show
        )
        return [line(*chain.from_iterable(pieces))]


class Rows(ScrollView, can_focus=True):
    """One line a row, and a cursor."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        key("down,j", "move(1)"),
        key("up,k", "move(-1)"),
        key("pagedown", "page(1)"),
        key("pageup", "page(-1)"),
        key("home,g", "first"),
        key("end,G", "last"),
    ]

    class Moved(Message):
        """The cursor is on another row, or the rows are others."""

    class Browsed(Message):
        """The user moved the cursor, and not a search or a jump."""

    def __init__(self, draw: Callable[[int, int], Line]) -> None:
        """`draw` takes a row's number and a width."""
        super().__init__()
        self._draw = draw
        self.count = self.cursor = 0

    def reset(self, count: int, cursor: int = 0) -> None:
        self.count = count
        self.virtual_size = Size(0, count)
        self.move_to(cursor)

    def move_to(self, row: int) -> None:
        self.cursor = max(0, min(row, self.count - 1))
        self.call_after_refresh(self._reveal_cursor)
        self.refresh()
        self.post_message(self.Moved())

    def _reveal_cursor(self) -> None:
        around = min(_AROUND, self.size.height // 3)
        region = Region(0, self.cursor - around, 1, 2 * around + 1)
        self.scroll_to_region(region, animate=False, immediate=True, x_axis=False)

    def on_resize(self) -> None:
        self.call_after_refresh(self._reveal_cursor)

    def on_click(self, event: Click) -> None:
        if (offset := event.get_content_offset(self)) is not None:
            self.action_move(self.scroll_offset.y + offset.y - self.cursor)

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)
        self.post_message(self.Browsed())

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self.size.height)

    def action_first(self) -> None:
        self.action_move(-self.count)

    def action_last(self) -> None:
        self.action_move(self.count)

    def render_line(self, y: int) -> Strip:
        row, width = self.scroll_offset.y + y, self.scrollable_content_region.width
        if row >= self.count:
            return Strip.blank(width, self.rich_style)
        is_chosen = row == self.cursor
        # The pointer shows the cursor where there is no colour.
        shown = line(Styled(">" if is_chosen else " ", "bold")) + self._draw(row, width - 1)
        style = self.get_component_rich_style("rows--cursor") if is_chosen else self.rich_style
        return fitted(shown, width).apply_style(style)


class Pager(ScrollView, can_focus=True):
    """A page of any length. More of it is laid out as the user scrolls."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("j", "scroll_down"),
        key("k", "scroll_up"),
        key("g", "scroll_home"),
        key("end,G", "last"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._page: Page = lambda width: ()
        self._lines: list[Line] = []
        self._rest: Iterator[Line] = iter(())
        self._width = 0
        self._sought: re.Pattern[str] | None = None

    def show(self, page: Page, sought: str = "") -> None:
        """`sought` is marked wherever it stands, and the first place is brought into sight."""
        self._page = page
        self._sought = re.compile(re.escape(sought), re.IGNORECASE) if sought else None
        self._start()

    def on_resize(self) -> None:
        if self.scrollable_content_region.width != self._width:
            self._start()
        self._lay_out(self.scroll_offset.y)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._lay_out(int(new_value))

    def action_last(self) -> None:
        self._lay_out(len(self._lines) + _MOST_AT_ONCE)
        self.scroll_end(animate=False)

    def _start(self) -> None:
        self._width = self.scrollable_content_region.width
        if not self._width:  # not on screen yet
            return
        self._lines, self._rest = [], iter(self._page(max(self._width, _NARROWEST)))
        found = self._first_match()
        top = 0 if found < self.size.height else found - _AROUND
        self._lay_out(top)
        self.call_after_refresh(self.scroll_to, y=top, animate=False, immediate=True)
        self.refresh()

    def _first_match(self) -> int:
        if self._sought is not None:
            for shown in islice(self._rest, _MOST_AT_ONCE):
                self._lines.append(shown)
                if self._sought.search(shown.text):
                    return len(self._lines) - 1
        return 0

    def _lay_out(self, top: int) -> None:
        wanted = top + (1 + _AHEAD) * self.size.height
        self._lines += islice(self._rest, max(wanted - len(self._lines), 0))
        self.virtual_size = Size(0, len(self._lines))

    def render_line(self, y: int) -> Strip:
        at, width = self.scroll_offset.y + y, self.scrollable_content_region.width
        shown = self._marked(self._lines[at]) if at < len(self._lines) else line()
        return shown.adjust_cell_length(width, Style.null()).apply_style(self.rich_style)

    def _marked(self, shown: Line) -> Line:
        text = shown.text
        for match in self._sought.finditer(text) if self._sought else ():
            start, end = cells(text[: match.start()]), cells(text[: match.end()])
            found = shown.crop(start, end).apply_style(_FOUND)
            shown = shown.crop(0, start) + found + shown.crop(end)
        return shown
