"""One changed field: its path, and its old and new values centred on what changed."""

from collections.abc import Sequence

from agentrr.diff.fields import Change, one_sided
from agentrr.model.paths import format_path
from agentrr.model.run import Json
from agentrr.text.jsontext import dumps, is_json
from agentrr.text.words import hunks
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Piece, Styled, abridge

_SHORT = 44  # values up to this long are shown whole
_LONGEST_VALUE = 150
_CONTEXT, _MOST_EDITS = 36, 4


def path_of(change: Change) -> str:
    """Without a leading `output`, which nearly every path has."""
    keys = change.path[1:] if len(change.path) > 1 and change.path[0] == "output" else change.path
    return format_path(keys)


def spelled(value: Json) -> str:
    """A string is quoted only where it could be taken for something else."""
    if isinstance(value, str) and value and value == value.strip() and not is_json(value[:100]):
        return value
    return dumps(value)


def change_pieces(change: Change) -> list[Piece]:
    a, b = spelled(change.a), spelled(change.b)
    if change.path == ("error",) and None in (change.a, change.b):
        return [Styled(abridge(a if change.b is None else b, _LONGEST_VALUE), "red")]
    if change.op == "changed" and "" in (change.a, change.b) and max(len(a), len(b)) > _SHORT:
        return change_pieces(one_sided(change.path, change.a or change.b, int(change.a == "")))
    if change.op == "added":
        return [Styled("added ", "green"), abridge(b, _LONGEST_VALUE)]
    if change.op == "dropped":
        return [Styled("dropped ", "red"), abridge(a, _LONGEST_VALUE)]
    if change.op == "cut":
        lead = f"cut from {len(change.a):,} to {len(change.b):,} characters, ending "
        return [Styled(lead, "red"), f"…{change.b[-_SHORT:]}"]
    if isinstance(change.a, list) and isinstance(change.b, list) and not (change.a and change.b):
        a, b = (
            terminal.plural(len(side), "item") if side else "[]" for side in (change.a, change.b)
        )
    lead_in: list[Piece] = ["reordered "] if change.op == "reordered" else []
    is_text = isinstance(change.a, str) and isinstance(change.b, str)
    if is_text and max(len(a), len(b)) > _SHORT and (edits := _word_edits(change.a, change.b)):
        return edits
    a, b = _from_first_difference(a, b)
    return [*lead_in, Styled(a, "red"), " → ", Styled(b, "green")]


def _from_first_difference(a: str, b: str) -> tuple[str, str]:
    """Abridged, but never so that the two look the same."""
    at = next(
        (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )
    start = at - 20 if at > _LONGEST_VALUE - 30 else 0
    first, second = (abridge("…" * bool(start) + text[start:], _LONGEST_VALUE) for text in (a, b))
    return first, second


def _word_edits(a: str, b: str) -> list[Piece]:
    """`[-old-]{+new+}` amid a little context. Empty if the texts have too little in common."""
    found, kept = hunks(a, b)
    if kept < 0.6:
        return []
    pieces: list[Piece] = []
    space, shown = "", found[:-1][:_MOST_EDITS]
    for same, old, new in shown:
        pieces += _edit(space + same, old, new, is_first=not pieces)
        space = " " * (" " in (old[-1:], new[-1:]) and bool(old.strip() or new.strip()))
    pieces.append(abridge(space + found[len(shown)].same, _CONTEXT))
    if more := len(found) - 1 - len(shown):
        pieces.append(Styled(f" and {terminal.plural(more, 'more change')}", "dim"))
    return pieces


def _edit(before: str, old: str, new: str, is_first: bool) -> list[Piece]:
    if old.strip() or new.strip():
        before += " " * (old[:1] == " " or new[:1] == " ")
        old, new = old.strip(" "), new.strip(" ")
    if len(before) > _CONTEXT * (1 if is_first else 2):
        tail = before[-_CONTEXT:]
        before = ("" if is_first else before[:_CONTEXT]) + "…" + tail[tail.find(" ") + 1 :]
    if len(old) > _LONGEST_VALUE and len(new) > _LONGEST_VALUE:
        old, new = _from_first_difference(old, new)
    pieces: list[Piece] = [before]
    pieces += [Styled(f"[-{abridge(old, _LONGEST_VALUE)}-]", "red")] if old else []
    return pieces + ([Styled(f"{{+{abridge(new, _LONGEST_VALUE)}+}}", "green")] if new else [])


def print_changes(changes: Sequence[Change], indent: int, limit: int | None = None) -> None:
    shown = changes[:limit]
    for change in shown:
        path = Styled(f"{abridge(path_of(change), 100)}  ", "cyan")
        pieces = change_pieces(change)
        size = sum(
            len(piece if isinstance(piece, str) else piece.text) for piece in (path, *pieces)
        )
        if len(pieces) == 3 and pieces[1] == " → " and indent + size > terminal.width():
            terminal.wrap(path, lead=" " * indent)
            terminal.wrap(pieces[0], lead=" " * indent + "  - ")
            terminal.wrap(pieces[2], lead=" " * indent + "  + ")
        else:
            terminal.wrap(path, *pieces, lead=" " * indent, hang=indent + 2)
    if more := len(changes) - len(shown):
        terminal.say(" " * indent, Styled(f"and {terminal.plural(more, 'more field')}", "dim"))
