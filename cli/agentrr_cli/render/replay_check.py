"""What `replay --check` found."""

from dataclasses import asdict

from agentrr.model import Json, Run
from agentrr.replay.check import ReplayCheck
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Styled, plural

_WORDS = {
    "wire": Styled("served as recorded, byte for byte", "green"),
    "rebuilt": Styled("served, rebuilt from the trace", "green"),
    "stand_in": Styled("served by a stand-in", "green"),
    "filled": Styled("runs with no network; the model gets the recorded result", "yellow"),
    "live": Styled("runs for real", "yellow"),
    "own": Styled("not served; the agent's own code does it again", "yellow"),
    "skipped": Styled("not needed", "dim"),
    "missing": Styled("missing", "red"),
}
_WIDEST_LABEL = 32


def check_document(check: ReplayCheck) -> dict[str, Json]:
    return {
        "ok": check.ok,
        "missing": check.missing,
        "steps": list(map(asdict, check.steps)),
        "runs_for_real": check.runs_for_real,
        "assumes_stand_ins": check.assumes_stand_ins,
    }


def print_check(run: Run, check: ReplayCheck) -> None:
    rows = check.steps
    column = min(max((terminal.cells(row.step) for row in rows), default=0), _WIDEST_LABEL) + 2
    for row in rows:
        notes = f": {'; '.join(row.notes)}" if row.notes else ""
        terminal.field(row.step, _WORDS[row.status], notes, column=column)
    if rows:
        terminal.say()
    if check.ok:
        terminal.wrap(Styled(f"All of {run.title} can be replayed.", "bold"))
    elif check.missing:
        problem = f"{plural(check.missing, 'step')} of {len(rows):,} cannot be served"
        terminal.wrap(Styled(f"A replay of {run.title} would stop short: {problem}.", "bold"))
    else:
        terminal.wrap(Styled(f"{run.title} has no recorded answer to serve.", "bold"))
    if check.assumes_stand_ins:
        terminal.wrap(
            "That assumes a stand-in for each tool. To look for them, give --offline and the "
            "agent's command; a tool behind MCP needs `agentrr mcp`."
        )
    if check.runs_for_real:
        terminal.wrap(
            Styled(
                f"The agent's own code runs these again: {', '.join(check.runs_for_real)}.",
                "yellow",
            ),
        )
        terminal.wrap(
            "To stand in for one, give --tool NAME. Only --offline keeps it off the network."
        )
