"""Key bindings, and the page that lists them."""

from textual.binding import Binding

from agentrr_cli.render import terminal

_HELP = {
    "↑ ↓  j k": "move; also PgUp, PgDn, g for the first and G for the last",
    "← →": "the row before or after, from either pane",
    "Tab": "change pane",
    "Enter": "open a run; give a step the whole screen; go to a value's source",
    "Space": "mark a run to compare; fold or unfold a sub-agent or repeats",
    "/": "search; in the list of runs, filter; in blame, type any value",
    "n  N": "next and previous match",
    "f  F": "next and previous failure",
    "w  W": "next and previous write",
    "d  D": "next and previous difference between two runs",
    "c": "the likely cause",
    "v": "the verdict, as bisect-divergence gives it",
    "1  2": "open the left or the right run alone, at this step",
    "b  B": "blame: where this step's values came from; B for the left of two runs",
    "r": "raw: JSON and attachments exactly as recorded",
    "Esc": "back; from a run, the list of runs",
    "q": "quit",
}


def key(keys: str, action: str, label: str = "", shown_as: str | None = None) -> Binding:
    """A key with a label is in the footer. Priority makes keys act in the order typed: without it,
    text typed quickly after `/` would be taken for commands."""
    return Binding(keys, action, label, show=bool(label), key_display=shown_as, priority=True)


def print_keys() -> None:
    for keys, meaning in _HELP.items():
        terminal.field(keys, meaning, column=10)
