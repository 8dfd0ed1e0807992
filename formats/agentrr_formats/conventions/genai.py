"""The OpenTelemetry GenAI conventions, with content in attributes (v1.37 and later)."""

from agentrr.model import Json, Kind, Part, gaps
from agentrr.text.jsontext import parsed
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder, columns, names_of
from agentrr_formats.messages.bodies import add_params, finish_reason, tool_definitions
from agentrr_formats.messages.chat import last_text, read_choices, read_messages, read_reply
from agentrr_formats.messages.fast_path import sole_message
from agentrr_formats.messages.parts import blocks_in, result_text
from agentrr_formats.parsing.json_values import as_str, objects

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "call_llm"), "llm"),
    **dict.fromkeys(("completion", "chat.completions", "chat.streaming_completions"), "llm"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
    "execute_tool": "tool",
    "retrieval": "retrieval",
}
_MODEL_CALL = columns(
    model=["gen_ai.request.model"],
    response_model=["gen_ai.response.model"],
    provider=["gen_ai.provider.name", "gen_ai.system"],
    response_id=["gen_ai.response.id"],
    finish_reason=[
        "gen_ai.response.finish_reasons",
        "gen_ai.response.finish_reason",
        "anthropic.message.stop_reason",
    ],
    input_tokens=["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"],
    output_tokens=["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"],
    cached_tokens=["gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"],
    fingerprint=[
        "openai.response.system_fingerprint",
        "gen_ai.openai.response.system_fingerprint",
        "gen_ai.openai.system_fingerprint",
    ],
)
_TOOL = columns(tool=["gen_ai.tool.name"], call_id=["gen_ai.tool.call.id"])
_REQUEST = ("gen_ai.request.", "gen_ai.openai.request.", "openai.request.")
CACHE_WRITES = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
)
_TRUNCATED = "anthropic.content.truncated"
_DETAILS = "gen_ai.client.inference.operation.details"


def _read(builder: SpanBuilder) -> None:
    span, attributes = builder.span, builder.attributes
    if span.events and (details := [e for e in span.events if e["name"] == _DETAILS]):
        span.events = [event for event in span.events if event["name"] != _DETAILS]
        for event in details:
            for content in (event.get("attributes"), event.get("body")):
                for key, value in content.items() if isinstance(content, dict) else ():
                    # ADK's span has the tools too, but without their parameters.
                    if key not in attributes or key == "gen_ai.tool.definitions":
                        attributes[key] = value
        builder.names = names_of(attributes)
    builder.classify(_kind(builder))
    if "gen_ai.agent.name" in attributes and span.agent is None:
        span.agent = str(attributes["gen_ai.agent.name"])
    if span.kind == "llm":
        _read_model_call(builder)
    elif span.kind == "tool":
        _read_tool(builder)
    elif span.kind == "retrieval":
        builder.set_input(builder.take("gen_ai.retrieval.query.text"))
        builder.set_output(builder.take("gen_ai.retrieval.documents"))
    else:
        if (asked := builder.take("gen_ai.input.messages")) is not None:
            messages = builder.parse_messages(asked, "user", gaps.CUT_INPUT)
            builder.set_input(last_text(messages, "user"))
        if (answer := builder.take("gen_ai.output.messages")) is not None:
            messages = builder.parse_messages(answer, "assistant", gaps.CUT_OUTPUT)
            builder.set_output(last_text(messages[-1:], "assistant"))
        builder.set_output(builder.take("gen_ai.output"))
    if _TRUNCATED in attributes and attributes[_TRUNCATED] in (True, "true"):
        # Anthropic's SDK cuts text inside valid JSON, and does not say on which side.
        span.add_gap(gaps.CUT_INPUT)
        span.add_gap(gaps.CUT_OUTPUT)
        span.reply = span.reply and (*span.reply, Part("missing"))


