"""What every API takes from a step to rebuild its reply. What cannot be kept is `Unservable`."""

from collections.abc import Mapping

import msgspec

from agentrr.model import Json, Part, Span
from agentrr.replay.server.exchange import Unservable
from agentrr.text.jsontext import parsed
from agentrr_formats.messages.bodies import STOP_SEQUENCE, finish_reason
from agentrr_formats.messages.chat import CHOICE
from agentrr_formats.protocols.events import Object, fields

# These say no more than the reply's own parts do.
_ORDINARY_ENDS = {
    *("stop", "tool_calls", "complete", "finish", "eos", "end", "success"),
    *("unknown", "unspecified", "finish_reason_unspecified", "none", "null"),
}


def response_id(step: Span, prefix: str) -> str:
    return step.response_id or f"{prefix}agentrr{step.seq or 0}"


def call_id(step: Span, part: Part, index: int, prefix: str) -> str:
    return part.id or f"{prefix}agentrr{step.seq or 0}_{index}"


def model_name(step: Span, request: Object) -> Json:
    return step.response_model or step.model or request.get("model", "")


def details_of(part: Part) -> Object:
    return fields(parsed(part.details))


def arguments_of(call: Part) -> Object:
    """For an API whose calls hold an object, and not its text."""
    if not isinstance(arguments := parsed(call.content or "{}"), dict):
        raise Unservable(f"the arguments of its call of {call.name} are not a JSON object")
    return arguments


def other_block(part: Part, typed: bool) -> Object:
    """A block that was kept whole. `typed` says whether this API's blocks state their type."""
    block = fields(parsed(part.content))
    if part.type != "other" or not block or ("type" in block) != typed or part.name == CHOICE:
        raise unservable(part)
    return block


def unservable(part: Part) -> Unservable:
    kind = part.name or fields(parsed(part.content)).get("type") or part.type
    return Unservable(f"its reply has a part ({kind}) that cannot be rebuilt in this API")


def stop_reason(step: Span, spellings: Mapping[str, str]) -> str | None:
    """Why the reply ended, in an API's own word. None if it simply came to its end."""
    reason = step.finish_reason
    return None if not reason or reason in _ORDINARY_ENDS else spellings.get(reason, reason)


def stop_sequence(step: Span) -> str | bool:
    """The sequence that ended the reply; True if the trace does not say which; else False."""
    found, given = step.attributes.get(STOP_SEQUENCE), (step.params or {}).get("stop")
    if found is True and isinstance(given, list) and len(given) == 1:
        found = given[0]
    return found if isinstance(found, str) else bool(found)


def choices_of(step: Span, wanted: Json) -> list[Span]:
    """The step once for each of its choices, of which the request has `wanted`."""
    parts = step.reply or ()
    further = [part for part in parts if part.type == "other" and part.name == CHOICE]
    choices = [msgspec.structs.replace(step, reply=tuple(p for p in parts if p not in further))]
    for index, part in enumerate(further, 1):
        choice = fields(parsed(part.content))
        try:
            reply = msgspec.convert(choice.get("parts"), tuple[Part, ...])
        except msgspec.ValidationError:
            raise Unservable(f"its choice {index + 1} cannot be read") from None
        reason = finish_reason(choice.get("finish_reason"))
        choices.append(msgspec.structs.replace(step, reply=reply, finish_reason=reason))
    if isinstance(wanted, int) and len(choices) < wanted:
        raise Unservable(f"{wanted} choices are asked for, and the trace has {len(choices)}")
    return choices
