"""Chat messages in every common spelling (OpenAI, Anthropic, GenAI, LangChain) to agentrr's own."""

import re

from agentrr.jsontext import Json, dumps, parsed, text_of
from agentrr.model import Message, Part

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_TEXTS = {"text", "input_text", "output_text"}
_CALLS = {"tool_call", "tool_use", "tool-call", "function", "function_call", "custom_tool_call"}
_RESULTS = {
    *("tool_call_response", "tool_result", "tool-result"),
    *("function_call_output", "custom_tool_call_output"),
}
_THOUGHTS = {"reasoning", "thinking"}
_ITEMS = (_CALLS | _RESULTS | _THOUGHTS) - {"function"}  # blocks that stand among messages
_FINAL_TOOL = re.compile(r"final_(result(_\w+)?|answer|output)")


def first(mapping: dict[str, Json], *keys: str) -> Json:
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None


def word(value: Json) -> str | None:
    """A name or an id, whatever type it came as."""
    return None if value is None or value == "" else text_of(value)


def text_message(role: str, text: str) -> Message:
    return Message(role, (Part("text", text),))


def missing_message(text: str | None = None) -> Message:
    """Stands for messages that were lost, with whatever is left of them."""
    return Message("unknown", (Part("missing", text),))


def read_messages(value: Json, role: str = "user") -> list[Message]:
    """A list of messages, one message, or bare text that `role` said."""
    if isinstance(value, list) and len(value) == 1 and _is_batch(value[0]):
        value = value[0]
    messages: list[Message] = []
    after_item = False
    for item in value if isinstance(value, list) else [value]:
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


def read_message(item: Json, role: str = "user") -> list[Message]:
    """Usually one message; each tool result in it becomes a message of its own."""
    if not isinstance(item, dict):
        if isinstance(item, list) and len(item) == 2 and _role(item[0]):
            item = {"role": item[0], "content": item[1]}
        else:
            return [text_message(role, text_of(item))]
    item = unwrapped(item)
    if _is_item(item):
        item = {"role": "assistant", "content": [item]}
    spoken = first(item, "role", "type")
    if item.keys().isdisjoint(("role", "content", "parts", "tool_calls", "function_call")):
        return [Message(role, tuple(_parts(item)))]
    role = _role(spoken) or (word(item.get("role")) or role)
    content = first(item, "parts", "content")
    parts = _parts(content)
    if role == "tool" and not any(part.type == "tool_result" for part in parts):
        call_id = first(item, "tool_call_id", "toolCallId", "id")
        failed = item.get("status") == "error" or item.get("error") is True
        result = _result_text(content)
        parts = [Part("tool_result", result, word(call_id), word(item.get("name")), error=failed)]
    elif len(item) > 2 or content is None:
        parts = _with_extras(item, parts)
    if len(parts) == 1:
        return [Message("tool" if parts[0].type == "tool_result" else role, (parts[0],))]
    messages = [Message("tool", (part,)) for part in parts if part.type == "tool_result"]
    others = tuple(part for part in parts if part.type != "tool_result")
    return [*messages, Message(role, others)] if others or not messages else messages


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


def _is_batch(item: Json) -> bool:
    return isinstance(item, list) and not (len(item) == 2 and _role(item[0]))


def _is_item(item: Json) -> bool:
    return isinstance(item, dict) and "role" not in item and str(item.get("type")) in _ITEMS


def _with_extras(item: dict[str, Json], parts: list[Part]) -> list[Part]:
    """OpenAI keeps calls, reasoning and refusals beside the content instead of in it."""
    if isinstance(thought := first(item, "reasoning_content", "reasoning"), str) and thought:
        parts = [Part("reasoning", thought), *parts]
    if isinstance(refusal := item.get("refusal"), str):
        parts = [*parts, Part("text", refusal)]
    calls = parsed(item.get("tool_calls")) or [item.get("function_call")]
    present = {part.id for part in parts if part.type == "tool_call"}
    for call in calls if isinstance(calls, list) else ():
        if isinstance(call, dict) and (part := tool_call(call)).id not in present:
            parts = [*parts, part]
    return parts


def _parts(content: Json) -> list[Part]:
    if content is None or content == "":
        return []
    if isinstance(content, dict) and "type" not in content:
        return [Part("text", dumps(content))]
    parts = map(_part, content if isinstance(content, list) else [content])
    return [part for part in parts if part.content != "" or part.type != "text"]


def _part(block: Json) -> Part:
    if not isinstance(block, dict):
        return Part("text", text_of(block))
    kind = str(block.get("type", "text" if "text" in block else None))
    if kind in _TEXTS:
        text = first(block, "content", "text")
        return Part("missing") if text is None else Part("text", text_of(text))
    if kind in _CALLS:
        return tool_call(block)
    if kind in _RESULTS:
        return Part(
            "tool_result",
            _result_text(first(block, "response", "result", "content", "output")),
            word(first(block, "call_id", "tool_use_id", "toolCallId", "id")),
            word(first(block, "name", "toolName")),
            error=block.get("is_error") is True,
        )
    if kind in _THOUGHTS:
        thought = _result_text(first(block, "thinking", "text", "content") or block.get("summary"))
        signature = word(first(block, "signature", "encrypted_content"))
        return Part("reasoning", thought or "", word(block.get("id")), signature=signature)
    return Part("other", dumps(block))


def tool_call(block: dict[str, Json]) -> Part:
    inner = block.get("function")
    call = inner if isinstance(inner, dict) else block
    name = word(first(call, "name", "toolName"))
    arguments = first(call, "arguments", "input", "args")
    return Part(
        "tool_call",
        None if arguments is None else text_of(arguments),
        word(first(block, "call_id", "toolCallId", "id")),
        name,
        final=name is not None and _FINAL_TOOL.fullmatch(name) is not None,
    )


def _result_text(content: Json) -> str | None:
    """A result is text, a value, or a list of text blocks."""
    if isinstance(content, list) and content and all(map(_is_text_block, content)):
        return "\n".join(first(block, "text", "content") for block in content)
    return None if content is None else text_of(content)


def _is_text_block(block: Json) -> bool:
    return (
        isinstance(block, dict)
        and str(block.get("type")) in (*_TEXTS, "summary_text", "reasoning_text")
        and isinstance(first(block, "text", "content"), str)
    )
