"""Take the input and output of tools and runs out of what frameworks wrap round them."""

import re
from collections.abc import Sequence

from agentrr.model import Json, Message, Span, gaps
from agentrr.text.jsontext import dumps, parsed, text_of
from agentrr_formats.conventions.observed import with_blocks
from agentrr_formats.messages import chat
from agentrr_formats.messages.bodies import is_response, read_response
from agentrr_formats.messages.parts import blocks_in, result_text
from agentrr_formats.parsing.json_values import first, json_or_text, objects, structure

_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_CREWAI_CALL = re.compile(r"tool_name=\S+ arguments=(\{.*\})", re.DOTALL)
_MAX_ANCESTORS = 64  # ancestors looked at
# LlamaIndex's workflows record shortened reprs of their own events, which say nothing of the run.
_WORKFLOW_EVENT = re.compile(
    r'\{"(init_state|ctx|ev|start_event)":|(StopEvent|Agent(Input|Setup|Output)|ToolCallResult)\('
)


def unwrap_tool(span: Span) -> None:
    """Most payloads are bare, so each is parsed only if it has a wrapper's key in it."""
    text = span.input or ""
    if text.startswith(("{'", '{"input":', '[{"role"')) or 'args":' in text or '"calling":' in text:
        _unwrap_arguments(span, structure(text))
    text = span.output or ""
    is_marked = "tool_call_id" in text or '"raw_output"' in text or '"isError"' in text
    if (is_marked or '"message":' in text) and isinstance(result := parsed(text), dict):
        _unwrap_result(span, result)
    is_receipt = "Successfully validated" in text  # Strands
    if is_receipt and span.output == f"Successfully validated {span.title} structured output":
        span.kind, span.tool, span.output = "outcome", span.title, span.input


def python_arguments(call: Json) -> Json:
    """The keywords or else the positional arguments that a decorator recorded; None if unclear."""
    if not isinstance(call, dict) or not call.keys() <= _CALL_KEYS:
        return None
    named, listed = call.get("kwargs"), call.get("args")
    if not isinstance(named, dict) or not isinstance(listed or [], list) or (named and listed):
        return None
    return (listed[0] if len(listed) == 1 else listed) if listed else named


def _unwrap_arguments(span: Span, call: Json) -> None:
    match call:
        case [{"role": "tool", "content": content}]:
            span.input = text_of(content)
    if not isinstance(call, dict):
        return
    if (arguments := python_arguments(call)) is not None:
        span.input = text_of(arguments)
    elif "tool_string" in call and (found := _CREWAI_CALL.fullmatch(str(call.get("calling")))):
        span.input = text_of(structure(found[1]))
    elif call.keys() == {"input"} and "langsmith.span.kind" in span.attributes:
        span.input = text_of(structure(call["input"]))
    elif call.get("type") == "tool_call" and "args" in call:
        span.input = text_of(call["args"])
    elif span.input is not None and span.input.startswith("{'"):
        span.input = dumps(call)


def _unwrap_result(span: Span, result: dict[str, Json]) -> None:
    failed = False
    if chat.unwrapped(result).get("type") == "tool" and "tool_call_id" in chat.unwrapped(result):
        part = next((p for message in chat.read_message(result) for p in message.parts), None)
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


def unwrap_input_outcome(spans: Sequence[Span]) -> None:
    """Unwrap the input and output of agents, and of the outermost spans that have content."""
    outer = [span for span in spans if span.kind in ("agent", "other")]
    wrappers = [span for span in outer if span.input is not None or span.output is not None]
    by_id = {span.span_id: span for span in spans if span.span_id} if wrappers else {}
    for field, unwrap in (("input", run_input_in), ("output", outcome_in)):
        for span in wrappers:
            if _WORKFLOW_EVENT.match(text := getattr(span, field) or ""):
                span.attributes[f"{field}.value"] = text
                setattr(span, field, None)
        for span in [span for span in wrappers if _represents_run(span, field, by_id)]:
            setattr(span, field, unwrap(getattr(span, field)))
    for span in wrappers:
        # A plain function may turn out to be a tool, once a model is seen to have asked for it.
        if span.input is not None and span.input.startswith('{"args":'):
            span.input = text_of(python_arguments(parsed(span.input)) or span.input)


def _represents_run(span: Span, field: str, by_id: dict[str, Span]) -> bool:
    if getattr(span, field) is None:
        return False
    above = span
    for _ in range(0 if span.kind == "agent" else _MAX_ANCESTORS):
        if above.parent_id not in by_id:
            break
        above = by_id[above.parent_id]
        if getattr(above, field) is not None:
            return False
    return True


def run_input_in(text: str) -> str | None:
    text = _unquoted(text)
    value = parsed(text)
    if (arguments := python_arguments(value)) is not None:
        return run_input_in(text_of(arguments)) if arguments else None
    if isinstance(value, dict):
        if chat.is_message(value.get("new_message")):  # ADK
            value = value["new_message"]
        elif isinstance(value.get("task"), str) and "additional_args" in value:  # smolagents
            return text if value["additional_args"] else str(value["task"])
        elif isinstance(value.get("agent"), str) and "context" in value and "tools" in value:
            return None  # CrewAI: reprs with addresses and fresh ids, and no task
        elif isinstance(value.get("prompt"), str) and value.keys() <= {"prompt", "system"}:
            return str(value["prompt"])
        elif "model" in value and "contents" in value:  # a lone call to Gemini
            return chat.last_text(chat.read_messages(value["contents"]), "user")
    if (messages := _messages(value)) is not None:
        return chat.last_text(messages, "user") or text
    return _from_state(value, text, "user") or text


def outcome_in(text: str) -> str | None:
    text = _unquoted(text)
    value = parsed(text)
    if isinstance(value, dict):
        if "raw" in value and "json_dict" in value:  # CrewAI
            return text_of(first(value, "json_dict", "pydantic", "raw"))
        if "message" in value and value.keys() <= {"message", "finish_reason"}:  # Strands
            content = blocks_in(value["message"])
            if "finish_reason" in value or content is not value["message"]:
                return result_text(content)
        if _is_model_response(value) and (reply := read_response(Span(name=""), value)) is not None:
            return chat.last_text([Message("assistant", reply)], "assistant")
    if any("toolCallId" in item for item in objects(value)):  # the Vercel SDK stopped at a call
        return None
    if (messages := _messages(value)) is not None:
        return chat.last_text(messages[-1:], "assistant")
    return _from_state(value, text, "assistant")


def _unquoted(text: str) -> str:
    return text_of(json_or_text(text)) if text.startswith('"') else text


def _is_model_response(value: dict[str, Json]) -> bool:
    """A program's own answer may have a field named `choices` or `content` too."""
    markers = ("usage", "usage_metadata", "usageMetadata", "llm_output", "invocation_id")
    return not value.keys().isdisjoint(markers) and is_response(value)


def _messages(value: Json) -> list[Message] | None:
    items = value if isinstance(value, list) else [value]
    if not items or not all(map(chat.is_message, items)):
        return None
    return chat.read_messages([with_blocks(item) for item in items])


def _from_state(state: Json, text: str, role: str) -> str | None:
    """LangGraph records its whole state: give the last message's text, and any other fields."""
    if not isinstance(state, dict) or not isinstance(state.get("messages"), list):
        return text
    messages = chat.read_messages(state.pop("messages"))
    content = chat.last_text(messages if role == "user" else messages[-1:], role)
    if not state or content == gaps.REDACTION_MARK:
        return content
    fields = parsed(content)
    extra = fields if isinstance(fields, dict) else {"message": content} if content else {}
    return dumps(state | extra)
