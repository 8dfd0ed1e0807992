"""Pair the fields of a request with those of a recorded one, as far as the trace has them.

What a trace dropped is left unchecked, and the rest is compared in its normal form. Where the
wire bytes were kept, no such allowance is made.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from agentrr.diff import requests
from agentrr.diff.fields import paired
from agentrr.diff.vocabulary import SAMPLING_PARAMS
from agentrr.model import Json, Message, Part, Run, Span, gaps, text_in
from agentrr.model.paths import Keys
from agentrr.text.jsontext import dumps, parsed
from agentrr.text.subsequence import common_subsequence

_SNAPSHOT = re.compile(r"-\d{4}-?\d\d-?\d\d$")
_LOST_ROLE = "unknown"
_DEFINITION = ("name", "description", "parameters")  # a trace may add a framework's own keys
PINNED_PREFIX = "pinned."  # starts the run attribute for a parameter that `record` overrode


class RequestField(NamedTuple):
    """One field's payload text on each side. None means that it is absent."""

    keys: Keys
    recorded: str | None
    asked: str | None


@dataclass
class PairedFields:
    fields: list[RequestField] = field(default_factory=list)
    unchecked: set[str] = field(default_factory=set)  # what was sent, and the trace cannot confirm


class RequestPairer:
    def __init__(self, run: Run) -> None:
        steps = run.steps
        self._errors = {step.call_id: step.error for step in steps if step.error and step.call_id}
        self._text_by_call = {
            call.id: text_in(step.reply or ()) for step in steps for call in step.calls if call.id
        }
        self._pinned = {
            key.removeprefix(PINNED_PREFIX)
            for key in run.attributes
            if key.startswith(PINNED_PREFIX)
        }
        self._messages: dict[tuple[Keys, Message, Message, bool], PairedFields] = {}

    def pair(self, recorded: Span, asked: Span, sent: Sequence[Message]) -> PairedFields:
        """`sent` is `turns(asked)`, which the caller has at hand for every candidate."""
        pairing, exact = PairedFields(), recorded.wire is not None
        _model(pairing, recorded, asked, exact)
        stored = recorded.params or {}
        pins = {name: stored[name] for name in self._pinned & stored.keys()}
        _params(pairing, stored, (asked.params or {}) | pins, exact)
        if recorded.tools is None and not exact:
            pairing.unchecked |= {"tools"} if asked.tools else set()
        else:
            partial = gaps.DROPPED in recorded.gaps or gaps.CUT_INPUT in recorded.gaps
            pairing.fields += _tools(recorded.tools, asked.tools, exact, partial)
        if recorded.history is None and not exact:
            pairing.unchecked.add("messages")
        else:
            self._history(pairing, requests.turns(recorded), sent, exact)
        pairing.unchecked |= {
            gaps.describe(gap) for gap in (gaps.CUT_INPUT, gaps.REDACTED) if gap in recorded.gaps
        }
        return pairing

    def _history(
        self, pairing: PairedFields, stored: Sequence[Message], sent: Sequence[Message], exact: bool
    ) -> None:
        if any(message.role == _LOST_ROLE for message in stored):
            pairing.unchecked.add("messages that the trace lost")
        for at, one, other in _aligned(stored, sent):
            is_system = at == 0 and any(m and m.role == "system" for m in (one, other))
            keys: Keys = ("system",) if is_system else ("messages", at)
            if one is None or other is None:
                pairing.fields.append(RequestField(keys, _summary(one), _summary(other)))
                continue
            key = keys, one, other, exact
            found = self._messages.get(key) or self._messages.setdefault(key, self._message(*key))
            pairing.fields += found.fields
            pairing.unchecked |= found.unchecked

    def _message(self, keys: Keys, stored: Message, sent: Message, exact: bool) -> PairedFields:
        pairing = PairedFields([RequestField((*keys, "role"), stored.role, sent.role)])
        calls = [
            [part for part in side.parts if part.type == "tool_call"] for side in (stored, sent)
        ]
        before, now = _text(stored), _text(sent)
        error = self._errors.get(stored.parts[0].id or "") if stored.role == "tool" else None
        if any(part.type == "missing" or part.content is None for part in stored.parts):
            pairing.unchecked.add("messages that the trace lost")
            return pairing
        if error and error in now and (not exact or "Traceback" in before):
            now = before  # an error is recorded bare, and sent in the framework's wrapping
        elif calls[0] and not before and not exact:
            before = self._text_by_call.get(calls[0][0].id or "", "") if now else ""
        pairing.fields.append(RequestField(keys, before, now))
        if any(calls):
            pairing.fields.append(RequestField((*keys, "calls"), *map(calls_json, calls)))
        for kind, name in (("reasoning", "reasoning"), ("other", "attachments")):
            one, other = ([p.content for p in m.parts if p.type == kind] for m in (stored, sent))
            if (exact and (one or other)) or (one and (one == other or kind == "reasoning")):
                pairing.fields.append(RequestField((*keys, name), dumps(one), dumps(other)))
            elif one or other:
                pairing.unchecked.add(name)
        return pairing


