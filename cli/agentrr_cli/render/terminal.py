"""All output. Text from a trace reaches a terminal only through `visible`."""

import io
import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby, takewhile
from typing import TYPE_CHECKING, Literal, NamedTuple, TextIO, TypeAlias, TypeVar

from agentrr.errors import AgentrrError
from agentrr_cli.render.invisible import visible as visible

if TYPE_CHECKING:
    from agentrr.workers import Progress

Style: TypeAlias = Literal["plain", "bold", "dim", "red", "green", "yellow", "cyan"]
_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}

_WORD = re.compile(r" +|[^ ]+")
_PIPE_WIDTH, _WIDEST = 80, 140
_LONGEST_EMOJI = 10  # characters


class Styled(NamedTuple):
    text: str
    style: Style


Piece: TypeAlias = str | Styled
_Row = TypeVar("_Row")

_pipe_closed = False
_capture: ContextVar[tuple[int, list[list[Styled]]] | None] = ContextVar("capture", default=None)


def prepare() -> None:
    if sys.stdout is None:
        sys.stdout = io.StringIO()
        raise AgentrrError("standard output is closed")
    if isinstance(getattr(sys.stdout, "buffer", None), io.RawIOBase):
        # Under PYTHONUNBUFFERED, Python drops the rest of a short write. A buffer retries it.
        buffer = io.BufferedWriter(io.FileIO(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffer, sys.stdout.encoding, line_buffering=True)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def is_screen() -> bool:
    """Whether the viewer can take over the terminal. Textual draws on standard error."""
    return is_interactive() and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


@contextmanager
def captured(columns: int) -> Iterator[list[list[Styled]]]:
    """Collect the lines that would be printed, wrapped to `columns` and already made visible."""
    lines: list[list[Styled]] = []
    token = _capture.set((columns, lines))
    try:
        yield lines
    finally:
        _capture.reset(token)


def width() -> int:
    if capture := _capture.get():
        return capture[0]
    if sys.stdout.isatty() or "COLUMNS" in os.environ:
        return max(40, min(shutil.get_terminal_size().columns, _WIDEST))
    return _PIPE_WIDTH


def cells(text: str) -> int:
    """How many columns the text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def abridge(text: str, limit: int) -> str:
    """One line of at most `limit` columns."""
    shown = visible(text[: limit + _LONGEST_EMOJI])
    if len(text) <= limit and cells(shown) <= limit:
        return shown
    shown = shown[: max(limit - 1, 0)]
    while shown and (cells(shown) >= limit or visible(shown) != shown):  # not within an emoji
        shown = shown[:-1]
    return shown + "…"


def pad(text: str, columns: int) -> str:
    text = visible(text)
    return text + " " * (columns - cells(text))


def write(text: str) -> None:
    """Write to standard output. After a broken pipe text is dropped, so the exit code holds."""
    with _writing(sys.stdout):
        sys.stdout.write(text)


def write_stderr(text: str) -> None:
    """`write` for standard error."""
    with _writing(sys.stderr):
        sys.stderr.write(text)
        sys.stderr.flush()


def flush() -> None:
    with _writing(sys.stdout):
        sys.stdout.flush()


def until_pipe_closes(rows: Iterable[_Row]) -> Iterator[_Row]:
    return takewhile(lambda _: not _pipe_closed, rows)


@contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    """A stream that failed takes no more, or reporting the error and exiting would fail too."""
    global _pipe_closed
    try:
        yield
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout:
            if not isinstance(error, BrokenPipeError):
                raise AgentrrError(f"standard output is cut short: {error.strerror}") from None
            _pipe_closed = True


def visible_line(pieces: Iterable[Piece]) -> list[Styled]:
    styled = (Styled(piece, "plain") if isinstance(piece, str) else piece for piece in pieces)
    runs = groupby(styled, key=lambda piece: piece.style)
    return [Styled(visible("".join(piece.text for piece in run)), style) for style, run in runs]


def _styled_line(pieces: Iterable[Piece], stream: TextIO) -> str:
    colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    line = (
        f"\x1b[{_CODES[style]}m{text}\x1b[0m" if colour and style != "plain" else text
        for text, style in visible_line(pieces)
    )
    return "".join(line).rstrip(" ") + "\n"


def say(*pieces: Piece) -> None:
    """Print one line, without wrapping it."""
    if capture := _capture.get():
        capture[1].append(visible_line(pieces))
    else:
        write(_styled_line(pieces, sys.stdout))


def wrap(*pieces: Piece, lead: Piece = "", hang: int | None = None) -> None:
    """A paragraph after `lead`. Later lines are indented by `hang`, or to where it began."""
    used = cells(visible(lead if isinstance(lead, str) else lead.text))
    indent, limit = used if hang is None else hang, width()
    line: list[Piece] = [lead]
    for piece in pieces:
        text, style = Styled(piece, "plain") if isinstance(piece, str) else piece
        for word in _WORD.findall(visible(text)):
            if used + cells(word) > limit and len(line) > 1 and word[0] != " ":
                say(*line)
                line, used = [" " * indent], indent
            while cells(word) > limit > used + 10 and word[0] != " ":  # hashes stay whole
                head = abridge(word, limit - used + 1)[:-1]
                say(*line, Styled(head, style))
                word, line, used = word[len(head) :], [" " * indent], indent
            line.append(Styled(word, style))
            used += cells(word)
    say(*line)


def field(label: str, *pieces: Piece, column: int = 12) -> None:
    wrap(*pieces, lead=Styled(pad(label + " ", column), "bold"))


def suggest(command: str) -> None:
    say()
    say(Styled("Next: ", "bold"), Styled(command, "cyan"))


def emit_json(value: object) -> None:
    from agentrr.text.jsontext import dumps_strict

    write(dumps_strict(value) + "\n")


def note(message: str, label: Piece = "") -> None:
    """Print a message on standard error, with `label` before its first line."""
    flush()
    for line in message.split("\n"):
        write_stderr(_styled_line([label, line], sys.stderr))
        label = ""


def warn(message: str) -> None:
    note(message, Styled("warning: ", "yellow"))


def fail(message: str) -> None:
    note(message, Styled("error: ", "red"))


def plural(count: int, noun: str, several: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else several or noun + 's'}"


@contextmanager
def progress() -> "Iterator[Progress]":
    """A bar on standard error, if that is a terminal and the work outlasts half a second."""
    bar, began = None, time.monotonic()

    def report(phase: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None and sys.stderr.isatty() and time.monotonic() - began > 0.5:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(phase)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], description=phase, completed=done, total=total)

    try:
        yield report
    finally:
        if bar is not None:
            bar.stop()
