"""The GenAI conventions up to v1.36, with content in span events or log records."""

from agentrr.model import gaps
from agentrr.model.run import Json, Message
from agentrr.text.jsontext import parsed
from agentrr_formats.conventions.frameworks import CLOUDWATCH_RECORDS
from agentrr_formats.conventions.observed import with_blocks
from agentrr_formats.conventions.reading import Convention, Reading, objects
from agentrr_formats.messages.bodies import finish_reason, log_probabilities
from agentrr_formats.messages.chat import last_said, read_message
from agentrr_formats.messages.parts import blocks_in, result_text

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"
# Older still: all the messages in one event.
_PROMPT, _COMPLETION = "gen_ai.content.prompt", "gen_ai.content.completion"
_NAMES = frozenset({*_ROLES, _CHOICE, _PROMPT, _COMPLETION})
_CONTENT = ("content", "tool_calls", "parts")


def _read(reading: Reading) -> None:
    span = reading.span
    if "events" in reading.attributes:
        _unpack_events(reading)
    if not any(event["name"] in _NAMES for event in span.events):
        return
    asked: list[Message] = []
    answers: list[list[Message]] = []
    for event in span.events:
        name, fields = event["name"], _fields(event)
        if name in _ROLES and any(key in fields for key in _CONTENT):
            said = read_message(with_blocks({"role": _ROLES[name]} | fields))
            # Bedrock's results come twice: as the tool's messages, then inside the user's.
            is_repeat = said[0].parts and said[0].parts[0].id and asked[-len(said) :] == said
            asked += [] if is_repeat and said[0].role == "tool" else said
        elif name == _CHOICE:
            message = parsed(fields.get("message"))
            if not isinstance(message, dict) or message.keys().isdisjoint(("role", *_CONTENT)):
                message = {"content": _content(reading, fields.get("message"))}
            message = {key: fields[key] for key in _CONTENT if key in fields} | message
            if any(message.get(key) is not None for key in _CONTENT):
                answers.append(read_message({"role": "assistant"} | message))
            span.finish_reason = span.finish_reason or finish_reason(fields.get("finish_reason"))
            span.logprobs = span.logprobs or log_probabilities(fields.get("logprobs"))
        elif name == _PROMPT and "gen_ai.prompt" in fields:
            asked += reading.messages(fields["gen_ai.prompt"], "user", gaps.CUT_INPUT)
        elif name == _COMPLETION and "gen_ai.completion" in fields:
            answers.append(
                reading.messages(fields["gen_ai.completion"], "assistant", gaps.CUT_OUTPUT)
            )
    reading.classify("llm")
    if span.kind == "llm":
        # With content capture off, the events still come, holding only ids and tool names.
        if any(message.role != "assistant" for message in asked):
            reading.request(asked)
        if answers and (span.history or any(p.content for m in answers[0] for p in m.parts)):
            reading.reply(tuple(part for message in answers[0] for part in message.parts))
        if len(answers) < 2:
            span.events = [event for event in span.events if event["name"] not in _NAMES]
    elif span.kind == "tool":
        reading.input(asked[-1].parts[0].content if asked and asked[-1].parts else None)
        reading.output(last_said(answers[-1], "assistant") if answers else None)
    else:
        reading.input(last_said(asked, "user"))
        reading.output(last_said(answers[-1], "assistant") if answers else None)


def _content(reading: Reading, message: Json) -> Json:
    if message == {}:
        return None
    blocks = blocks_in(message)
    return result_text(blocks) if reading.span.kind == "tool" else blocks


def _unpack_events(reading: Reading) -> None:
    """Logfire keeps the events in one attribute."""
    listed = objects(parsed(reading.attributes["events"]))
    if listed and all(str(item.get("event.name")) in _NAMES for item in listed):
        del reading.attributes["events"]
        reading.span.events += [{"name": item["event.name"], "body": item} for item in listed]


def _fields(event: dict[str, Json]) -> dict[str, Json]:
    """A log record has them in its body, and a span event in its attributes."""
    attributes = event.get("attributes", {})
    body = parsed(event.get("body", attributes.get("gen_ai.event.content")))
    if body is None:
        return dict(attributes)
    return body if isinstance(body, dict) else {"content": body}


CONVENTION = Convention("genai-events", _NAMES | CLOUDWATCH_RECORDS | {"events"}, _read)
