"""OpenLLMetry (Traceloop): indexed prompts and completions, and its decorators' spans."""

from agentrr.model import Json, Kind, Message, gaps
from agentrr.text.jsontext import parsed
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder
from agentrr_formats.messages.bodies import add_params, finish_reason, tool_definitions
from agentrr_formats.messages.chat import missing_message, read_message
from agentrr_formats.messages.parts import blocks_in
from agentrr_formats.parsing.json_values import as_str, objects, take_tree

_KINDS: dict[str, Kind] = {"tool": "tool", "agent": "agent", "workflow": "agent"}
_REQUEST_KINDS: dict[str, Kind] = {"chat": "llm", "completion": "llm", "rerank": "retrieval"}
_PARAMS = ("llm.frequency_penalty", "llm.presence_penalty", "llm.top_k", "llm.chat.stop_sequences")


def _read(builder: SpanBuilder) -> None:
    span, attributes = builder.span, builder.attributes
    builder.set_session("traceloop.association.properties.session_id")
    if (request := attributes.get("llm.request.type")) is not None:
        builder.classify(_REQUEST_KINDS.get(str(request), "other"))
    elif (kind := attributes.get("traceloop.span.kind")) is not None:
        builder.classify(_KINDS.get(str(kind)))
    elif "gen_ai.operation.name" not in attributes and "gen_ai.prompt.0.content" in attributes:
        builder.classify("llm")
    if span.kind == "llm" or ("gen_ai.prompt.0.role" in attributes and not builder.kind_known):
        _read_model_call(builder)
        return
    name = as_str(attributes.get("traceloop.entity.name"))
    if span.kind == "tool":
        span.tool = span.tool or as_str(attributes.get("gen_ai.tool.name")) or name
    elif span.kind == "agent":
        span.agent = span.agent or name
    builder.set_input(_arguments(builder.take("traceloop.entity.input")))
    builder.set_output(_result(builder.take("traceloop.entity.output")))


def _arguments(recorded: Json) -> Json:
    """The LangChain callbacks record the call's tags and metadata with its input."""
    call = parsed(recorded)
    if isinstance(call, dict) and "kwargs" in call and "metadata" in call:
        return call.get("inputs") or call.get("input_str") or recorded
    return recorded


def _result(recorded: Json) -> Json:
    result = parsed(recorded)
    if isinstance(result, dict) and result.keys() in ({"output", "kwargs"}, {"outputs", "kwargs"}):
        return result.get("output", result.get("outputs"))
    return recorded


def _read_model_call(builder: SpanBuilder) -> None:
    span, attributes = builder.span, builder.attributes
    if params := {k.rpartition(".")[2]: attributes.pop(k) for k in _PARAMS if k in attributes}:
        add_params(span, params)
    span.tools = span.tools or tool_definitions(take_tree(attributes, "llm.request.functions"))
    if isinstance(prompts := take_tree(attributes, "gen_ai.prompt"), list):
        builder.set_request([m for prompt in prompts for m in _message(builder, prompt, "user")])
    completions = objects(take_tree(attributes, "gen_ai.completion"))
    if completions and not span.finish_reason:
        span.finish_reason = finish_reason(completions[-1].get("finish_reason"))
    if replies := [item for item in completions if "content" in item or "tool_calls" in item]:
        messages = [m for item in replies for m in _message(builder, item, "assistant")]
        builder.set_reply(tuple(part for message in messages for part in message.parts))


def _message(builder: SpanBuilder, fields: Json, role: str) -> list[Message]:
    if not isinstance(fields, dict):
        return [missing_message()]
    content = fields.get("content")
    if isinstance(blocks := blocks_in(content), list):
        content = blocks
    elif content in ("null", "None", '""') and "tool_calls" in fields:
        content = None
    elif content == gaps.REDACTION_MARK:
        builder.span.add_gap(gaps.REDACTED)
    if fields.get("role") == "thinking":
        return read_message({"type": "thinking", "thinking": content})
    return read_message({"role": role} | fields | {"content": content})


_MARKERS = {
    *("llm.request.type", "traceloop.span.kind", "gen_ai.prompt.0.role"),
    *("gen_ai.prompt.0.content", "gen_ai.completion.0.role"),
}
CONVENTION = Convention(_MARKERS, _read)
