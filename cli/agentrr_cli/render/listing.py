"""The list of runs that `ls` prints."""

from collections.abc import Sequence

from agentrr.model import short_id
from agentrr.model.times import format_time
from agentrr.query.scope import ListedRun
from agentrr_cli.render import terminal
from agentrr_cli.render.summary import gist
from agentrr_cli.render.terminal import Styled, abridge, cells

_NARROWEST = 12
_ROOM_FOR_TEXT = 60  # columns; with fewer, the input and outcome get a line of their own
_TEXT_HEADING = "input → outcome"


def print_runs(runs: Sequence[ListedRun]) -> None:
    """A column that no run has a value for is left out."""
    rows = [_facts(run) for run in runs]
    widths = {
        heading: max(len(heading), *(cells(abridge(row[heading], 80)) for row in rows))
        for heading in rows[0]
        if any(row[heading] for row in rows)
    }
    for heading in ("session", "name"):
        excess = sum(widths.values()) + 2 * len(widths) - 2 - terminal.width()
        if excess > 0 and widths.get(heading, 0) > _NARROWEST:
            widths[heading] = max(widths[heading] - excess, _NARROWEST)
    room = terminal.width() - sum(widths.values()) - 2 * len(widths)
    is_one_line = room >= _ROOM_FOR_TEXT

    def line(row: dict[str, str]) -> str:
        return "".join(terminal.pad(abridge(row[h] or "-", w), w + 2) for h, w in widths.items())

    headings = line({heading: heading for heading in widths})
    if is_one_line:
        terminal.say(Styled(headings + _TEXT_HEADING, "bold"))
    else:
        terminal.say(Styled(headings, "bold"))
        terminal.say(Styled(f"  {_TEXT_HEADING}", "bold"))
    for run, row in terminal.until_pipe_closes(zip(runs, rows, strict=True)):
        if is_one_line:
            terminal.say(line(row), _exchange(run, room))
        else:
            terminal.say(line(row))
            terminal.say(Styled(f"  {_exchange(run, terminal.width() - 2)}", "dim"))


def _facts(run: ListedRun) -> dict[str, str]:
    started = "" if run.start_ns is None else format_time(run.start_ns)[:16].replace("T", " ")
    return {
        "id": short_id(run.id),
        "name": run.name or "",
        "started (UTC)": started,
        "session": run.session_id or "",
        "llm": f"{run.llm_calls:3}",
        "tools": f"{run.tool_calls:5}",
    }


def _exchange(run: ListedRun, width: int) -> str:
    asked = ("" if run.origin == "exported" else f"[{run.origin}] ") + (gist(run.input) or "-")
    answered = gist(run.outcome) or "-"
    asked = abridge(asked, max(width - 3 - cells(answered), width * 3 // 5))
    return f"{asked} → {abridge(answered, width - 3 - cells(asked))}"
