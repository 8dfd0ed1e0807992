"""Interpret a call that a platform recorded as a type, an input and an output."""

from agentrr.model import gaps
from agentrr.model.run import Json, Message, Part
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.raw_span import Observed
from agentrr_formats.conventions.span_builder import SpanBuilder
from agentrr_formats.messages.bodies import (
    add_params,
    finish_reason,
    is_request,
    read_request,
    read_response,
    read_usage,
    system_messages,
    tool_definitions,
)
from agentrr_formats.messages.chat import is_message, read_messages, read_reply
from agentrr_formats.messages.parts import blocks_in, is_block
from agentrr_formats.parsing.json_values import as_str

_ECHOED = (
    *("temperature", "top_p", "max_output_tokens", "reasoning", "text"),
    *("tool_choice", "parallel_tool_calls"),
)


def read_observed(builder: SpanBuilder, observed: Observed) -> None:
    span = builder.span
    model = f"{span.name} {observed.model} {observed.response_model}"
    builder.classify("other" if observed.kind == "llm" and "embed" in model else observed.kind)
    if span.kind == "other" and observed.kind is not None and observed.kind != "llm":
        span.kind = observed.kind  # the program said so, which beats a library's guess
    if span.kind == "llm":
        _read_model_call(builder, observed)
        return
    if span.kind == "tool":
        span.call_id = span.call_id or as_str(observed.call_id)
    builder.set_input(observed.input)
    builder.set_output(observed.output)


def _read_model_call(builder: SpanBuilder, observed: Observed) -> None:
    span = builder.span
    answer = _opened(builder, observed.output, gaps.CUT_OUTPUT, span.reply is None)
    if span.history is None and observed.input is not None:
        builder.set_request(_request(builder, observed.input, answer))
    if isinstance(params := parsed(observed.params), dict):
        read_request(span, params)
    whole = read_response(span, answer)
    if span.reply is None and observed.output is not None:
        span.reply = whole if whole is not None else _reply(builder, observed.output, answer)
    span.tools = span.tools or tool_definitions(observed.tools)
    span.model = span.model or as_str(observed.model)
    span.response_model = span.response_model or as_str(observed.response_model)
    span.provider = span.provider or as_str(observed.provider)
    span.response_id = span.response_id or as_str(observed.response_id)
    read_usage(span, observed.usage)


def _opened(builder: SpanBuilder, value: Json, gap: str, matters: bool) -> Json:
    if not matters or not isinstance(value, str) or value.lstrip()[:1] not in ("{", "["):
        return parsed(value)
    return builder.parse_json(value, gap)


def _request(builder: SpanBuilder, recorded: Json, answer: Json) -> list[Message]:
    asked = _opened(builder, recorded, gaps.CUT_INPUT, True)
    if asked is None:
        return builder.parse_messages(recorded, "user", gaps.CUT_INPUT)
    if isinstance(asked, dict) and not is_message(asked):
        if "prompts" in asked:  # LangChain's models for plain text
            return read_messages(asked["prompts"])
        if is_request(asked):
            return read_request(builder.span, asked) or []
    if isinstance(asked, list):
        asked = [with_blocks(item) for item in asked]
    return with_echo(builder, read_messages(asked), answer)


def with_echo(builder: SpanBuilder, messages: list[Message], answer: Json) -> list[Message]:
    """A Responses API reply repeats what its input leaves out: instructions, tools, parameters."""
    if not isinstance(answer, dict) or answer.get("object") != "response":
        return messages
    builder.span.tools = builder.span.tools or tool_definitions(answer.get("tools") or None)
    add_params(builder.span, {key: answer.get(key) for key in _ECHOED})
    instructions = system_messages(answer.get("instructions"))
    return messages if messages[:1] == instructions else instructions + messages


def with_blocks(message: Json) -> Json:
    """Strands records a message's blocks as a string."""
    if not isinstance(message, dict) or not isinstance(content := message.get("content"), str):
        return message
    return message | {"content": blocks_in(content)}


def _reply(builder: SpanBuilder, recorded: Json, answer: Json) -> tuple[Part, ...] | None:
    if answer is None:
        return (Part("missing", text_of(recorded)),)
    if isinstance(answer, dict) and answer.keys() == {"message", "finish_reason"}:
        span = builder.span
        span.finish_reason = span.finish_reason or finish_reason(answer["finish_reason"])
        return read_reply({"role": "assistant", "content": blocks_in(answer["message"])})
    items = answer if isinstance(answer, list) else [answer]
    if all(is_message(item) or _is_calls(item) for item in items):
        return read_reply(answer) if items else None
    if isinstance(answer, list) and all(map(is_block, answer)):
        return read_reply({"role": "assistant", "content": answer})
    # Anything else is what the model wrote, which may well be JSON.
    return read_reply(text_of(recorded))


def _is_calls(item: Json) -> bool:
    return isinstance(item, dict) and ("toolName" in item or "tool_calls" in item)
