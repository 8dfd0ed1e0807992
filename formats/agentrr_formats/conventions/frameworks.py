"""What agent frameworks add to the conventions that they follow."""

from msgspec.structs import replace

from agentrr.model import Json, Part, gaps
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder
from agentrr_formats.messages.bodies import read_request, read_response
from agentrr_formats.messages.chat import missing_message
from agentrr_formats.messages.parts import blocks_in
from agentrr_formats.parsing.json_values import as_str, member, objects

# CloudWatch names a record of content after the library that made the span.
CLOUDWATCH_RECORDS = {
    "strands.telemetry.tracer",
    "opentelemetry.instrumentation.langchain",
    "openinference.instrumentation.langchain",
}
_ALL_MESSAGES = ("pydantic_ai.all_messages", "all_messages_events")
_SETTINGS = "model_request_parameters"
# Google's Agent Development Kit keeps whole Gemini bodies in attributes of its own.
_REQUEST, _RESPONSE = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
_ARGUMENTS, _RESULT = "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"
_SESSION = "gcp.vertex.agent.session_id"
_UNRECORDED = ("N/A", "<not serializable>", "<not specified>")


def _read_pydantic_ai(builder: SpanBuilder) -> None:
    span = builder.span
    if "agent_name" in builder.attributes:
        builder.classify("agent")
        span.agent = span.agent or as_str(builder.attributes["agent_name"])
    builder.set_output(builder.take("final_result"))
    builder.take(*_ALL_MESSAGES)  # repeats the model calls
    settings = parsed(builder.attributes.get(_SETTINGS))
    if span.reply and isinstance(settings, dict):
        names = [tool.get("name") for tool in objects(settings.get("output_tools"))]
        span.reply = tuple(
            replace(part, final=part.name in names) if part.type == "tool_call" else part
            for part in span.reply
        )


def _read_cloudwatch(builder: SpanBuilder) -> None:
    """Turn a record back into the GenAI events that it was made of."""
    span = builder.span
    for event in [event for event in span.events if event["name"] in CLOUDWATCH_RECORDS]:
        asked, replies = (_events(member(event.get("body"), side)) for side in ("input", "output"))
        if not asked and not replies:
            continue
        span.events.remove(event)
        choice = replies.pop() if replies and "message" in replies[-1] else None
        _classify(builder, asked, choice or {})
        if span.kind == "llm":
            # The record sorts messages by who spoke, and leaves out some of the earlier ones.
            span.add_gap(gaps.DROPPED)
            asked = _interleaved(asked, replies)
        span.events += [{"name": f"gen_ai.{m['role']}.message", "body": m} for m in asked]
        span.events += [{"name": "gen_ai.choice", "body": choice}] if choice else []


def _events(side: dict[str, Json]) -> list[dict[str, Json]]:
    return [
        {"role": message.get("role")} | (member(message, "content") or message)
        for message in objects(side.get("messages"))
    ]


def _classify(builder: SpanBuilder, asked: list[dict[str, Json]], choice: dict[str, Json]) -> None:
    """Where the span itself is in another log group, only the content tells what it was."""
    if "id" in choice and len(asked) == 1:
        builder.classify("tool")
        builder.span.call_id = builder.span.call_id or as_str(choice["id"])
    elif "finish_reason" in choice:
        builder.classify("llm" if isinstance(blocks_in(choice["message"]), list) else "agent")
    builder.classify("other")


def _interleaved(asked: list[Json], replies: list[Json]) -> list[Json]:
    """Each turn but the first follows one of the assistant's, counting from the end."""
    turns: list[Json] = []
    for message in reversed(asked):
        if message["role"] == "system":
            turns += reversed(replies)
            replies = []
        turns.append(message)
        if replies:
            turns.append(replies.pop())
    return replies + turns[::-1]


def _read_adk(builder: SpanBuilder) -> None:
    span, attributes = builder.span, builder.attributes
    builder.set_session(_SESSION)
    if "(merged" in span.name:  # sums up calls that ran side by side, each with its own span
        builder.classify("other")
    elif _ARGUMENTS in attributes or _RESULT in attributes:
        builder.classify("tool")
        _read_adk_tool(builder)
    elif _REQUEST in attributes and not span.name.startswith(("tool_", "execute_tool")):
        builder.classify("llm")
        _read_adk_model_call(builder)


def _read_adk_tool(builder: SpanBuilder) -> None:
    for dummy in (_REQUEST, _RESPONSE):
        builder.take(dummy)
    arguments, result = builder.take(_ARGUMENTS), builder.take(_RESULT)
    # With content capture off, both are an empty object.
    if parsed(result) != {} or parsed(arguments) != {}:
        builder.set_input(None if arguments in _UNRECORDED else arguments)
        builder.set_output(None if result in _UNRECORDED else result)


def _read_adk_model_call(builder: SpanBuilder) -> None:
    span = builder.span
    asked, answer = builder.take(_REQUEST), builder.take(_RESPONSE)
    request = builder.parse_json(asked, gaps.CUT_INPUT)
    if isinstance(request, dict):
        builder.set_request(read_request(span, request) if request else None)
    elif request is None and asked is not None:
        builder.set_request([missing_message(text_of(asked))])
    response = builder.parse_json(answer, gaps.CUT_OUTPUT)
    if response is None and answer is not None:
        builder.set_reply((Part("missing", text_of(answer)),))
    builder.set_reply(read_response(span, response))


ADK = Convention({_REQUEST, _ARGUMENTS, _RESULT, _SESSION}, _read_adk)
CLOUDWATCH = Convention(CLOUDWATCH_RECORDS, _read_cloudwatch)
PYDANTIC_AI = Convention({*_ALL_MESSAGES, "final_result", _SETTINGS}, _read_pydantic_ai)
