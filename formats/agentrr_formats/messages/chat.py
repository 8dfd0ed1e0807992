"""Chat messages in every common spelling (OpenAI, Anthropic, Gemini, Bedrock, LangChain)."""

from agentrr.model import Json, Message, Part, text_in
from agentrr.text.jsontext import dumps, parsed, text_of
from agentrr_formats.messages import pydantic_ai
from agentrr_formats.messages.parts import (
    ITEMS,
    read_parts,
    refusal_part,
    result_text,
    tool_call,
    with_details,
    with_server_tools,
)
from agentrr_formats.parsing.json_values import as_str, first, member, objects

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
    # smolagents retells calls and their results as text, and sends them under these roles.
    "tool-call": "assistant",
    "tool-response": "user",
}
_MESSAGE_KEYS = ("role", "content", "parts", "tool_calls", "function_call")
CHOICE = "choice"  # names the part that holds a further choice of a reply
# Gemini cites its sources beside the content, for all of it.
RESPONSE_DETAILS = ("groundingMetadata", "citationMetadata", "urlContextMetadata")


def text_message(role: str, text: str) -> Message:
    return Message(role, (Part("text", text),))


def missing_message(text: str | None = None) -> Message:
    """Stands for messages that were lost, with whatever is left of them."""
    return Message("unknown", (Part("missing", text),))


def read_messages(value: Json, role: str = "user") -> list[Message]:
    """A list of messages, one message, or bare text from `role`."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):
        value = value if _is_pair(value[0]) else value[0]  # a batch of one
    items = value if isinstance(value, list) else [value]
    if items and all(map(pydantic_ai.is_message, items)):
        return pydantic_ai.read_messages(items)
    messages: list[Message] = []
    after_item = False
    for item in items:
        for message in read_message(item, role):
            # The Responses API lists the parts of one reply as separate items.
            same_turn = messages and messages[-1].role == message.role == "assistant"
            if same_turn and (after_item or _is_item(item)):
                message = Message("assistant", messages.pop().parts + message.parts)
            messages.append(message)
        after_item = _is_item(item)
    return messages


def read_reply(value: Json) -> tuple[Part, ...]:
    return tuple(part for message in read_messages(value, "assistant") for part in message.parts)


def read_choices(choices: list[dict[str, Json]]) -> tuple[Part, ...]:
    """The parts of the first choice, and then one part for each further choice."""
    if not choices:
        return ()
    return read_reply(choices[:1]) + further_choices(choices[1:])


def further_choices(choices: list[dict[str, Json]]) -> tuple[Part, ...]:
    """Each is a message, or holds one. The agent may count votes, or pick any of them."""
    found = []
    for choice in choices:
        is_bare = "role" in choice or "parts" in choice
        message = choice if is_bare else first(choice, "message", "content", "text")
        parts = () if message is None else read_reply(message)
        reason = first(choice, "finish_reason", "finishReason")
        found.append(Part("other", dumps({"parts": parts, "finish_reason": reason}), name=CHOICE))
    return tuple(found)


def read_message(item: Json, role: str = "user") -> list[Message]:
    """Usually one message; each tool result in it becomes a message of its own."""
    if not isinstance(item, dict):
        if not _is_pair(item):
            return [text_message(role, text_of(item))]
        item = {"role": item[0], "content": item[1]}
    item = unwrapped(item)
    if _is_item(item):
        item = {"role": "assistant", "content": [item]}
    stated_role = first(item, "role", "type")
    if item.keys().isdisjoint(_MESSAGE_KEYS):
        is_call = "toolName" in item or "tool.name" in item
        return [Message(role, tuple(read_parts([item] if is_call else item)))]
    role = _role(stated_role) or (as_str(item.get("role")) or role)
    content = first(item, "parts", "content", "blocks")
    parts = read_parts(with_server_tools(content) if role == "assistant" else content)
    if role == "tool" and not any(part.type == "tool_result" for part in parts):
        call_id = as_str(first(item, "tool_call_id", "toolCallId", "id"))
        failed = item.get("status") == "error" or item.get("error") is True
        result = result_text(content)
        parts = [Part("tool_result", result, call_id, as_str(item.get("name")), error=failed)]
    elif len(item) > 2 or content is None:
        parts = _with_extras(item, parts)
    if len(parts) == 1:
        return [Message("tool" if parts[0].type == "tool_result" else role, (parts[0],))]
    messages = [Message("tool", (part,)) for part in parts if part.type == "tool_result"]
    others = tuple(part for part in parts if part.type != "tool_result")
    return [*messages, Message(role, others)] if others or not messages else messages


def last_text(messages: list[Message], role: str) -> str | None:
    """The text of the role's last message. None if that asks for a tool instead."""
    parts = next((message.parts for message in reversed(messages) if message.role == role), ())
    final = [part.content for part in parts if part.final]
    if final or any(part.type == "tool_call" for part in parts):
        return final[-1] if final else None
    return text_in(parts) or None


