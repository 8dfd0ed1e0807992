"""Lists of chat messages: one list a file, a line or an array item, or one message a line."""

from collections.abc import Iterable, Iterator, Sequence

from blake3 import blake3

from agentrr.errors import AgentrrError
from agentrr.ingest.discover import stem
from agentrr.ingest.reader import Chunk, Fit, Record, Refuse, Reject
from agentrr.model.run import Draft, Json, Span
from agentrr.text.jsontext import dump_bytes, loads, parsed, to_bytes
from agentrr_formats.conventions.reading import member, objects
from agentrr_formats.messages.bodies import add_params, finish_reason, read_usage, tool_definitions
from agentrr_formats.messages.chat import first, read_message, unwrapped, word
from agentrr_formats.parsing.framing import Document, read_each, samples
from agentrr_formats.readers.transcripts.conversation import Conversation, time_at
from agentrr_formats.readers.transcripts.unsupported import unsupported_format

_LISTS = (
    *("messages", "conversation", "conversations", "chat_history", "history", "transcript"),
    *("traj", "trajectory", "contents"),
)
_IDS = ("run_id", "trace_id", "conversation_id", "thread_id", "chat_id")
_SESSIONS = ("session_id", "sessionId")
_SAID = ("content", "parts", "tool_calls", "function_call")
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
_ANSWERS = ("response", "completion", "output", "choices")
_WHOLE, _SINGLE = "transcript", "message"


class MessageLists:
    name = "messages"
    version = 1
    family = "messages"

    def score(self, head: bytes) -> float:
        if unsupported_format(head):
            return 1  # they hold message lists too, and must not be read as no more than that
        found = samples(head)
        if holders := list(filter(None, map(_holder, found))):
            is_log = 2 * len(holders) <= len(found) or any(map(_is_one_call, holders))
            return 0.1 if is_log else 0.7
        return 0.7 * (2 * sum(map(is_message, found)) > len(found))

    def fit(self, head: bytes) -> Fit:
        if name := unsupported_format(head):
            raise AgentrrError(f"this is {name}, which agentrr does not read")
        items = [item for s in samples(head) for item in (_holder(s) or {}).get("messages", [s])]
        roles = {said.role for item in objects(items) for said in read_message(_plain(item))}
        strange = ", ".join(sorted(role[:40] for role in roles - _ROLES)[:10])
        note = f"messages with these roles count as context, not as the model's: {strange}"
        return Fit(self, (note,) if strange else ())

    def by_line(self, head: bytes) -> bool:
        return False  # transcripts are numbered from the start of the file

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        names: dict[object, bytes] = {}

        def record(item: Document) -> Record:
            value = loads(item.data)
            if _holder(value) is not None:
                form, key = _WHOLE, f"at {item.offset}"
            elif is_message(value):
                form, key = _SINGLE, f"in {item.array} {word(first(value, *_IDS, *_SESSIONS))}"
            else:
                raise ValueError("neither a message nor a list of messages")
            name = names.setdefault(key, to_bytes(f"{stem(chunk.name)}-{len(names) + 1}"))
            return Record(key, False, form, item.data, item.offset, name)

        return read_each(chunk.data, record)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        values = [loads(record.data) for record in records]
        if records[0].form == _WHOLE:
            holder = _holder(values[0]) or {}
        else:
            holder = {key: values[0].get(key) for key in (*_IDS, *_SESSIONS)} | {"messages": values}
        try:
            draft = read_transcript(holder)
        except ValueError as error:
            for record in records:
                refuse(record, str(error))
            return []
        is_single = records[0].form == _SINGLE
        own = word(first(holder, *_IDS, "id", *_SESSIONS * is_single))
        draft.trace_id = own or draft.trace_id
        draft.name = own or records[0].context.decode("utf-8", "surrogatepass").removeprefix("-")
        return [draft]


def is_message(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    value = _plain(value)
    if isinstance(value.get("role"), str) or value.get("type") in _SPEAKERS:
        return any(key in value for key in _SAID)
    return value.get("type") in _ITEMS and ("call_id" in value or "summary" in value)


def _plain(item: dict[str, Json]) -> dict[str, Json]:
    if isinstance(speaker := item.get("from"), str) and "value" in item:  # ShareGPT
        return {"role": "assistant" if speaker == "gpt" else speaker, "content": item["value"]}
    return unwrapped(item)


def _holder(value: Json) -> dict[str, Json] | None:
    """A transcript as an object with `messages`, or None if the value is not one."""
    if isinstance(value, list):
        value = {"messages": value}
    for key in _LISTS if isinstance(value, dict) else ():
        if isinstance(items := parsed(value.get(key)), list) and any(map(is_message, items[:5])):
            return {k: v for k, v in value.items() if k != key} | {"messages": items}
    return None


def _is_one_call(holder: dict[str, Json]) -> bool:
    """A question with its answer beside it is a record of an application's log."""
    last = holder["messages"][-1]
    is_answered = isinstance(last, dict) and _plain(last).get("role") == "assistant"
    return not is_answered and first(holder, *_ANSWERS) is not None


def read_transcript(holder: dict[str, Json]) -> Draft:
    """From `messages`, and a request's keys beside them. The other keys become attributes."""
    rest = {key: value for key, value in holder.items() if value is not None}
    items = rest.pop("messages")
    if system := rest.pop("system", None) or rest.pop("instructions", None):
        items = [{"role": "system", "content": system}, *items]
    spans = _spans(items)
    if not spans:
        raise ValueError("a transcript with no messages")
    model = word(rest.pop("model", None))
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
        session_id=word(first(metadata | rest, *_SESSIONS)),
        attributes=metadata | {k: v for k, v in rest.items() if k not in (*_IDS, "id")},
        listed_in_order=True,
    )


def _spans(items: list[Json]) -> list[Span]:
    conversation = Conversation()
    after_reply = after_item = False
    for item in items:
        about = _plain(item) if isinstance(item, dict) else {}
        time = time_at(about, "timestamp", "created_at", "time")
        is_item = "role" not in about and about.get("type") in _ITEMS
        for message in read_message(about or item):
            if message.role != "assistant":
                conversation.hear(message, time)
            # The Responses API lists the parts of one reply as separate items.
            elif after_reply and (is_item or after_item):
                conversation.go_on(message.parts, time)
            else:
                describe_reply(conversation.reply(message.parts, time), about)
            after_reply = message.role == "assistant"
        after_item = is_item
    return conversation.finish()


def describe_reply(call: Span, message: dict[str, Json]) -> None:
    """Take what a stored reply says about the call that made it."""
    about = member(message, "response_metadata") | message
    call.response_model = word(first(about, "model", "model_name"))
    call.finish_reason = finish_reason(first(about, "finish_reason", "stop_reason"))
    read_usage(call, first(about, "usage_metadata", "usage", "token_usage"))
