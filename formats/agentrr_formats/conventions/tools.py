"""Take a tool's arguments and result out of what frameworks wrap round them."""

import re

from agentrr.model.run import Json, Span
from agentrr.text.jsontext import dumps, parsed, text_of
from agentrr_formats.messages.chat import read_message, unwrapped
from agentrr_formats.messages.parts import blocks_in, result_text
from agentrr_formats.parsing.json_values import structure

_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_CREWAI_CALL = re.compile(r"tool_name=\S+ arguments=(\{.*\})", re.DOTALL)


def unwrap_tool(span: Span) -> None:
    """Most payloads are bare, so each is parsed only if it has a wrapper's key in it."""
    text = span.input or ""
    if text.startswith(("{'", '{"input":', '[{"role"')) or 'args":' in text or '"calling":' in text:
        _unwrap_arguments(span, structure(text))
    text = span.output or ""
    is_marked = "tool_call_id" in text or '"raw_output"' in text or '"isError"' in text
    if (is_marked or '"message":' in text) and isinstance(result := parsed(text), dict):
        _unwrap_result(span, result)


def python_arguments(call: Json) -> Json:
    """The keywords or else the positional arguments that a decorator recorded; None if unclear."""
    if not isinstance(call, dict) or not call.keys() <= _CALL_KEYS:
        return None
    named, listed = call.get("kwargs"), call.get("args")
    if not isinstance(named, dict) or not isinstance(listed or [], list) or (named and listed):
        return None
    return (listed[0] if len(listed) == 1 else listed) if listed else named


def _unwrap_arguments(span: Span, call: Json) -> None:
    if isinstance(call, list) and len(call) == 1 and _is_tool_message(call[0]):
        span.input = text_of(call[0].get("content"))
    elif not isinstance(call, dict):
        return
    elif (arguments := python_arguments(call)) is not None:
        span.input = text_of(arguments)
    elif "tool_string" in call and (found := _CREWAI_CALL.fullmatch(str(call.get("calling")))):
        span.input = text_of(structure(found[1]))
    elif call.keys() == {"input"} and "langsmith.span.kind" in span.attributes:
        span.input = text_of(structure(call["input"]))
    elif call.get("type") == "tool_call" and "args" in call:
        span.input = text_of(call["args"])
    elif span.input is not None and span.input.startswith("{'"):
        span.input = dumps(call)


def _is_tool_message(item: Json) -> bool:
    return isinstance(item, dict) and item.get("role") == "tool" and "content" in item


def _unwrap_result(span: Span, result: dict[str, Json]) -> None:
    failed = False
    if unwrapped(result).get("type") == "tool" and "tool_call_id" in unwrapped(result):
        part = next((p for message in read_message(result) for p in message.parts), None)
        if part is not None:
            span.output, span.call_id, failed = part.content, span.call_id or part.id, part.error
    elif result.keys() >= {"raw_output", "tool_name"}:  # LlamaIndex
        span.output, failed = text_of(result["raw_output"]), result.get("is_error") is True
    elif result.keys() == {"message", "id"} and result["id"] == span.call_id:  # Strands
        span.output = result_text(blocks_in(result["message"]))
    elif result.get("isError") is True:  # MCP
        span.error = span.error or result_text(result.get("content")) or "error"
    if failed:
        span.error = span.error or span.output or "error"
