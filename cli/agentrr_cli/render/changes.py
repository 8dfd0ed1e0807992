"""One changed field: its path, and its old and new values centred on what changed."""

from collections.abc import Sequence
from typing import NamedTuple

from agentrr.diff.fields import Change, one_sided
from agentrr.model import Json
from agentrr.model.paths import format_path
from agentrr.text.jsontext import dumps, is_json
from agentrr.text.words import hunks
from agentrr_cli.render import terminal
from agentrr_cli.render.invisible import contrasted, visible
from agentrr_cli.render.terminal import Piece, Styled, abridge, plural

_SHORT = 44  # values up to this long are shown whole
_LONGEST_VALUE = 150
_CONTEXT, _MOST_EDITS = 36, 4


class ChangeText(NamedTuple):
    path: Styled
    value: list[Piece]
    old_and_new: tuple[Styled, Styled] | None = None  # if the value may be split over two lines

    @property
    def line(self) -> list[Piece]:
        return [self.path, *self.value]


def spelled(value: Json) -> str:
    """A string is quoted only where it could be taken for something else."""
    if isinstance(value, str) and value and value == value.strip() and not is_json(value[:100]):
        return value
    return dumps(value)


def change_text(change: Change) -> ChangeText:
    # Nearly every path starts with `output`, so that is left out.
    keys = change.path[1:] if len(change.path) > 1 and change.path[0] == "output" else change.path
    path = Styled(f"{abridge(format_path(keys), 100)}  ", "cyan")
    if edit := _edit_pieces(change):
        return ChangeText(path, edit)
    a, b = spelled(change.a), spelled(change.b)
    if isinstance(change.a, list) and isinstance(change.b, list) and not (change.a and change.b):
        a, b = (plural(len(side), "item") if side else "[]" for side in (change.a, change.b))
    a, b = told_apart(a, b)
    old, new = Styled(a, "red"), Styled(b, "green")
    if change.op == "reordered":
        return ChangeText(path, ["reordered ", old, " → ", new])
    return ChangeText(path, [old, " → ", new], (old, new))


def _edit_pieces(change: Change) -> list[Piece]:
    """The change as an edit. Empty if it reads better as an old and a new value."""
    a, b = spelled(change.a), spelled(change.b)
    is_long = max(len(a), len(b)) > _SHORT
    if change.path == ("error",) and None in (change.a, change.b):
        return [Styled(abridge(a if change.b is None else b, _LONGEST_VALUE), "red")]
    if change.op == "changed" and "" in (change.a, change.b) and is_long:
        return _edit_pieces(one_sided(change.path, change.a or change.b, int(change.a == "")))
    if change.op == "added":
        return [Styled("added ", "green"), abridge(b, _LONGEST_VALUE)]
    if change.op == "dropped":
        return [Styled("dropped ", "red"), abridge(a, _LONGEST_VALUE)]
    if change.op == "cut":
        lead = f"cut from {len(change.a):,} to {len(change.b):,} characters, ending "
        return [Styled(lead, "red"), f"…{change.b[-_SHORT:]}"]
    if isinstance(change.a, str) and isinstance(change.b, str) and is_long:
        return _word_edits(change.a, change.b)
    return []


def told_apart(a: str, b: str, limit: int = _LONGEST_VALUE) -> tuple[str, str]:
    """Each abridged to `limit`, but never so that the two look the same."""
    a, b = visible(a), visible(b)
    shorter = min(len(a), len(b))
    at = next((at for at in range(shorter) if a[at] != b[at]), shorter)
    if terminal.cells(a[:at]) > limit - min(30, limit // 2):
        start = max(at - min(20, limit // 4), 0)
        a, b = "…" + a[start:], "…" + b[start:]
    a, b = contrasted(a, b)
    return abridge(a, limit), abridge(b, limit)


def _word_edits(a: str, b: str) -> list[Piece]:
    """`[-old-]{+new+}` amid a little context. Empty if the texts have too little in common."""
    found, kept = hunks(a, b)
    if kept < 0.6:
        return []
    pieces: list[Piece] = []
    space, shown = "", found[:-1][:_MOST_EDITS]
    for same, old, new in shown:
        pieces += _edit(space + same, old, new, is_first=not pieces)
        space = " " if " " in (old[-1:], new[-1:]) and (old.strip() or new.strip()) else ""
    pieces.append(abridge(space + found[len(shown)].same, _CONTEXT))
    if more := len(found) - 1 - len(shown):
        pieces.append(Styled(f" and {plural(more, 'more change')}", "dim"))
    return pieces


def _edit(before: str, old: str, new: str, is_first: bool) -> list[Piece]:
    if old.strip() or new.strip():
        before += " " if " " in (old[:1], new[:1]) else ""
        old, new = old.strip(" "), new.strip(" ")
    if len(before) > _CONTEXT * (1 if is_first else 2):
        tail = before[-_CONTEXT:]
        before = ("" if is_first else before[:_CONTEXT]) + "…" + tail[tail.find(" ") + 1 :]
    old, new = told_apart(old, new)
    pieces: list[Piece] = [before]
    pieces += [Styled(f"[-{old}-]", "red")] if old else []
    return pieces + ([Styled(f"{{+{new}+}}", "green")] if new else [])


def more_fields(count: int) -> Styled:
    return Styled(f"and {plural(count, 'more field')}", "dim")


def print_changes(changes: Sequence[Change], indent: int, limit: int | None = None) -> None:
    shown, lead = changes[:limit], " " * indent
    for text in map(change_text, shown):
        size = sum(len(piece if isinstance(piece, str) else piece.text) for piece in text.line)
        if text.old_and_new and indent + size > terminal.width():
            terminal.wrap(text.path, lead=lead)
            for sign, value in zip("-+", text.old_and_new, strict=True):
                terminal.wrap(value, lead=f"{lead}  {sign} ")
        else:
            terminal.wrap(*text.line, lead=lead, hang=indent + 2)
    if more := len(changes) - len(shown):
        terminal.say(lead, more_fields(more))
