"""Styled lines for the screen. They become segments and never markup, so trace text stays text."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise, zip_longest
from typing import ParamSpec, TypeAlias

from rich.cells import chop_cells
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Piece, Styled

Line: TypeAlias = Strip
Page: TypeAlias = Callable[[int], Iterable[Line]]  # from a width to lines, made as they are read

_Arguments = ParamSpec("_Arguments")
_DIVIDER = Styled(" │ ", "dim")


def line(*pieces: Piece) -> Line:
    return Strip(
        Segment(text, Style.null() if style == "plain" else Style.parse(style))
        for text, style in terminal.visible_line(pieces)
    )


def printed(
    width: int,
    print_it: Callable[_Arguments, None],
    *arguments: _Arguments.args,
    **keywords: _Arguments.kwargs,
) -> list[Line]:
    """What a function of `render` would print on a terminal of this width."""
    with terminal.captured(width) as lines:
        print_it(*arguments, **keywords)
    # A command's output lets a hash or a long label run over the edge. Here it would be lost.
    return [part for pieces in lines for part in _folded(line(*pieces), width)]


def _folded(whole: Line, width: int) -> list[Line]:
    if whole.cell_length <= width:
        return [whole]
    text = whole.text.rstrip(" ")
    indent = min(len(text) - len(text.lstrip(" ")), width // 2)
    ends = accumulate(
        map(terminal.cells, chop_cells(text[indent:], width - indent)), initial=indent
    )
    return [line(" " * indent) + whole.crop(start, end) for start, end in pairwise(ends)]


def fitted(whole: Line, width: int) -> Line:
    """Exactly `width` columns, with an ellipsis if it had more."""
    if whole.cell_length > width > 0:
        return whole.crop(0, width - 1) + line("…")
    return whole.adjust_cell_length(max(width, 0), Style.null())


def spread(left: Line, right: Line, width: int) -> Line:
    return fitted(left, width - right.cell_length) + right


def half(width: int) -> int:
    return (width - len(_DIVIDER.text)) // 2


def beside(left: Line, right: Line, width: int) -> Line:
    return fitted(left, half(width)) + line(_DIVIDER) + fitted(right, half(width))


def side_by_side(left: Page, right: Page, width: int) -> Iterator[Line]:
    for a, b in zip_longest(left(half(width)), right(half(width)), fillvalue=line()):
        yield beside(a, b, width)