def is_message(item: Json) -> bool:
    """Whether a value of unknown meaning is a chat message, and not a program's own data."""
    if not isinstance(item, dict):
        return False
    item = unwrapped(item)
    has_content = not item.keys().isdisjoint(_MESSAGE_KEYS[1:])
    return _is_item(item) or (has_content and _role(first(item, "role", "type")) is not None)


def unwrapped(item: dict[str, Json]) -> dict[str, Json]:
    """LangChain serialises a message inside one of two envelopes."""
    if "role" in item:
        return item
    if isinstance(inner := item.get("kwargs"), dict) and isinstance(path := item.get("id"), list):
        class_name = str(path[-1:] and path[-1]).removesuffix("Chunk").removesuffix("Message")
        return inner | {"type": class_name.lower()}
    if isinstance(inner := item.get("data"), dict) and _role(item.get("type")):
        return inner | {"type": item["type"]}
    return item


def _role(name: Json) -> str | None:
    return _ROLES.get(name.lower()) if isinstance(name, str) else None


def _is_pair(item: Json) -> bool:
    return isinstance(item, list) and len(item) == 2 and _role(item[0]) is not None


def _is_item(item: Json) -> bool:
    if not isinstance(item, dict) or "role" in item:
        return False
    kind = str(item.get("type"))
    return kind in ITEMS or kind.endswith("_call")  # such as a search that the provider ran


def _with_extras(item: dict[str, Json], parts: list[Part]) -> list[Part]:
    """OpenAI keeps calls, reasoning and refusals beside the content instead of in it."""
    if isinstance(thought := first(item, "reasoning_content", "reasoning"), str) and thought:
        parts = [Part("reasoning", thought), *parts]
    if isinstance(refusal := item.get("refusal"), str):
        parts = [*parts, refusal_part(refusal)]
    if isinstance(spoken := (audio := member(item, "audio")).get("transcript"), str):
        sound = {key: value for key, value in audio.items() if key != "transcript"}
        parts = [*parts, Part("text", spoken, details=dumps({"audio": sound}))]
    if item.get("annotations") or item.get("phase"):
        keys = ("annotations", "phase")
        parts = [with_details(p, item, keys) if p.type == "text" else p for p in parts]
    calls = parsed(item.get("tool_calls"))
    if not calls and isinstance(extras := item.get("additional_kwargs"), dict):
        calls = extras.get("tool_calls") or [extras.get("function_call")]
    calls = calls or [item.get("function_call")]
    # LangChain lists a call apart if its arguments do not parse.
    calls = [*(calls if isinstance(calls, list) else ()), *objects(item.get("invalid_tool_calls"))]
    present = {part.id for part in parts if part.type == "tool_call"}
    for call in calls:
        if isinstance(call, dict) and (part := tool_call(call)).id not in present:
            parts = [*parts, part]
            present |= {part.id} - {None}
    return parts
