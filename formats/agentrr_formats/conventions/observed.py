"""Interpret a call that a platform recorded as a type, an input and an output."""

from agentrr.model import Json, Message, Part, Span, gaps
from agentrr.model.cost import note_cost
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.raw_span import Observed
from agentrr_formats.conventions.span_builder import SpanBuilder
from agentrr_formats.messages import bodies
from agentrr_formats.messages.chat import is_message, read_messages, read_reply
from agentrr_formats.messages.parts import blocks_in, is_block
from agentrr_formats.parsing.json_values import as_str

_ECHOED = (
    *("temperature", "top_p", "max_output_tokens", "reasoning", "text"),
    *("tool_choice", "parallel_tool_calls"),
)
# What exporters fill in for parameters that the program never sent.
_DEFAULTS: dict[str, tuple[Json, ...]] = {
    **dict.fromkeys(("temperature", "top_p", "n"), (1,)),
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "top_logprobs"), (0,)),
    **dict.fromkeys(("parallel_tool_calls", "store"), (True,)),
    **dict.fromkeys(("effort", "verbosity"), ("medium",)),
    "background": (False,),
    "format": ({"type": "text"},),
    "prompt_cache_retention": ("in_memory", "24h"),
    "service_tier": ("auto", "default"),
    "tool_choice": ("auto",),
    "truncation": ("disabled",),
}
_GROUPS = ("reasoning", "text", "metadata")


def read_observed(builder: SpanBuilder, observed: Observed) -> None:
    span = builder.span
    note_cost(span.attributes, observed.cost)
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
        bodies.read_request(span, params)
    whole = bodies.read_response(span, answer)
    if span.reply is None and observed.output is not None:
        span.reply = whole if whole is not None else _reply(builder, observed.output, answer)
    span.tools = span.tools or bodies.tool_definitions(observed.tools)
    for field in ("model", "response_model", "provider", "response_id"):
        setattr(span, field, getattr(span, field) or as_str(getattr(observed, field)))
    bodies.read_usage(span, observed.usage)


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
        if bodies.is_request(asked):
            return bodies.read_request(builder.span, asked) or []
    if isinstance(asked, list):
        asked = [with_blocks(item) for item in asked]
    return with_echo(builder, read_messages(asked), answer)


def with_echo(builder: SpanBuilder, messages: list[Message], answer: Json) -> list[Message]:
    """A Responses API reply repeats what its input leaves out: instructions, tools, parameters."""
    if not isinstance(answer, dict) or answer.get("object") != "response":
        return messages
    builder.span.tools = builder.span.tools or bodies.tool_definitions(answer.get("tools") or None)
    bodies.add_params(builder.span, {key: answer.get(key) for key in _ECHOED})
    instructions = bodies.system_messages(answer.get("instructions"))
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
        span.finish_reason = span.finish_reason or bodies.finish_reason(answer["finish_reason"])
        return read_reply({"role": "assistant", "content": blocks_in(answer["message"])})
    items = answer if isinstance(answer, list) else [answer]
    others = (item for item in items if not is_message(item))
    if all(isinstance(item, dict) and item.keys() & {"toolName", "tool_calls"} for item in others):
        return read_reply(answer) if items else None
    if isinstance(answer, list) and all(map(is_block, answer)):
        return read_reply({"role": "assistant", "content": answer})
    # Anything else is what the model wrote, which may well be JSON.
    return read_reply(text_of(recorded))


def set_defaults_aside(span: Span) -> None:
    """Move defaults from the parameters to an attribute, or no replayed request would match."""
    if span.params and (kept := _without_defaults(span.params)) != span.params:
        defaults = {k: v for k, v in span.params.items() if kept.get(k) != v}
        span.params, span.attributes["default_params"] = kept, defaults


def _without_defaults(params: dict[str, Json]) -> dict[str, Json]:
    kept = {}
    for key, value in params.items():
        if key in _GROUPS and isinstance(value, dict):
            value = _without_defaults(value) or None
        if value is not None and value not in _DEFAULTS.get(key, ()):
            kept[key] = value
    return kept
