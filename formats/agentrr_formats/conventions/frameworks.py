"""What agent frameworks add to the conventions that they follow."""

from msgspec.structs import replace

from agentrr.model import gaps
from agentrr.model.run import Json
from agentrr.text.jsontext import parsed
from agentrr_formats.conventions.reading import Convention, Reading, member, objects
from agentrr_formats.messages.chat import word
from agentrr_formats.messages.parts import blocks_in

# CloudWatch names a record of content after the library that made the span.
CLOUDWATCH_RECORDS = frozenset(
    {
        *("strands.telemetry.tracer", "opentelemetry.instrumentation.langchain"),
        "openinference.instrumentation.langchain",
    }
)


def _read_pydantic_ai(reading: Reading) -> None:
    span = reading.span
    if "agent_name" in reading.attributes:
        reading.classify("agent")
        span.agent = span.agent or word(reading.attributes["agent_name"])
    reading.output(reading.take("final_result"))
    reading.take("pydantic_ai.all_messages", "all_messages_events")  # repeats the model calls
    settings = parsed(reading.attributes.get("model_request_parameters"))
    if span.reply and isinstance(settings, dict):
        names = [tool.get("name") for tool in objects(settings.get("output_tools"))]
        span.reply = tuple(
            replace(part, final=part.name in names) if part.type == "tool_call" else part
            for part in span.reply
        )


def _read_cloudwatch(reading: Reading) -> None:
    """Turn a record back into the GenAI events that it was made of."""
    span = reading.span
    for event in [event for event in span.events if event["name"] in CLOUDWATCH_RECORDS]:
        asked, said = (_events(member(event.get("body"), side)) for side in ("input", "output"))
        if not asked and not said:
            continue
        span.events.remove(event)
        choice = said.pop() if said and "message" in said[-1] else None
        _classify(reading, asked, choice or {})
        if span.kind == "llm":
            # The record sorts messages by who spoke, and leaves out some of the earlier ones.
            span.add_gap(gaps.DROPPED)
            asked = _interleaved(asked, said)
        span.events += [{"name": f"gen_ai.{m['role']}.message", "body": m} for m in asked]
        span.events += [{"name": "gen_ai.choice", "body": choice}] if choice else []


def _events(side: dict[str, Json]) -> list[dict[str, Json]]:
    return [
        {"role": message.get("role")} | (member(message, "content") or message)
        for message in objects(side.get("messages"))
    ]


def _classify(reading: Reading, asked: list[dict[str, Json]], choice: dict[str, Json]) -> None:
    """Where the span itself is in another log group, only the content tells what it was."""
    if "id" in choice and len(asked) == 1:
        reading.classify("tool")
        reading.span.call_id = reading.span.call_id or word(choice["id"])
    elif "finish_reason" in choice:
        reading.classify("llm" if isinstance(blocks_in(choice["message"]), list) else "agent")
    reading.classify("other")


def _interleaved(asked: list[Json], said: list[Json]) -> list[Json]:
    """Each turn but the first follows one of the assistant's, counting from the end."""
    turns: list[Json] = []
    for message in reversed(asked):
        if message["role"] == "system":
            turns += reversed(said)
            said = []
        turns.append(message)
        if said:
            turns.append(said.pop())
    return said + turns[::-1]


PYDANTIC_AI = Convention(
    "pydantic-ai",
    frozenset(
        {
            *("pydantic_ai.all_messages", "all_messages_events"),
            *("final_result", "model_request_parameters"),
        }
    ),
    _read_pydantic_ai,
)
CLOUDWATCH = Convention("cloudwatch", CLOUDWATCH_RECORDS, _read_cloudwatch)
