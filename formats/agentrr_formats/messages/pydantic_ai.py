"""Pydantic AI's own messages, which it saves and which some platforms record in spans."""

from agentrr.model import Json, Message, Part
from agentrr.text.jsontext import dumps, parsed, text_of
from agentrr_formats.messages.parts import SERVER_CALL, SERVER_RESULT, tool_call
from agentrr_formats.parsing.json_values import as_str, objects, without_nulls

_SERVER_TOOLS = {"builtin-tool-call": SERVER_CALL, "builtin-tool-return": SERVER_RESULT}
_BOOKKEEPING = ("timestamp", "record_id", "provider_name", "provider_details")


def is_message(value: Json) -> bool:
    """`kind` comes after the parts, so the start of a long message may not have it yet."""
    if not isinstance(value, dict) or "role" in value or not isinstance(value.get("parts"), list):
        return False
    has_kind = value.get("kind") in ("request", "response")
    return has_kind or any("part_kind" in part for part in objects(value["parts"]))


def read_messages(items: list[dict[str, Json]]) -> list[Message]:
    """What a model is sent for these messages."""
    messages: list[Message] = []
    for item in items:
        if item.get("kind") == "response":
            messages.append(Message("assistant", reply_parts(item)))
        else:
            messages += map(request_message, objects(item["parts"]))
    stated = [item["instructions"] for item in items if item.get("instructions")]
    return with_instructions(messages, instructions_of(stated[-1])) if stated else messages


def instructions_of(stated: Json) -> Message:
    return Message("system", (Part("text", text_of(stated)),))


def with_instructions(messages: list[Message], instructions: Message) -> list[Message]:
    """Only the latest are sent, after any system prompts."""
    at = next((at for at, m in enumerate(messages) if m.role != "system"), len(messages))
    return [*messages[:at], instructions, *messages[at:]]


def reply_parts(response: dict[str, Json]) -> tuple[Part, ...]:
    return tuple(map(_replied, objects(response["parts"])))


def request_message(part: dict[str, Json]) -> Message:
    kind, content = part.get("part_kind"), part.get("content")
    if kind == "tool-return" or (kind == "retry-prompt" and part.get("tool_name")):
        failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success")
        call_id, name = as_str(part.get("tool_call_id")), as_str(part.get("tool_name"))
        return Message(
            "tool", (Part("tool_result", text_of(content), call_id, name, error=failed),)
        )
    if content is None:
        return Message("user", (_other(part),))
    items = content if kind == "user-prompt" and isinstance(content, list) else [text_of(content)]
    parts = (Part("text", item) if isinstance(item, str) else _other(item) for item in items)
    return Message("system" if kind == "system-prompt" else "user", tuple(parts))


def _replied(part: dict[str, Json]) -> Part:
    kind, content = str(part.get("part_kind")), part.get("content")
    call = {"id": part.get("tool_call_id"), "name": part.get("tool_name")}
    if kind == "text":
        return Part("text", text_of(content))
    if kind == "thinking":
        return Part("reasoning", text_of(content), signature=as_str(part.get("signature")))
    if kind == "tool-call":
        return tool_call(call | {"arguments": part.get("args") or {}})
    if kind in _SERVER_TOOLS:
        payload = without_nulls({"arguments": parsed(part.get("args")), "response": content})
        return _other({"type": _SERVER_TOOLS[kind], **call, **payload})
    return _other(part)


def _other(part: Json) -> Part:
    kept = {k: v for k, v in without_nulls(part).items() if k not in _BOOKKEEPING}
    return Part("other", dumps(kept or part))
