"""The Vercel AI SDK's telemetry, versions 4 to 6."""

from agentrr.model import Kind, Part, gaps
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder, columns
from agentrr_formats.messages.bodies import add_params, tool_definitions
from agentrr_formats.messages.chat import last_text, read_messages
from agentrr_formats.messages.parts import tool_call
from agentrr_formats.parsing.json_values import as_str, objects

_MODEL_CALL = columns(
    model=["ai.model.id"],
    provider=["ai.model.provider"],
    response_model=["ai.response.model"],
    response_id=["ai.response.id"],
    finish_reason=["ai.response.finishReason", "ai.finishReason"],
    input_tokens=["ai.usage.inputTokens", "ai.usage.promptTokens"],
    output_tokens=["ai.usage.outputTokens", "ai.usage.completionTokens"],
    cached_tokens=["ai.usage.cachedInputTokens", "ai.usage.inputTokenDetails.cacheReadTokens"],
)
_TOOL = columns(tool=["ai.toolCall.name"], call_id=["ai.toolCall.id"])
_ANSWERS = ("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
_SESSIONS = [f"ai.telemetry.metadata.{key}" for key in ("sessionId", "session_id", "threadId")]
_SETTINGS = "ai.settings."


def _read(builder: SpanBuilder) -> None:
    span, attributes = builder.span, builder.attributes
    builder.set_session(*_SESSIONS)
    builder.classify(_kind(str(attributes.get("ai.operationId", span.name))))
    if span.kind == "llm":
        _read_model_call(builder)
    elif span.kind == "tool":
        builder.fill(_TOOL)
        builder.set_input(builder.take("ai.toolCall.args", "ai.toolCall.input"))
        result = builder.take("ai.toolCall.result", "ai.toolCall.output")
        # Even a string is recorded as JSON, though the model gets it without the quotes.
        if isinstance(result, str) and result.startswith('"'):
            result = builder.parse_json(result, gaps.CUT_OUTPUT) or result
        builder.set_output(result)
    elif span.kind == "agent":
        span.agent = as_str(attributes.get("ai.telemetry.functionId"))
        if isinstance(prompt := parsed(attributes.get("ai.prompt")), dict):
            del attributes["ai.prompt"]  # the first model call repeats it
            listed = prompt.get("messages") or prompt.get("prompt") or []
            builder.set_input(last_text(read_messages(listed), "user"))
        builder.set_output(builder.take(*_ANSWERS) or None)


def _kind(operation: str) -> Kind:
    if operation.endswith((".doGenerate", ".doStream")):
        return "llm"
    if operation == "ai.toolCall":
        return "tool"
    if operation.endswith(".doRerank"):
        return "retrieval"
    return "agent" if operation.startswith(("ai.generate", "ai.stream")) else "other"


def _read_model_call(builder: SpanBuilder) -> None:
    span, attributes = builder.span, builder.attributes
    builder.fill(_MODEL_CALL)
    keys = [key for key in attributes if key.startswith(_SETTINGS)]
    params = {key.removeprefix(_SETTINGS): attributes.pop(key) for key in keys}
    # It stays an attribute where it is the default, which each provider spells its own way.
    choice = parsed(attributes.get("ai.prompt.toolChoice"))
    add_params(span, params if choice == {"type": "auto"} else params | {"tool_choice": choice})
    span.tools = span.tools or tool_definitions(builder.take("ai.prompt.tools"))
    if (asked := builder.take("ai.prompt.messages")) is not None:
        builder.set_request(builder.parse_messages(asked, "user", gaps.CUT_INPUT))

    thought, answer = builder.take("ai.response.reasoning"), builder.take(*_ANSWERS)
    recorded = builder.take("ai.response.toolCalls", "ai.result.toolCalls")
    if answer is None and recorded is None:
        return
    parts = [Part("reasoning", text_of(thought))] if thought else []
    parts += [Part("text", text_of(answer))] if answer else []
    calls = builder.parse_json(recorded, gaps.CUT_OUTPUT)
    if calls is None and recorded is not None:
        parts.append(Part("missing", text_of(recorded)))
    builder.set_reply((*parts, *map(tool_call, objects(calls))))


CONVENTION = Convention({"ai.operationId", "ai.prompt.messages", "ai.toolCall.name"}, _read)
