"""Lists of chat messages: one list a file, a line or an array item, or one message a line.

Call ids may repeat: a result goes to the latest reply that waits for one. A run without an id is
named after its file and place, as `chats-3`. A list shows what the model was told of a tool, so
retries that the program hid are not in it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from blake3 import blake3

from agentrr.ingest.discover import stem
from agentrr.ingest.reader import Chunk, ReaderSetup, Record, Refuse, Reject
from agentrr.model import Draft, Json, Span
from agentrr.text.jsontext import dump_bytes, loads, parsed, to_bytes
from agentrr_formats.messages.bodies import add_params, finish_reason, read_usage, tool_definitions
from agentrr_formats.messages.chat import read_message
from agentrr_formats.parsing.framing import Document, read_each, samples
from agentrr_formats.parsing.json_values import as_str, first, member, objects, without_nulls
from agentrr_formats.readers.other_products import other_product
from agentrr_formats.readers.transcripts.conversation import Conversation, time_at
from agentrr_formats.readers.transcripts.dialects import usual_message, usual_messages

_LISTS = (
    *("messages", "conversation", "conversations", "chat_history", "history", "transcript"),
    *("traj", "trajectory", "contents"),
)
_IDS = ("run_id", "trace_id", "conversation_id", "thread_id", "chat_id")
_SESSIONS = ("session_id", "sessionId")
_CONTENT_KEYS = ("content", "parts", "tool_calls", "function_call")
_ROLES = {"system", "user", "assistant", "tool"}
_SPEAKERS = ("human", "ai", "system", "tool")
_ITEMS = (
    *("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output"),
    "reasoning",
)
_PARAMS = (
    *("temperature", "top_p", "top_k", "seed", "max_tokens", "max_completion_tokens", "stop"),
    *("tool_choice", "response_format", "parallel_tool_calls", "reasoning_effort", "thinking"),
)
_SYSTEM = ("system", "instructions", "system_prompt", "systemPrompt")
_ANSWERS = ("response", "completion", "output", "choices")
_WHOLE, _SINGLE = "transcript", "message"


class MessageLists:
    name = family = "messages"
    version = 3
    is_generic = True

    def score(self, head: bytes) -> float:
        found = samples(head)
        if transcripts := list(filter(None, map(_transcript, found))):
            is_log = 2 * len(transcripts) <= len(found) or any(map(_is_one_call, transcripts))
            return 0.1 if is_log else 0.7
        return 0.7 if 2 * sum(map(is_message, found)) > len(found) else 0

    def other_product(self, head: bytes) -> str | None:
        return other_product(head)

    def configure(self, head: bytes) -> ReaderSetup:
        items = [m for s in samples(head) for m in (_transcript(s) or {}).get("messages", [s])]
        roles = {m.role for item in objects(items) for m in read_message(usual_message(item))}
        unknown = ", ".join(sorted(role[:40] for role in roles - _ROLES)[:10])
        note = f"messages with these roles count as context, not as the model's: {unknown}"
        return ReaderSetup(self, (note,) if unknown else ())

    def by_line(self, head: bytes) -> bool:
        return False  # transcripts are numbered from the start of the file

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        names: dict[object, bytes] = {}

        def record(item: Document) -> Record:
            value = loads(item.data)
            if _transcript(value) is not None:
                form, key = _WHOLE, f"at {item.offset}"
            elif is_message(value):
                form, key = _SINGLE, f"in {item.array} {as_str(first(value, *_IDS, *_SESSIONS))}"
            else:
                raise ValueError("neither a message nor a list of messages")
            name = names.setdefault(key, to_bytes(f"{stem(chunk.name)}-{len(names) + 1}"))
            return Record(key, False, form, item.data, item.offset, name)

        return read_each(chunk.data, record)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        values = [loads(record.data) for record in records]
        if records[0].form == _WHOLE:
            transcript = _transcript(values[0]) or {}
        else:
            transcript = {key: values[0].get(key) for key in (*_IDS, *_SESSIONS)}
            transcript["messages"] = values
        try:
            draft = read_transcript(transcript)
        except ValueError as error:
            for record in records:
                refuse(record, str(error))
            return []
        session_keys = _SESSIONS if records[0].form == _SINGLE else ()
        stated_id = as_str(first(transcript, *_IDS, "id", *session_keys))
        draft.trace_id = stated_id or draft.trace_id
        draft.name = stated_id or records[0].context.decode().removeprefix("-")
        return [draft]


def is_message(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    value = usual_message(value)
    if isinstance(value.get("role"), str) or value.get("type") in _SPEAKERS:
        return any(key in value for key in _CONTENT_KEYS)
    return value.get("type") in _ITEMS and ("call_id" in value or "summary" in value)


def _transcript(value: Json) -> dict[str, Json] | None:
    """A transcript as an object with `messages`, or None if the value is not one."""
    if isinstance(value, list):
        value = {"messages": value}
    for key in _LISTS if isinstance(value, dict) else ():
        if isinstance(items := parsed(value.get(key)), list) and any(map(is_message, items[:5])):
            return {k: v for k, v in value.items() if k != key} | {"messages": items}
    return None


def _is_one_call(transcript: dict[str, Json]) -> bool:
    """A question with its answer beside it is a record of an application's log."""
    last = transcript["messages"][-1]
    is_answered = isinstance(last, dict) and usual_message(last).get("role") == "assistant"
    return not is_answered and first(transcript, *_ANSWERS) is not None


