"""Set a request beside a recorded one, piece by piece, as far as the trace recorded it.

Traces lose and respell things. Each allowance for that is made here, and none where the wire
bytes were kept.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from agentrr.diff.fields import paired
from agentrr.model import gaps
from agentrr.model.paths import Keys
from agentrr.model.run import Json, Message, Part, Run, Span, text_in
from agentrr.text.jsontext import dumps, parsed
from agentrr.text.words import common_subsequence

# Frameworks log settings that they never send. Of these, though, the absence is a change.
_SAMPLING = ("temperature", "top_p", "seed", "max_tokens")
# What frameworks add to a tool's schema, or take from it, on its way to the wire.
_SCHEMA_TRIMMINGS = ("title", "additionalProperties", "$schema", "strict")
_SNAPSHOT = re.compile(r"-\d{4}-?\d\d-?\d\d$")
_LOST = "unknown"
PINNED = "pinned."  # starts the run attribute for a parameter that `record` overrode


class RequestField(NamedTuple):
    """Payload text on each side. None is absence."""

    keys: Keys
    recorded: str | None
    asked: str | None


@dataclass
class Pairing:
    pieces: list[RequestField] = field(default_factory=list)
    unchecked: set[str] = field(default_factory=set)  # what was sent, and the trace cannot confirm


class Pairer:
    def __init__(self, run: Run) -> None:
        steps = run.steps
        self._errors = {step.call_id: step.error for step in steps if step.error and step.call_id}
        self._said_with = {
            call.id: text_in(step.reply or ()) for step in steps for call in step.calls if call.id
        }
        self._pinned = {
            key.removeprefix(PINNED) for key in run.attributes if key.startswith(PINNED)
        }
        self._messages: dict[tuple[Keys, Message, Message, bool], Pairing] = {}

    def pair(self, recorded: Span, asked: Span, sent: Sequence[Message]) -> Pairing:
        """`sent` is `turns(asked)`, which the caller has at hand for every candidate."""
        pairing, exact = Pairing(), recorded.wire is not None
        _model(pairing, recorded, asked, exact)
        kept = recorded.params or {}
        pins = {name: kept[name] for name in self._pinned & kept.keys()}
        _params(pairing, kept, (asked.params or {}) | pins, exact)
        if recorded.tools is None and not exact:
            pairing.unchecked |= {"tools"} if asked.tools else set()
        else:
            partial = gaps.DROPPED in recorded.gaps or gaps.CUT_INPUT in recorded.gaps
            pairing.pieces += _tools(recorded.tools, asked.tools, exact, partial)
        if recorded.history is None and not exact:
            pairing.unchecked.add("messages")
        else:
            self._history(pairing, turns(recorded), sent, exact)
        pairing.unchecked |= {
            gaps.describe(gap) for gap in (gaps.CUT_INPUT, gaps.REDACTED) if gap in recorded.gaps
        }
        return pairing

    def _history(
        self, pairing: Pairing, kept: Sequence[Message], sent: Sequence[Message], exact: bool
    ) -> None:
        if any(message.role == _LOST for message in kept):
            pairing.unchecked.add("messages that the trace lost")
        for at, one, other in _aligned(kept, sent):
            is_system = at == 0 and any(m and m.role == "system" for m in (one, other))
            keys: Keys = ("system",) if is_system else ("messages", at)
            if one is None or other is None:
                pairing.pieces.append(RequestField(keys, _summary(one), _summary(other)))
                continue
            key = keys, one, other, exact
            found = self._messages.get(key) or self._messages.setdefault(key, self._message(*key))
            pairing.pieces += found.pieces
            pairing.unchecked |= found.unchecked

    def _message(self, keys: Keys, kept: Message, sent: Message, exact: bool) -> Pairing:
        pairing = Pairing([RequestField((*keys, "role"), kept.role, sent.role)])
        calls = [[part for part in side.parts if part.type == "tool_call"] for side in (kept, sent)]
        before, now = _said(kept), _said(sent)
        error = self._errors.get(kept.parts[0].id or "") if kept.role == "tool" else None
        if any(part.type == "missing" or part.content is None for part in kept.parts):
            pairing.unchecked.add("messages that the trace lost")
            return pairing
        if error and error in now and (not exact or "Traceback" in before):
            now = before  # an error is recorded bare, and sent in the framework's wrapping
        elif calls[0] and not before and not exact:
            before = self._said_with.get(calls[0][0].id or "", "") if now else ""
        pairing.pieces.append(RequestField(keys, before, now))
        if any(calls):
            pairing.pieces.append(RequestField((*keys, "calls"), *map(spelled_calls, calls)))
        for kind, name in (("reasoning", "reasoning"), ("other", "attachments")):
            one, other = ([p.content for p in m.parts if p.type == kind] for m in (kept, sent))
            if (exact and (one or other)) or (one and (one == other or kind == "reasoning")):
                pairing.pieces.append(RequestField((*keys, name), dumps(one), dumps(other)))
            elif one or other:
                pairing.unchecked.add(name)
        return pairing


def turns(step: Span) -> list[Message]:
    """A request's messages. Exporters group and split a speaker's messages as they please."""
    merged: list[Message] = []
    for role, group in groupby(step.history.messages() if step.history else (), _role):
        messages = list(group)
        if role == "tool" or len(messages) == 1:
            merged += messages
        else:
            merged.append(Message(role, tuple(part for m in messages for part in m.parts)))
    return merged


def could_fit(kept: Sequence[Message], sent: Sequence[Message]) -> bool:
    return len(kept) in (0, len(sent)) or any(message.role == _LOST for message in kept)


def spelled_calls(calls: Sequence[Part]) -> str:
    """Without their ids, which are noise, and in an order of their own."""
    by_name: dict[str, list[Json]] = {}
    for call in calls:
        by_name.setdefault(str(call.name), []).append(parsed(call.content or "{}"))
    return dumps({name: each[0] if len(each) == 1 else each for name, each in by_name.items()})


def _role(message: Message) -> str:
    return message.role


def _said(message: Message) -> str:
    return "\n".join(p.content or "" for p in message.parts if p.type in ("text", "tool_result"))


def _summary(message: Message | None) -> str | None:
    if message is None:
        return None
    calls = [part for part in message.parts if part.type == "tool_call"]
    return f"{message.role}: {_said(message) or spelled_calls(calls)}"


def _aligned(
    kept: Sequence[Message], sent: Sequence[Message]
) -> Iterator[tuple[int, Message | None, Message | None]]:
    lost = [at for at, message in enumerate(kept) if message.role == _LOST]
    tail = len(kept) - lost[-1] - 1 if lost else 0
    pairs: Sequence[tuple[int | None, int | None]]
    if lost and lost[0] + tail <= len(sent):
        pairs = [(at, at) for at in range(lost[0])]
        pairs += [(len(kept) - back, len(sent) - back) for back in range(tail, 0, -1)]
    elif len(kept) == len(sent):
        pairs = list(enumerate(_result_order(kept, sent)))
    else:
        marks = ([(m.role, m.parts[0].id if m.parts else None) for m in s] for s in (kept, sent))
        pairs = list(paired(common_subsequence(*marks), len(kept), len(sent)))
    for i, j in pairs:
        at = (i or 0) if j is None else j
        yield at, None if i is None else kept[i], None if j is None else sent[j]


def _result_order(kept: Sequence[Message], sent: Sequence[Message]) -> list[int]:
    """The results of parallel calls come in any order; their ids say which is which."""
    order = list(range(len(sent)))
    for is_results, group in groupby(order[:], lambda at: kept[at].role == sent[at].role == "tool"):
        if is_results and len(places := list(group)) > 1:
            where = {sent[at].parts[0].id: at for at in places}
            wanted = [where.get(kept[at].parts[0].id, -1) for at in places]
            if sorted(wanted) == places:
                order[places[0] : places[-1] + 1] = wanted
    return order


def _model(pairing: Pairing, recorded: Span, asked: Span, exact: bool) -> None:
    kept, sent = recorded.model, asked.model
    if not exact and kept != sent:
        may_be_reported = recorded.response_model in (None, kept)
        if kept is None or (may_be_reported and _SNAPSHOT.sub("", kept) == sent):
            pairing.unchecked.add("model")
            return
        if kept.endswith((f"/{sent}", f":{sent}")):  # with the provider in front
            sent = kept
    pairing.pieces.append(RequestField(("model",), kept, sent))


def _params(pairing: Pairing, kept: dict[str, Json], sent: dict[str, Json], exact: bool) -> None:
    for name in sorted(kept.keys() | sent.keys()):
        one, other = kept.get(name), sent.get(name)
        if not exact:
            if one is None or (other is None and name not in _SAMPLING):
                pairing.unchecked |= set() if other is None else {name}
                continue
            one, other = _respelled(parsed(one), other)
            if one is None:
                pairing.unchecked.add(name)
                continue
        texts = (None if side is None else dumps(side) for side in (one, other))
        pairing.pieces.append(RequestField(("params", name), *texts))


def _respelled(kept: Json, sent: Json) -> tuple[Json, Json]:
    """Both in one spelling, or None where a framework's own form says nothing of the wire's."""
    if isinstance(kept, str) and isinstance(sent, dict):
        return (kept, kept) if kept == sent.get("type") else (None, None)
    if isinstance(kept, list) and isinstance(sent, str):
        return kept, [sent]
    if isinstance(kept, str) and not isinstance(sent, str) and kept.lower() == dumps(sent):
        return sent, sent
    if isinstance(kept, dict) and isinstance(sent, dict) and kept.keys() != sent.keys():
        return None, None
    return kept, sent


@lru_cache(maxsize=64)
def _tools(kept: str | None, sent: str | None, exact: bool, partial: bool) -> list[RequestField]:
    before, now = definitions(kept), definitions(sent)
    pieces = []
    for name in before | ({} if partial else now):
        one, other = before.get(name), now.get(name)
        if not exact and one is not None and other is not None:
            other = _trimmed({key: value for key, value in other.items() if key in one})
            one = _trimmed({key: value for key, value in one.items() if value or key in other})
        texts = (None if side is None else dumps(side) for side in (one, other))
        pieces.append(RequestField(("tools", name), *texts))
    return pieces


def definitions(tools: str | None) -> dict[str, dict[str, Json]]:
    listed = parsed(tools)
    found = [tool for tool in listed if isinstance(tool, dict)] if isinstance(listed, list) else []
    return {str(tool.get("name") or tool.get("type")): tool for tool in found}


def _trimmed(schema: Json) -> Json:
    if isinstance(schema, dict):
        return {
            key: _trimmed(value)
            for key, value in schema.items()
            if key not in _SCHEMA_TRIMMINGS or isinstance(value, dict)
        }
    return [_trimmed(item) for item in schema] if isinstance(schema, list) else schema
