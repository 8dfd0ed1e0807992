"""The blocks that a message is made of, in each API's spelling, to agentrr's parts."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from agentrr.model import Json, Part, PartType
from agentrr.text.jsontext import dumps, parsed, text_of
from agentrr_formats.parsing.json_values import as_str, first, objects

_TEXTS = {"text", "input_text", "output_text"}
_CALLS = {
    *("tool_call", "tool_use", "tool-call", "function", "function_call", "custom_tool_call"),
    "invalid_tool_call",
}
_RESULTS = {
    *("tool_call_response", "tool_result", "tool-result"),
    *("function_call_output", "custom_tool_call_output"),
}
_REASONING = {"reasoning", "thinking"}
ITEMS = (_CALLS | _RESULTS | _REASONING) - {"function"}  # blocks that stand among messages
# Bedrock's blocks have no type: their only key says what they are.
_BEDROCK = {
    *("text", "json", "toolUse", "toolResult", "reasoningContent"),
    *("image", "document", "video", "cachePoint", "guardContent", "citationsContent"),
}
_TYPED = {"text", "tool_use", "tool_result", "image", "image_url", "thinking", "document"}
_VERCEL = {"text", "json", "content", "error-text", "error-json"}  # types of a tool's output
# What a block may say beside its content, and a client may act on.
_TEXT_DETAILS = ("annotations", "citations", "phase")
_CALL_DETAILS = ("namespace", "caller", "async")
# A tool that the provider ran, where the trace has no block of the API's own for it.
SERVER_CALL, SERVER_RESULT = "server_tool_call", "server_tool_call_response"
_FINAL_TOOL = re.compile(r"final_(result(_\w+)?|answer|output)")
_FINAL_TOOLS = {"set_model_response", "StructuredOutput"}  # ADK's and Claude Code's


def read_parts(content: Json) -> list[Part]:
    if content is None or content == "":
        return []
    if isinstance(content, dict) and "type" not in content:
        return [Part("text", dumps(content))]
    parts = map(_part, content if isinstance(content, list) else [content])
    return [part for part in parts if part.content != "" or part.type != "text"]


def with_details(part: Part, source: dict[str, Json], keys: Iterable[str]) -> Part:
    """The part, with those of the keys that `source` has a value for added to its details."""
    found = {key: source[key] for key in keys if source.get(key)}
    if not found:
        return part
    return replace(part, details=dumps(parsed(part.details or "{}") | found))


def refusal_part(text: str) -> Part:
    return Part("text", text, details=dumps({"refusal": True}))


def with_server_tools(content: Json) -> Json:
    """A call that is answered within the same reply was run by the provider, not the agent."""
    blocks = objects(content)
    answered = [b.get("id") for b in blocks if b.get("type") == "tool_call_response"]
    calls = [b for b in blocks if b.get("type") == "tool_call" and b.get("id") in answered]
    if not (names := {str(call["id"]): call.get("name") for call in calls if call.get("id")}):
        return content
    kinds = {"tool_call": SERVER_CALL, "tool_call_response": SERVER_RESULT}
    return [
        block | {"type": kinds[kind], "name": names[str(block["id"])]}
        if (kind := str(block.get("type"))) in kinds and str(block.get("id")) in names
        else block
        for block in blocks
    ]


def blocks_in(content: Json) -> Json:
    """The blocks that a string spells, where an exporter had only a string to put them in."""
    if not isinstance(content, str) or not content.startswith("[{"):
        return content
    blocks = parsed(content)
    return blocks if isinstance(blocks, list) and all(map(is_block, blocks)) else content


def is_block(block: Json) -> bool:
    return isinstance(block, dict) and (
        str(block.get("type")) in _TYPED or (len(block) == 1 and block.keys() <= _BEDROCK)
    )


def _part(block: Json) -> Part:
    if not isinstance(block, dict):
        return Part("text", text_of(block))
    if (kind := block.get("type")) is None:
        return _untyped_part(block)
    kind = str(kind)
    if kind in _TEXTS:
        text = first(block, "content", "text")
        part = Part("missing") if text is None else Part("text", text_of(text))
        return with_details(part, block, _TEXT_DETAILS) if len(block) > 2 else part
    if kind in _CALLS:
        return tool_call(block)
    if kind in _RESULTS:
        return _tool_result(block)
    if kind in _REASONING:
        thought = first(block, "thinking", "text", "content", "reasoning") or block.get("summary")
        signature = as_str(first(block, "signature", "encrypted_content"))
        text = result_text(thought or None) or ""
        return Part("reasoning", text, as_str(block.get("id")), signature=signature)
    if kind == "refusal" and isinstance(block.get("refusal"), str):
        return refusal_part(block["refusal"])
    return Part("other", dumps(block))


def _untyped_part(block: dict[str, Json]) -> Part:
    """Gemini's, Bedrock's and Vercel's. A dump of Gemini's has every key, the others null."""
    signature = as_str(first(block, "thought_signature", "thoughtSignature"))
    if isinstance(call := first(block, "function_call", "functionCall", "toolUse"), dict):
        if call.get("type") == "server_tool_use":
            return Part("other", dumps(block))
        return replace(tool_call(call), signature=signature)
    result = first(block, "function_response", "functionResponse", "toolResult")
    if isinstance(result, dict):
        # Only the result of a tool that Bedrock ran has a type.
        return Part("other", dumps(block)) if result.get("type") else _tool_result(result)
    if isinstance(cited := block.get("citationsContent"), dict):
        said = "".join(text_of(piece.get("text", "")) for piece in objects(cited.get("content")))
        return with_details(Part("text", said), cited, _TEXT_DETAILS)
    if "toolName" in block or "tool.name" in block:
        return tool_call(block)
    if isinstance(reasoning := block.get("reasoningContent"), dict):
        inner = reasoning.get("reasoningText")
        return _part(inner | {"type": "reasoning"} if isinstance(inner, dict) else reasoning)
    if (text := block.get("text")) is not None:
        kind: PartType = "reasoning" if block.get("thought") is True else "text"
        return Part(kind, text_of(text), signature=signature)
    if block.keys() == {"cachePoint"}:
        return Part("text", "")
    return Part("missing") if block.keys() == {"text"} else Part("other", dumps(block))


def tool_call(block: dict[str, Json]) -> Part:
    inner = block.get("function") or block.get("custom")
    call = inner if isinstance(inner, dict) else block
    name = as_str(first(call, "name", "toolName", "tool.name"))
    # LangChain leaves a streamed call's `input` empty, beside the text that it collected.
    arguments = call.get("partial_json") or first(call, "arguments", "input", "args", "tool.args")
    text = None if arguments is None else text_of(arguments)
    call_id = as_str(first(block, "call_id", "toolCallId", "toolUseId", "id"))
    part = Part("tool_call", text, call_id, name, final=name is not None and is_final_tool(name))
    if block.get("type") in ("custom", "custom_tool_call"):
        part = replace(part, details=dumps({"custom": True}))
    return with_details(part, block, _CALL_DETAILS)


def is_final_tool(name: str) -> bool:
    return _FINAL_TOOL.fullmatch(name) is not None if name[:6] == "final_" else name in _FINAL_TOOLS


def _tool_result(block: dict[str, Json]) -> Part:
    result = first(block, "response", "result", "content", "output")
    failed = first(block, "is_error", "isError") is True or block.get("status") == "error"
    match block:
        case {"toolCallId": _, "output": {"type": str(kind), "value": value}} if kind in _VERCEL:
            result, failed = value, failed or kind.startswith("error")
    call_id = as_str(first(block, "call_id", "tool_use_id", "toolCallId", "toolUseId", "id"))
    name = as_str(first(block, "name", "toolName"))
    return Part("tool_result", result_text(result), call_id, name, error=failed)


def result_text(content: Json) -> str | None:
    """A result is text, a value, or a list of blocks that hold either."""
    if isinstance(content, str):
        if not content.startswith('[{"json":'):
            return content
        content = blocks_in(content)
    if isinstance(content, list) and content and _block_text(content[0]) is not None:
        texts = [text for block in content if (text := _block_text(block)) is not None]
        if len(texts) == len(content):
            return "\n".join(texts)
    return None if content is None else text_of(content)


def _block_text(block: Json) -> str | None:
    if not isinstance(block, dict):
        return None
    if block.keys() == {"json"}:
        return text_of(block["json"])
    is_text = str(block.get("type")) in (*_TEXTS, "summary_text", "reasoning_text")
    text = first(block, "text", "content") if is_text or block.keys() == {"text"} else None
    return text if isinstance(text, str) else None