def read_transcript(transcript: dict[str, Json]) -> Draft:
    """From `messages`, and a request's keys beside them. The other keys become attributes."""
    rest = without_nulls(transcript)
    items = rest.pop("messages")
    if system := next((rest.pop(key) for key in _SYSTEM if rest.get(key)), None):
        items = [{"role": "system", "content": system}, *items]
    spans = _spans(items)
    if not spans:
        raise ValueError("a transcript with no messages")
    model = as_str(rest.pop("model", None))
    tools = tool_definitions(rest.pop("tools", None) or rest.pop("functions", None))
    params = {key: rest.pop(key) for key in _PARAMS if key in rest}
    for call in (span for span in spans if span.kind == "llm"):
        call.model, call.tools = model or call.response_model, tools
        if params:
            add_params(call, params)
    metadata = rest.pop("metadata") if isinstance(rest.get("metadata"), dict) else {}
    return Draft(
        trace_id=blake3(dump_bytes(items)).hexdigest(8),
        spans=spans,
        session_id=as_str(first(metadata | rest, *_SESSIONS)),
        attributes=metadata | {k: v for k, v in rest.items() if k not in (*_IDS, "id")},
        listed_in_order=True,
    )


def _spans(items: list[Json]) -> list[Span]:
    conversation = Conversation()
    after_reply = after_item = False
    spelled = (usual_messages(item) if isinstance(item, dict) else [item] for item in items)
    for item in chain.from_iterable(spelled):
        fields = item if isinstance(item, dict) else {}
        time = time_at(fields, "timestamp", "created_at", "time")
        is_item = "role" not in fields and fields.get("type") in _ITEMS
        for message in read_message(item):
            if message.role != "assistant":
                conversation.add_message(message, time)
            # The Responses API lists the parts of one reply as separate items.
            elif after_reply and (is_item or after_item):
                conversation.extend_reply(message.parts, time)
            else:
                describe_reply(conversation.start_reply(message.parts, time), fields)
            after_reply = message.role == "assistant"
        after_item = is_item
    return conversation.finish()


def describe_reply(call: Span, message: dict[str, Json]) -> None:
    """Take what a stored reply says about the call that made it."""
    fields = member(message, "response_metadata") | message
    call.response_model = as_str(first(fields, "model", "model_name"))
    call.finish_reason = finish_reason(first(fields, "finish_reason", "stop_reason"))
    read_usage(call, first(fields, "usage_metadata", "usage", "token_usage"))
