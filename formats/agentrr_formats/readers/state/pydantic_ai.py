"""Pydantic AI's messages, as `all_messages_json()` writes them.

`conversation_id` is the session. A retry prompt for a tool is that tool's failure, and its text
lacks the sentence that Pydantic AI adds for the model.
"""

from collections.abc import Iterable, Iterator, Sequence

from blake3 import blake3

from agentrr.ingest.reader import Chunk, Record, Refuse, Reject
from agentrr.model import Draft, Json, Message, Span, extend, gaps, is_global_id
from agentrr.text.jsontext import dump_bytes, loads, parsed, text_of
from agentrr_formats.messages.bodies import count, finish_reason, read_usage
from agentrr_formats.messages.pydantic_ai import (
    instructions_of,
    is_message,
    reply_parts,
    request_message,
    with_instructions,
)
from agentrr_formats.parsing.framing import Document, read_each, samples
from agentrr_formats.parsing.json_values import as_str, first, member, objects, without_nulls
from agentrr_formats.readers.row_reader import ROW_SCORE
from agentrr_formats.readers.transcripts.conversation import Conversation, time_at

_LIST, _SINGLE = "messages", "message"
_IDS = ("run_id", "id", "conversation_id", "session_id")


class PydanticAi:
    name = family = "pydantic-ai"
    version = 1

    def score(self, head: bytes) -> float:
        return ROW_SCORE if any(is_message(s) or _held(s) for s in samples(head)) else 0

    def by_line(self, head: bytes) -> bool:
        return False  # a list may be spread over lines

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        def record(item: Document) -> Record:
            if is_message(value := loads(item.data)):
                # One a line, only their ids tell whose they are.
                owner = as_str(value.get("conversation_id")) if item.array is None else item.array
                return Record(f"in {owner}", False, _SINGLE, item.data, item.offset)
            if _held(value) is None:
                raise ValueError("neither a Pydantic AI message nor a list of them")
            return Record(f"at {item.offset}", False, _LIST, item.data, item.offset)

        return read_each(chunk.data, record)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        values = [loads(record.data) for record in records]
        held = _held(values[0]) if records[0].form == _LIST else None
        messages, beside = held or (values, {})
        try:
            spans = _spans(messages)
        except ValueError as error:
            for record in records:
                refuse(record, str(error))
            return []
        stated = as_str(first(beside, *_IDS))
        run_id = as_str(messages[-1].get("run_id"))
        draft = Draft(
            trace_id=run_id or stated or blake3(dump_bytes(messages)).hexdigest(8),
            spans=spans,
            name=None if is_global_id(stated or "") else stated,
            session_id=as_str(first(beside | without_nulls(messages[-1]), *_IDS[2:])),
            attributes=beside,
            listed_in_order=True,
        )
        return [draft]


def _held(value: Json) -> tuple[list[Json], dict[str, Json]] | None:
    """The messages of a list, or of an object with one under any key, and what is beside them."""
    holder = value if isinstance(value, dict) else {"": value}
    if "span_id" in holder or "trace_id" in holder:
        return None  # a span that was given messages
    for key, inner in holder.items():
        if isinstance(items := parsed(inner), list) and items and is_message(items[0]):
            return items, {k: v for k, v in without_nulls(holder).items() if k != key}
    return None


def _spans(messages: list[Json]) -> list[Span]:
    conversation, instructions = Conversation(), None
    for message in messages:
        if not is_message(message):
            raise ValueError(f"not a Pydantic AI message: {text_of(message)[:40]}")
        if message.get("kind") == "response":
            _add_response(conversation, message)
            continue
        for part in objects(message["parts"]):
            conversation.add_message(request_message(part), time_at(part, "timestamp"))
        stated = message.get("instructions")
        if stated and (current := instructions_of(stated)) != instructions:
            _instruct(conversation, instructions, current)
            instructions = current
    return conversation.finish()


def _instruct(conversation: Conversation, old: Message | None, new: Message) -> None:
    history = conversation.end_reply()
    sent = [message for message in (history.messages() if history else ()) if message is not old]
    conversation.resume(extend(None, with_instructions(sent, new)))


def _add_response(conversation: Conversation, message: dict[str, Json]) -> None:
    end = time_at(message, "timestamp")
    call = conversation.start_reply((), time_at(message, "request_timestamp") or end)
    conversation.extend_reply(reply_parts(message), end)
    call.response_model = as_str(message.get("model_name"))
    call.model = text_of(message.get("model_id") or "").partition(":")[2] or call.response_model
    call.provider = as_str(message.get("provider_name"))
    call.response_id = as_str(first(message, "provider_response_id", "vendor_id"))
    call.finish_reason = finish_reason(message.get("finish_reason"))
    usage = member(message, "usage")
    counts = {  # releases before 1.0 have the second names
        "input": count(first(usage, "input_tokens", "request_tokens")) or None,
        "output": count(first(usage, "output_tokens", "response_tokens")) or None,
        "cached_tokens": usage.get("cache_read_tokens") or None,
    }
    read_usage(call, counts | {"cost": usage.get("cost")})
    if message.get("state") in ("incomplete", "interrupted"):
        call.add_gap(gaps.CUT_OUTPUT)
