"""What agent frameworks add to the conventions that they follow."""

from msgspec.structs import replace

from agentrr.model import gaps
from agentrr.model.run import Json
from agentrr.text.jsontext import parsed
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder
from agentrr_formats.messages.parts import blocks_in
from agentrr_formats.parsing.json_values import as_str, member, objects

# CloudWatch names a record of content after the library that made the span.
CLOUDWATCH_RECORDS = {
    "strands.telemetry.tracer",
    "opentelemetry.instrumentation.langchain",
    "openinference.instrumentation.langchain",
}


def _read_pydantic_ai(builder: SpanBuilder) -> None:
    span = builder.span
    if "agent_name" in builder.attributes:
        builder.classify("agent")
        span.agent = span.agent or as_str(builder.attributes["agent_name"])
    builder.set_output(builder.take("final_result"))
    builder.take("pydantic_ai.all_messages", "all_messages_events")  # repeats the model calls
    settings = parsed(builder.attributes.get("model_request_parameters"))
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


PYDANTIC_AI = Convention(
    {"pydantic_ai.all_messages", "all_messages_events", "final_result", "model_request_parameters"},
    _read_pydantic_ai,
)
CLOUDWATCH = Convention(CLOUDWATCH_RECORDS, _read_cloudwatch)
