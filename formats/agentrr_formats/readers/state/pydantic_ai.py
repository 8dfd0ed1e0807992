"""Pydantic AI's messages, as `all_messages_json()` writes them."""

from collections.abc import Iterable, Iterator, Sequence

from blake3 import blake3

from agentrr.ingest.reader import Chunk, Record, Refuse, Reject
from agentrr.model import Draft, Json, Message, Part, Span, extend, gaps, is_global_id
from agentrr.text.jsontext import dump_bytes, dumps, loads, parsed, text_of
from agentrr_formats.messages.bodies import count, finish_reason, read_usage
from agentrr_formats.messages.chat import text_message
from agentrr_formats.messages.parts import SERVER_CALL, SERVER_RESULT, tool_call
from agentrr_formats.parsing.framing import Document, read_each, samples
from agentrr_formats.parsing.json_values import as_str, first, member, objects, without_nulls
from agentrr_formats.readers.row_reader import ROW_SCORE
from agentrr_formats.readers.transcripts.conversation import Conversation, time_at

_LIST, _SINGLE = "messages", "message"
_IDS = ("run_id", "id", "conversation_id", "session_id")
_SERVER_TOOLS = {"builtin-tool-call": SERVER_CALL, "builtin-tool-return": SERVER_RESULT}
_BOOKKEEPING = ("timestamp", "record_id", "provider_name", "provider_details")


class PydanticAi:
    name = family = "pydantic-ai"
    version = 1

    def score(self, head: bytes) -> float:
        return ROW_SCORE if any(_is_message(s) or _held(s) for s in samples(head)) else 0

    def by_line(self, head: bytes) -> bool:
        return False  # a list may be spread over lines

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        def record(item: Document) -> Record:
            if _is_message(value := loads(item.data)):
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


def _is_message(value: Json) -> bool:
    """`kind` comes after the parts, so the start of a long message may not have it yet."""
    if not isinstance(value, dict) or not isinstance(parts := value.get("parts"), list):
        return False
    return value.get("kind") in ("request", "response") or any(
        "part_kind" in p for p in objects(parts)
    )


def _held(value: Json) -> tuple[list[Json], dict[str, Json]] | None:
    """The messages of a list, or of an object with one under any key, and what is beside them."""
    holder = value if isinstance(value, dict) else {"": value}
    if "span_id" in holder or "trace_id" in holder:
        return None  # a span that was given messages
    for key, inner in holder.items():
        if isinstance(items := parsed(inner), list) and items and _is_message(items[0]):
            return items, {k: v for k, v in without_nulls(holder).items() if k != key}
    return None


def _spans(messages: list[Json]) -> list[Span]:
    conversation, instructions = Conversation(), None
    for message in messages:
        if not _is_message(message):
            raise ValueError(f"not a Pydantic AI message: {text_of(message)[:40]}")
        if message.get("kind") == "response":
            _add_response(conversation, message)
            continue
        for part in objects(message["parts"]):
            conversation.add_message(_sent(part), time_at(part, "timestamp"))
        stated = message.get("instructions")
        if stated and (current := text_message("system", text_of(stated))) != instructions:
            _instruct(conversation, instructions, current)
            instructions = current
    return conversation.finish()


def _instruct(conversation: Conversation, old: Message | None, new: Message) -> None:
    """Only the latest instructions are sent, after any system prompts."""
    history = conversation.end_reply()
    sent = [message for message in (history.messages() if history else ()) if message is not old]
    sent.insert(next((at for at, m in enumerate(sent) if m.role != "system"), len(sent)), new)
    conversation.resume(extend(None, sent))


def _sent(part: dict[str, Json]) -> Message:
    kind, content = part.get("part_kind"), part.get("content")
    if kind == "tool-return" or (kind == "retry-prompt" and part.get("tool_name")):
        failed = kind == "retry-prompt" or part.get("outcome") not in (None, "success")
        call_id, name = as_str(part.get("tool_call_id")), as_str(part.get("tool_name"))
        return Message(
            "tool", (Part("tool_result", text_of(content), call_id, name, error=failed),)
        )
    if content is None:
        return Message("user", (_other(part),))
    items = content if kind == "user-prompt" and isinstance(content, list) else [text_of(content)]
    parts = (Part("text", item) if isinstance(item, str) else _other(item) for item in items)
    return Message("system" if kind == "system-prompt" else "user", tuple(parts))


def _add_response(conversation: Conversation, message: dict[str, Json]) -> None:
    end = time_at(message, "timestamp")
    call = conversation.start_reply((), time_at(message, "request_timestamp") or end)
    conversation.extend_reply(map(_replied, objects(message["parts"])), end)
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


def _replied(part: dict[str, Json]) -> Part:
    kind, content = str(part.get("part_kind")), part.get("content")
    call = {"id": part.get("tool_call_id"), "name": part.get("tool_name")}
    if kind == "text":
        return Part("text", text_of(content))
    if kind == "thinking":
        return Part("reasoning", text_of(content), signature=as_str(part.get("signature")))
    if kind == "tool-call":
        return tool_call(call | {"arguments": part.get("args") or {}})
    if kind in _SERVER_TOOLS:
        payload = without_nulls({"arguments": parsed(part.get("args")), "response": content})
        return _other({"type": _SERVER_TOOLS[kind], **call, **payload})
    return _other(part)


def _other(part: Json) -> Part:
    kept = {k: v for k, v in without_nulls(part).items() if k not in _BOOKKEEPING}
    return Part("other", dumps(kept or part))
