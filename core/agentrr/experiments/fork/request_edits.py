"""Edit a request on its way out, and find the parent's model call that it corresponds to."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from rapidfuzz import fuzz

from agentrr.diff.requests import turns
from agentrr.experiments.fork.plan import ParameterEdit, RequestEdit, TextEdit
from agentrr.model import Json, Span
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.server.exchange import Request
from agentrr.text.jsontext import dump_bytes


class TurnMatcher:
    """Finds the parent's call at the same turn, since an edited request matches no recording."""

    def __init__(self, calls: Sequence[Span]) -> None:
        self._calls = calls
        self._free: dict[Hashable, list[Span]] | None = None

    def take(self, asked: Span) -> Span | None:
        if self._free is None:
            self._free = defaultdict(list)
            for call in self._calls:
                self._free[_turn(call)].append(call)
        candidates, first = self._free[_turn(asked)], _first_messages(asked)
        best = max(
            candidates, key=lambda call: fuzz.ratio(_first_messages(call), first), default=None
        )
        if best is not None:
            candidates.remove(best)
        return best


def _turn(call: Span) -> Hashable:
    replies = [message for message in turns(call) if message.role == "assistant"]
    names = [str(p.name) for m in replies[-1:] for p in m.parts if p.type == "tool_call"]
    return len(replies), tuple(sorted(names))


def _first_messages(call: Span) -> str:
    return "\n".join(m.text[:2000] for m in turns(call)[:2] if m.role in ("system", "user"))


def apply_edits(
    request: Request, edits: Sequence[RequestEdit], adapter: ProtocolAdapter
) -> list[RequestEdit]:
    """Change `request` in place. Returns the edits that now hold in it."""
    if request.api is None:
        return []
    path, document = request.path, request.document
    applied: list[RequestEdit] = []
    for edit in edits:
        if isinstance(edit, ParameterEdit):
            request.api.set_parameter(request, edit.name, edit.value)
            applied.append(edit)
        else:
            found: list[str] = []
            request.document = _with_text_edit(request.document, edit, found)
            if found:
                applied.append(edit)
    if (request.path, request.document) != (path, document):
        request.body = dump_bytes(request.document)
        sent = adapter.read_request(request.method, request.path, request.body).step
        for name in ("model", "params", "tools", "history"):
            setattr(request.step, name, getattr(sent, name))
    return applied


def _with_text_edit(value: Json, edit: TextEdit, found: list[str]) -> Json:
    if isinstance(value, dict):
        return {key: _with_text_edit(inner, edit, found) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_text_edit(inner, edit, found) for inner in value]
    if not isinstance(value, str) or (edit.old not in value and edit.new not in value):
        return value
    found.append(value)
    # The agent may say it the wanted way already, and one text may be a part of the other.
    is_done = edit.new in value and (edit.old in edit.new or edit.old not in value)
    return value if is_done else value.replace(edit.old, edit.new)
