"""The GenAI conventions up to v1.36, with content in span events or log records."""

from agentrr.model import Json, Message, gaps
from agentrr.text.jsontext import parsed
from agentrr_formats.conventions.frameworks import CLOUDWATCH_RECORDS
from agentrr_formats.conventions.observed import with_blocks
from agentrr_formats.conventions.span_builder import Convention, SpanBuilder
from agentrr_formats.messages.bodies import finish_reason, log_probabilities
from agentrr_formats.messages.chat import last_text, read_message
from agentrr_formats.messages.parts import blocks_in, result_text
from agentrr_formats.parsing.json_values import objects

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"
# Older still: all the messages in one event.
_PROMPT, _COMPLETION = "gen_ai.content.prompt", "gen_ai.content.completion"
_NAMES = frozenset({*_ROLES, _CHOICE, _PROMPT, _COMPLETION})
_CONTENT = ("content", "tool_calls", "parts")


def _read(builder: SpanBuilder) -> None:
    span = builder.span
    if "events" in builder.attributes:
        _unpack_events(builder)
    if not any(event["name"] in _NAMES for event in span.events):
        return
    asked: list[Message] = []
    answers: list[list[Message]] = []
    for event in span.events:
        name, fields = event["name"], _fields(event)
        if name in _ROLES and any(key in fields for key in _CONTENT):
            read = read_message(with_blocks({"role": _ROLES[name]} | fields))
            # Bedrock's results come twice: as the tool's messages, then inside the user's.
            is_repeat = read[0].parts and read[0].parts[0].id and asked[-len(read) :] == read
            asked += [] if is_repeat and read[0].role == "tool" else read
        elif name == _CHOICE:
            message = parsed(fields.get("message"))
            if not isinstance(message, dict) or message.keys().isdisjoint(("role", *_CONTENT)):
                blocks = None if fields.get("message") == {} else blocks_in(fields.get("message"))
                message = {"content": result_text(blocks) if span.kind == "tool" else blocks}
            message = {key: fields[key] for key in _CONTENT if key in fields} | message
            if any(message.get(key) is not None for key in _CONTENT):
                answers.append(read_message({"role": "assistant"} | message))
            span.finish_reason = span.finish_reason or finish_reason(fields.get("finish_reason"))
            span.logprobs = span.logprobs or log_probabilities(fields.get("logprobs"))
        elif name == _PROMPT and "gen_ai.prompt" in fields:
            asked += builder.parse_messages(fields["gen_ai.prompt"], "user", gaps.CUT_INPUT)
        elif name == _COMPLETION and "gen_ai.completion" in fields:
            completion = fields["gen_ai.completion"]
            answers.append(builder.parse_messages(completion, "assistant", gaps.CUT_OUTPUT))
    builder.classify("llm")
    if span.kind == "llm":
        # With content capture off, the events still come, holding only ids and tool names.
        if any(message.role != "assistant" for message in asked):
            builder.set_request(asked)
        if answers and (span.history or any(p.content for m in answers[0] for p in m.parts)):
            builder.set_reply(tuple(part for message in answers[0] for part in message.parts))
        if len(answers) < 2:
            span.events = [event for event in span.events if event["name"] not in _NAMES]
        return
    if span.kind == "tool":
        builder.set_input(asked[-1].parts[0].content if asked and asked[-1].parts else None)
    else:
        builder.set_input(last_text(asked, "user"))
    builder.set_output(last_text(answers[-1], "assistant") if answers else None)


def _unpack_events(builder: SpanBuilder) -> None:
    """Logfire keeps the events in one attribute."""
    listed = objects(parsed(builder.attributes["events"]))
    if listed and all(str(item.get("event.name")) in _NAMES for item in listed):
        del builder.attributes["events"]
        builder.span.events += [{"name": item["event.name"], "body": item} for item in listed]


def _fields(event: dict[str, Json]) -> dict[str, Json]:
    """A log record has them in its body, and a span event in its attributes."""
    attributes = event.get("attributes", {})
    body = parsed(event.get("body", attributes.get("gen_ai.event.content")))
    if body is None:
        return dict(attributes)
    return body if isinstance(body, dict) else {"content": body}


CONVENTION = Convention(_NAMES | CLOUDWATCH_RECORDS | {"events"}, _read)