def _read_tool(builder: SpanBuilder) -> None:
    span = builder.span
    builder.fill(_TOOL)
    span.tool = span.tool or span.name.removeprefix("execute_tool ")
    arguments = builder.take("gen_ai.tool.call.arguments", "gen_ai.tool.args", "tool_arguments")
    builder.set_input(arguments)
    result = builder.take("gen_ai.tool.call.result", "gen_ai.output", "tool_response")
    if isinstance(result, str) and result.startswith(('[{"text":', '[{"json":')):
        result = result_text(blocks_in(result))
    builder.set_output(result)
    if "anthropic.tool_result.content" in span.attributes:
        builder.set_output(result_text(parsed(builder.take("anthropic.tool_result.content"))))
    # Strands records the call and its result as messages.
    if (asked := span.attributes.pop("gen_ai.input.messages", None)) is not None:
        builder.set_input(_last_part(builder, asked, gaps.CUT_INPUT))
    if (answer := span.attributes.pop("gen_ai.output.messages", None)) is not None:
        builder.set_output(_last_part(builder, answer, gaps.CUT_OUTPUT))


def _last_part(builder: SpanBuilder, recorded: Json, gap: str) -> str | None:
    messages = builder.parse_json(recorded, gap)
    # Under the role `tool`, a call would be taken for a result.
    parts = read_reply([message | {"role": "assistant"} for message in objects(messages)])
    return parts[-1].content if parts else None


def _kind(builder: SpanBuilder) -> Kind | None:
    attributes = builder.attributes
    if (operation := attributes.get("gen_ai.operation.name")) is not None:
        return _KINDS.get(str(operation), "other")
    if "gen_ai.tool.name" in attributes:
        return "tool"
    if "event_loop.cycle_id" in attributes:  # Strands repeats the conversation on each turn
        return "other"
    model = as_str(attributes.get("gen_ai.request.model"))
    is_call = model is not None or "gen_ai.input.messages" in attributes
    return "llm" if is_call and "embed" not in f"{builder.span.name} {model}".lower() else None


def _read_model_call(builder: SpanBuilder) -> None:
    span, attributes = builder.span, builder.attributes
    builder.fill(_MODEL_CALL)
    named = builder.names[_params_among]
    if params := {name: attributes.pop(key) for key, name in named if key in attributes}:
        add_params(span, params)
    defined = attributes.pop("gen_ai.tool.definitions", None)
    if defined is not None and span.tools is None:
        span.tools = tool_definitions(defined)
        if span.tools is None:
            attributes["gen_ai.tool.definitions"] = defined
            builder.parse_json(defined, gaps.CUT_INPUT)
    system = attributes.pop("gen_ai.system_instructions", None)
    asked = attributes.pop("gen_ai.input.messages", None)
    if span.history is None and asked is not None:
        _read_request(builder, system, asked)
    elif system is not None:
        attributes["gen_ai.system_instructions"] = system
    if (answer := builder.take("gen_ai.output.messages", "gen_ai.output")) is not None:
        builder.set_reply(_reply(builder, answer))


def _params_among(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(key, key.partition("request.")[2]) for key in keys if key.startswith(_REQUEST)]


def _read_request(builder: SpanBuilder, system: Json, asked: Json) -> None:
    span, trace = builder.span, builder.trace
    start = None
    if system is not None:
        content = builder.parse_json(system, gaps.CUT_INPUT)
        content = content if isinstance(content, list) else system
        start = trace.history(read_messages({"role": "system", "content": content}))
    if not (isinstance(asked, str) and trace.read_request(span, asked, start)):
        span.history = trace.history(builder.parse_messages(asked, "user", gaps.CUT_INPUT), start)


def _reply(builder: SpanBuilder, answer: Json) -> tuple[Part, ...]:
    span = builder.span
    has_one_choice = not span.params or span.params.get("n", 1) == 1
    if has_one_choice and isinstance(answer, str) and (fast := sole_message(answer)):
        if span.finish_reason is None:
            span.finish_reason = finish_reason(fast[1])
        builder.trace.note_reply(answer, fast[0], fast[1])
        return fast[0].parts
    choices = builder.parse_json(answer, gaps.CUT_OUTPUT)
    if choices is None:
        return (Part("missing", answer),)
    if not isinstance(choices, list) or not all(isinstance(choice, dict) for choice in choices):
        return read_reply(answer)
    if choices and span.finish_reason is None:
        span.finish_reason = finish_reason(choices[-1].get("finish_reason"))
    return read_reply(choices) if has_one_choice else read_choices(choices)


_MARKERS = {
    *("gen_ai.operation.name", "gen_ai.request.model", "gen_ai.tool.name", "event_loop.cycle_id"),
    *("gen_ai.input.messages", "gen_ai.output.messages", _DETAILS),
}
CONVENTION = Convention(_MARKERS, _read)
