"""Applications' own spellings of a stored message, turned into those of the model APIs."""

import re
from collections.abc import Iterator
from typing import TypeAlias

from agentrr.model import Json
from agentrr.text.jsontext import parsed
from agentrr_formats.messages.chat import unwrapped
from agentrr_formats.parsing.json_values import first, member, objects

Fields: TypeAlias = dict[str, Json]

_RESULT_ROLES = ("toolResult", "tool_result", "observation", "ipython")
_SHARE_GPT = {"gpt": "assistant"}


def usual_message(item: Fields) -> Fields:
    if isinstance(speaker := item.get("from"), str) and "value" in item:  # ShareGPT
        item = {"role": _SHARE_GPT.get(speaker, speaker), "content": item["value"]}
        if speaker == "function_call" and (calls := _calls_in(parsed(item["content"]))):
            return {"role": "assistant", "tool_calls": calls}
    item = unwrapped(item)
    if item.get("role") in ("bot", "gemini"):
        return item | {"role": "assistant"}
    if item.get("role") in _RESULT_ROLES:
        failed = {"error": True} if item.get("isError") is True else {}
        return item | {"role": "tool", "name": first(item, "name", "toolName")} | failed
    return item


def usual_messages(item: Fields) -> Iterator[Fields]:
    """A chat window keeps a whole turn in one message, with each tool's result inside its call."""
    item = usual_message(item)
    key = "parts" if "parts" in item else "content"
    if not isinstance(item.get(key), list):
        yield item
        return
    said: list[Json] = []
    results: list[Json] = []
    for block in item[key]:
        call, result = _call_and_result(block) if isinstance(block, dict) else (block, None)
        is_call = call is not block and call is not None
        if results and not is_call:
            yield from ({"role": item.get("role"), key: said}, {"role": "tool", key: results})
            said, results = [], []
        if is_call and result is not None:
            results.append(result)
        if (kept := result if call is None else call) is not None:
            said.append(kept)
    yield item | {key: said}
    if results:
        yield {"role": "tool", key: results}


def _calls_in(value: Json) -> list[Fields]:
    calls = objects(value if isinstance(value, list) else [value])
    return calls if all("name" in call for call in calls) else []


def _call_and_result(block: Fields) -> tuple[Json, Fields | None]:
    """A block of no such dialect stands in the place of the call."""
    match block:
        case {"type": "step-start"}:
            return None, None
        case {"type": "toolCall"}:  # pi
            return block | {"type": "tool_call"}, None
        case {"type": "toolRequest", "toolCall": {"value": dict(call)}}:  # Goose
            return call | {"type": "tool_call", "id": block.get("id")}, None
        case {"type": "toolResponse", "toolResult": dict(told)}:
            value = told.get("value")
            value = value.get("content", value) if isinstance(value, dict) else value
            return None, _result(block.get("id"), value, told.get("error"))
        case {"type": "tool_result", "toolUseID": call_id, "run": dict(run)}:  # Amp
            return None, _result(call_id, run.get("result"), run.get("error"))
        case {"type": "tool-invocation"} if "toolName" in member(block, "toolInvocation"):
            return _ui_tool(block["toolInvocation"], block["toolInvocation"]["toolName"])
        case {"type": str(kind), "state": _, "toolCallId": _} if re.match("dynamic-|tool-", kind):
            return _ui_tool(block, block.get("toolName") or kind.removeprefix("tool-"))
    return block, None


def _ui_tool(block: Fields, name: Json) -> tuple[Fields, Fields | None]:
    """The Vercel AI SDK's UI messages."""
    call_id, error = block.get("toolCallId"), block.get("errorText")
    call = {"type": "tool_call", "id": call_id, "name": name, "args": first(block, "input", "args")}
    value = first(block, "output", "result")
    return call, None if value is None and error is None else _result(call_id, value, error)


def _result(call_id: Json, value: Json, error: Json) -> Fields:
    result = error if value is None else value
    return {"type": "tool_result", "id": call_id, "result": result, "is_error": error is not None}
