"""Change a request on its way out, and know which of the parent's model calls it stands for."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from rapidfuzz import fuzz

from agentrr.experiments.fork.plan import Rewording, Setting
from agentrr.model.run import Json, Span
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.matching.request_fields import turns
from agentrr.replay.server.exchange import Request
from agentrr.text.jsontext import dump_bytes


class Places:
    """After an edit a request no longer matches its recording, but it is at the same turn."""

    def __init__(self, calls: Sequence[Span]) -> None:
        self._calls = calls
        self._free: dict[Hashable, list[Span]] | None = None

    def take(self, asked: Span) -> Span | None:
        if self._free is None:
            self._free = defaultdict(list)
            for call in self._calls:
                self._free[_turn(call)].append(call)
        candidates, opening = self._free[_turn(asked)], _opening(asked)
        best = max(candidates, key=lambda call: fuzz.ratio(_opening(call), opening), default=None)
        if best is not None:
            candidates.remove(best)
        return best


def _turn(call: Span) -> Hashable:
    replies = [message for message in turns(call) if message.role == "assistant"]
    names = [str(p.name) for m in replies[-1:] for p in m.parts if p.type == "tool_call"]
    return len(replies), tuple(sorted(names))


def _opening(call: Span) -> str:
    return "\n".join(m.text[:2000] for m in turns(call)[:2] if m.role in ("system", "user"))


def rewrite(
    request: Request, rewrites: Sequence[Setting | Rewording], wiring: ProtocolAdapter
) -> list[Setting | Rewording]:
    """Change `request` in place. Returns the rewrites that now hold in it."""
    if request.api is None:
        return []
    path, document = request.path, request.document
    applied: list[Setting | Rewording] = []
    for item in rewrites:
        if isinstance(item, Setting):
            request.api.set_parameter(request, item.name, item.value)
            applied.append(item)
        else:
            found: list[str] = []
            request.document = _reworded(request.document, item, found)
            if found:
                applied.append(item)
    if (request.path, request.document) != (path, document):
        request.body = dump_bytes(request.document)
        sent = wiring.read_request(request.method, request.path, request.body).step
        for name in ("model", "params", "tools", "history"):
            setattr(request.step, name, getattr(sent, name))
    return applied


def _reworded(value: Json, item: Rewording, found: list[str]) -> Json:
    if isinstance(value, dict):
        return {key: _reworded(inner, item, found) for key, inner in value.items()}
    if isinstance(value, list):
        return [_reworded(inner, item, found) for inner in value]
    if not isinstance(value, str) or (item.old not in value and item.new not in value):
        return value
    found.append(value)
    # The agent may say it the wanted way already, and one text may be a part of the other.
    is_done = item.new in value and (item.old in item.new or item.old not in value)
    return value if is_done else value.replace(item.old, item.new)
