"""LangGraph's threads: one state, or the history of its checkpoints.

The state's keys other than `messages` are part of the outcome. A forked thread gives a run for each
branch. A thread that waits at an interrupt has the gap `paused`.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from blake3 import blake3

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json, Span, extend, gaps, is_global_id
from agentrr.text.jsontext import dump_bytes, dumps, loads, text_of
from agentrr_formats.conventions.unwrap import outcome_in
from agentrr_formats.messages.chat import is_message, read_message, read_messages, unwrapped
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.json_values import as_str, first, member, object_in, objects, structure
from agentrr_formats.readers.row_reader import Row, RowReader, record_of
from agentrr_formats.readers.transcripts.conversation import Conversation
from agentrr_formats.readers.transcripts.message_lists import describe_reply

_SHAPES = (
    {"values", "next", "tasks"},  # a state
    {"values", "thread_id", "status"},  # a thread
    {"channel_values", "channel_versions"},  # a checkpoint as a saver stores it
)
_OWN_CHANNELS = ("__", "branch:", "start:", "join:")
_TASK = ("id", "name", "path", "error", "interrupts")  # a local graph's is a named tuple
_ROOT = "graph"


class _State(msgspec.Struct):
    thread: str | None
    id: str | None
    parent_id: str | None
    time: int | None
    messages: list[Json]
    values: Json  # less the messages
    pending: Json  # the interrupts, or else the nodes that come next
    errors: list[tuple[str, str]]  # node and message
    metadata: Row


class LangGraph(RowReader):
    name = family = "langgraph"
    row_name = "a LangGraph thread or state"
    holders = ("threads", "checkpoint")

    def is_row(self, row: Row) -> bool:
        values = row.get("values")
        # The state comes first, and may be longer than the part of a file that is sampled.
        is_start = row.keys() == {"values"} and isinstance(values, dict) and "messages" in values
        return is_start or any(shape <= row.keys() for shape in _SHAPES)

    def records_in_row(self, row: Row) -> Iterator[Record]:
        state = _state(row)
        key = state.thread or state.id or blake3(dump_bytes(row)).hexdigest(8)
        record = record_of(key, self.name, state)
        record.is_global = False  # two files are two snapshots
        yield record

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        """A thread that was forked has a run for each branch."""
        states = [msgspec.convert(loads(data), _State) for data in {r.data: 0 for r in records}]
        by_id = {state.id: state for state in states if state.id}
        parents = {state.parent_id for state in states if state.parent_id}
        ends = [state for state in states if state.id not in parents] or states[:1]
        for end in ends:
            line, seen = [end], {end.id}
            while (parent := by_id.get(line[-1].parent_id or "")) and parent.id not in seen:
                line.append(parent)
                seen.add(parent.id)
            is_named = len(ends) == 1 and not is_global_id(end.thread or "")
            if not (spans := _spans(line[::-1])):
                refuse(records[0], "a LangGraph thread with nothing in its state")
            yield Draft(
                trace_id=records[0].trace_id if len(ends) == 1 else end.id or records[0].trace_id,
                spans=spans,
                name=end.thread if is_named else None,
                session_id=end.thread,
                attributes=end.metadata,
                listed_in_order=True,
            )


def _state(row: Row) -> _State:
    def place(served: str, local: str) -> Row:
        return object_in(row.get(served)) or member(object_in(row.get(local)), "configurable")

    here, metadata = place("checkpoint", "config"), object_in(row.get("metadata"))
    values = structure(first(row, "values", "channel_values")) or {}
    if isinstance(values, dict):
        values = {key: v for key, v in values.items() if not key.startswith(_OWN_CHANNELS)}
        messages = values.pop("messages") if isinstance(values.get("messages"), list) else []
    else:
        messages, values = (values, {}) if isinstance(values, list) else ([], values)
    if any(isinstance(item, str) and "additional_kwargs=" in item for item in messages):
        raise ValueError("its messages were saved as text; save each with `model_dump()`")
    listed = structure(row.get("tasks"))
    named = listed if isinstance(listed, list) else []
    tasks = objects(
        [dict(zip(_TASK, t, strict=False)) if isinstance(t, list) else t for t in named]
    )
    interrupts = structure(row.get("interrupts")) or [
        t["interrupts"] for t in tasks if t.get("interrupts")
    ]
    is_busy = row.get("status") in ("busy", "interrupted")
    errors = [(text_of(t.get("name")), text_of(t["error"])) for t in tasks if t.get("error")]
    if row.get("status") == "error":
        errors.append((_ROOT, text_of(row.get("error") or "failed")))
    return _State(
        thread=as_str(first(metadata | here | row, "thread_id")),
        id=as_str(here.get("checkpoint_id") or row.get("id")),
        parent_id=as_str(place("parent_checkpoint", "parent_config").get("checkpoint_id")),
        time=time_of(first(row, "updated_at", "created_at", "ts")),
        messages=messages,
        values=values,
        pending=interrupts or structure(row.get("next")) or (row["status"] if is_busy else None),
        errors=errors,
        metadata={key: v for key, v in metadata.items() if key not in ("writes", "parents")},
    )


def _spans(states: list[_State]) -> list[Span]:
    """A checkpoint is written when a step ends, so the step began at the one before."""
    conversation, last = Conversation(), states[-1]
    seen: set[str] = set()
    for before, state in zip([None, *states], states, strict=False):
        start = before.time if before else None
        old = before.messages if before else []
        is_appended = state.messages[: len(old)] == old
        if not is_appended:  # trimmed, summarised or edited
            conversation.resume(None)
        for item in state.messages[len(old) if is_appended else 0 :]:
            key = dumps(item)
            if not is_appended and key in seen:
                conversation.resume(extend(conversation.end_reply(), read_messages([item])))
            else:
                _add(conversation, item, start, state.time if before else None)
            seen.add(key)
        is_input = before is not None and before.metadata.get("source") == "input"
        if before and not is_input and (changed := _changed(before.values, state.values)):
            step = Span(name="state", kind="state", start_ns=state.time, output=text_of(changed))
            conversation.spans.append(step)
    spans = conversation.finish()
    spans += [Span(name=node, start_ns=last.time, error=error) for node, error in last.errors]
    if not spans and not last.values:
        return []
    root = Span(name=_ROOT, span_id=_ROOT, start_ns=states[0].time)
    root.error = last.errors[0][1] if last.errors else None
    if last.values:
        whole = isinstance(last.values, dict) and last.values | {"messages": last.messages[-1:]}
        root.output = outcome_in(text_of(whole or last.values))
    if last.pending and not last.errors:
        root.attributes["paused"] = text_of(last.pending)
        for span in [root, *(s for s in spans if gaps.UNANSWERED_CALL in s.gaps)]:
            span.gaps = (gaps.PAUSED,)
    for span in spans:
        span.parent_id = _ROOT
    return [root, *spans]


def _add(conversation: Conversation, item: Json, start: int | None, end: int | None) -> None:
    fields = unwrapped(item) if is_message(item) else {}
    for message in read_message(item):
        if message.role != "assistant":
            conversation.add_message(message, end)
            continue
        call = conversation.start_reply((), start)
        conversation.extend_reply(message.parts, end)
        describe_reply(call, fields)
        call.model, call.agent = call.response_model, as_str(fields.get("name"))


def _changed(before: Json, after: Json) -> Json:
    if not isinstance(before, dict) or not isinstance(after, dict):
        return None if before == after else after
    return {key: value for key, value in after.items() if before.get(key) != value}