def could_fit(stored: Sequence[Message], sent: Sequence[Message]) -> bool:
    return len(stored) in (0, len(sent)) or any(message.role == _LOST_ROLE for message in stored)


def calls_json(calls: Sequence[Part]) -> str:
    """Tool calls as JSON by tool name, without their ids, which are noise."""
    by_name: dict[str, list[Json]] = {}
    for call in calls:
        by_name.setdefault(str(call.name), []).append(parsed(call.content or "{}"))
    return dumps({name: each[0] if len(each) == 1 else each for name, each in by_name.items()})


def _text(message: Message) -> str:
    return "\n".join(p.content or "" for p in message.parts if p.type in ("text", "tool_result"))


def _summary(message: Message | None) -> str | None:
    if message is None:
        return None
    calls = [part for part in message.parts if part.type == "tool_call"]
    return f"{message.role}: {_text(message) or calls_json(calls)}"


def _aligned(
    stored: Sequence[Message], sent: Sequence[Message]
) -> Iterator[tuple[int, Message | None, Message | None]]:
    lost = [at for at, message in enumerate(stored) if message.role == _LOST_ROLE]
    tail = len(stored) - lost[-1] - 1 if lost else 0
    pairs: Sequence[tuple[int | None, int | None]]
    if lost and lost[0] + tail <= len(sent):
        pairs = [(at, at) for at in range(lost[0])]
        pairs += [(len(stored) - back, len(sent) - back) for back in range(tail, 0, -1)]
    elif len(stored) == len(sent):
        pairs = list(enumerate(_result_order(stored, sent)))
    else:
        marks = ([(m.role, m.parts[0].id if m.parts else None) for m in s] for s in (stored, sent))
        pairs = list(paired(common_subsequence(*marks), len(stored), len(sent)))
    for i, j in pairs:
        at = (i or 0) if j is None else j
        yield at, None if i is None else stored[i], None if j is None else sent[j]


def _result_order(stored: Sequence[Message], sent: Sequence[Message]) -> list[int]:
    """The results of parallel calls come in any order; their ids say which is which."""
    order = list(range(len(sent)))
    for is_results, group in groupby(
        order[:], lambda at: stored[at].role == sent[at].role == "tool"
    ):
        if is_results and len(places := list(group)) > 1:
            where = {sent[at].parts[0].id: at for at in places}
            wanted = [where.get(stored[at].parts[0].id, -1) for at in places]
            if sorted(wanted) == places:
                order[places[0] : places[-1] + 1] = wanted
    return order


def _model(pairing: PairedFields, recorded: Span, asked: Span, exact: bool) -> None:
    stored, sent = recorded.model, asked.model
    if not exact and stored != sent:
        may_be_reported = recorded.response_model in (None, stored)
        if stored is None or (may_be_reported and _SNAPSHOT.sub("", stored) == sent):
            pairing.unchecked.add("model")
            return
        if stored.endswith((f"/{sent}", f":{sent}")):  # with the provider in front
            sent = stored
    pairing.fields.append(RequestField(("model",), stored, sent))


def _params(
    pairing: PairedFields, stored: dict[str, Json], sent: dict[str, Json], exact: bool
) -> None:
    if not exact:
        stored, sent = requests.normal_params(stored), requests.normal_params(sent)
    for name in sorted(stored.keys() | sent.keys()):
        one, other = stored.get(name), sent.get(name)
        if not exact and other is None and name not in SAMPLING_PARAMS:
            continue
        if (
            not exact
            and other is not None
            and (one is None or not requests.are_comparable(one, other))
        ):
            pairing.unchecked.add(name)
            continue
        one = one if exact else _with_wire_names(one, other)
        texts = (None if side is None else dumps(side) for side in (one, other))
        pairing.fields.append(RequestField(("params", name), *texts))


def _with_wire_names(stored: Json, sent: Json) -> Json:
    """Tracers dump an SDK's objects, which spell `schema` as `schema_` and have unset fields."""
    if not isinstance(stored, dict) or not isinstance(sent, dict):
        return stored
    named = {
        k if k in sent or k.removesuffix("_") not in sent else k[:-1]: v for k, v in stored.items()
    }
    return {
        k: _with_wire_names(v, sent.get(k)) for k, v in named.items() if v is not None or k in sent
    }


@lru_cache(maxsize=64)
def _tools(stored: str | None, sent: str | None, exact: bool, partial: bool) -> list[RequestField]:
    before, now = requests.tools_by_name(stored), requests.tools_by_name(sent)
    fields = []
    for name in before | ({} if partial else now):
        one, other = before.get(name), now.get(name)
        if not exact and one is not None and other is not None:
            other = requests.without_schema_details(
                {key: value for key, value in other.items() if key in one}
            )
            one = requests.without_schema_details(
                {
                    key: value
                    for key, value in one.items()
                    if key in other or (value and key in _DEFINITION)
                }
            )
        texts = (None if side is None else dumps(side) for side in (one, other))
        fields.append(RequestField(("tools", name), *texts))
    return fields
