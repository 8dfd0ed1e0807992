"""What agent frameworks add to, or wrap round, the content that a convention records."""

from msgspec.structs import replace

from agentrr import gaps
from agentrr.jsontext import Json, dumps, parsed
from agentrr.model import Span
from agentrr_formats.conventions.genai import last_said
from agentrr_formats.conventions.reading import Convention, Reading, objects
from agentrr_formats.messages import read_message, read_messages, unwrapped


def _read_pydantic_ai(reading: Reading) -> None:
    span = reading.span
    reading.output(reading.take("final_result"))
    reading.take("pydantic_ai.all_messages")  # repeats the model calls
    settings = parsed(reading.attributes.get("model_request_parameters"))
    if span.reply and isinstance(settings, dict):
        names = [tool.get("name") for tool in objects(settings.get("output_tools"))]
        span.reply = tuple(
            replace(part, final=part.name in names) if part.type == "tool_call" else part
            for part in span.reply
        )


PYDANTIC_AI = Convention(
    "pydantic-ai",
    frozenset({"pydantic_ai.all_messages", "final_result", "model_request_parameters"}),
    _read_pydantic_ai,
)


def unwrap_langchain(span: Span) -> None:
    """LangChain records a tool's result as a message, and a graph's ends as its whole state."""
    if span.kind == "tool":
        if span.output is not None and "tool_call_id" in span.output:
            _unwrap_tool_message(span)
    elif span.parent_id is None or span.kind == "agent":
        if span.input is not None and '"messages"' in span.input:
            span.input = _from_state(span.input, "user") or span.input
        if span.output is not None and '"messages"' in span.output:
            span.output = _from_state(span.output, "assistant")


def _unwrap_tool_message(span: Span) -> None:
    message = parsed(span.output)
    if isinstance(message, dict) and unwrapped(message).get("type") == "tool":
        [result, *_] = read_message(message)[0].parts
        span.output, span.call_id = result.content, span.call_id or result.id
        if result.error:
            span.error = result.content


def _from_state(text: str, role: str) -> str | None:
    """The last thing said, with the state's other fields if it has any."""
    state: Json = parsed(text)
    if not isinstance(state, dict) or not isinstance(state.get("messages"), list):
        return text
    messages = read_messages(state.pop("messages"))
    said = last_said(messages if role == "user" else messages[-1:], role)
    if not state or said == gaps.REDACTION_MARK:
        return said
    fields = parsed(said)
    return dumps(state | (fields if isinstance(fields, dict) else {"message": said}))
