"""Google ADK's sessions and events: as saved, as its servers answer, and in its database.

Events that name no session are one run for each file. An event's author is the step's agent. A
change of state or of artifacts is a `state` step, unless it only stores the reply, and the final
state is the attribute `state`. A request for confirmation and its answer are `guardrail` steps.
After a rewind, the undone steps stay in the run and leave the history.
"""

from collections.abc import Iterable, Iterator, Sequence

from blake3 import blake3

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, History, Message, Part, Span, gaps, is_global_id
from agentrr.text.jsontext import dump_bytes, dumps, loads, text_of
from agentrr_formats.messages.bodies import finish_reason, read_usage
from agentrr_formats.messages.parts import read_parts
from agentrr_formats.parsing.json_values import as_str, first, object_in, objects, structure
from agentrr_formats.readers.platforms.row_versions import parse_times
from agentrr_formats.readers.row_reader import Row, RowReader, field_names, fold_keys
from agentrr_formats.readers.transcripts.conversation import Conversation

_SESSION, _EVENT = "session", "event"
_ASKS_USER = "adk_request_"  # begins the name of a call that ADK makes, and no model sees
_CHANGES = {"statedelta": "state", "artifactdelta": "artifacts", "compaction": "compaction"}


class Adk(RowReader):
    name = family = "adk"
    row_name = "an ADK session or event"
    holders = ("sessions", "sessionEvents", "events")

    def is_row(self, row: Row) -> bool:
        names = field_names(row)
        is_said = "author" in names and not names.isdisjoint(("content", "actions"))
        is_event = "invocationid" in names and (is_said or "eventdata" in names)
        return is_event or {"appname", "userid", "events"} <= names

    def records_in_row(self, row: Row) -> Iterator[Record]:
        fields = fold_keys(row)
        if "invocationid" not in fields:
            if "appname" not in fields:
                raise ValueError(f"not {self.row_name}")
            events = structure(fields.get("events"))
            if not events or objects(events) != events:
                raise ValueError("an ADK session without its events; fetch it by its id")
            fields["events"] = [parse_times(fold_keys(event), "timestamp") for event in events]
            fields["sessionid"] = as_str(fields.get("id"))
            data = dump_bytes(fields)
            yield Record(blake3(data).hexdigest(8), False, _SESSION, data, 0)
            return
        fields = parse_times(
            fields | fold_keys(object_in(fields.pop("eventdata", ""))), "timestamp"
        )
        # Vertex AI names an event `projects/…/sessions/ID/events/ID`.
        named = text_of(fields.get("name", "")).partition("/sessions/")[2].partition("/")[0]
        session = fields["sessionid"] = as_str(fields.get("sessionid")) or named
        # A program may give every user's session the same id.
        key = dumps([fields.get("appname"), fields.get("userid"), session])
        yield Record(key, bool(named) or is_global_id(session), _EVENT, dump_bytes(fields), 0)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        events = [loads(data) for data in dict.fromkeys(record.data for record in records)]
        holder = events[0]
        if records[0].form == _SESSION:
            events = holder["events"]
        elif all(event.get("timestamp") for event in events):
            events.sort(key=lambda event: event["timestamp"])  # a table has no order
        session = holder["sessionid"] or None
        facts = {"app_name": holder.get("appname"), "user_id": holder.get("userid")}
        facts["state"] = structure(holder.get("state"))
        draft = Draft(
            trace_id=session or blake3(dump_bytes(events)).hexdigest(8),
            spans=_spans(events),
            name=None if is_global_id(session or "") else session,
            session_id=session,
            attributes={key: value for key, value in facts.items() if value},
            listed_in_order=True,
        )
        return [draft]


def _spans(events: list[Row]) -> list[Span]:
    conversation = Conversation()
    before: dict[str | None, History | None] = {}  # each invocation
    # A streamed reply is repeated whole at its end, if it got that far.
    ends = {as_str(e.get("author")): at for at, e in enumerate(events) if not e.get("partial")}
    agent = None
    for at, event in enumerate(events):
        author, actions = as_str(event.get("author")), fold_keys(object_in(event.get("actions")))
        if event.get("partial") and at < ends.get(author, 0):
            continue
        if (invocation := as_str(event.get("invocationid"))) not in before:
            before[invocation] = conversation.end_reply()
        if (rewound := as_str(actions.get("rewindbeforeinvocationid"))) and rewound in before:
            conversation.resume(before[rewound])
        known = len(conversation.spans)
        _add_event(conversation, event, actions)
        agent = agent if author == "user" else author
        for span in conversation.spans[known:]:
            span.agent = agent
            if span.kind == "tool":
                span.start_ns = None  # a reply's time is when the model was called
    return conversation.finish()


def _add_event(conversation: Conversation, event: Row, actions: Row) -> None:
    time, content = event.get("timestamp"), object_in(event.get("content"))
    parts = read_parts(objects(content.get("parts")))
    spoken = fold_keys(first(event, "inputtranscription", "outputtranscription")).get("text")
    parts += [Part("text", text_of(spoken))] if spoken else []
    own = [part for part in parts if (part.name or "").startswith(_ASKS_USER)]
    results = [part for part in parts if part.type == "tool_result" and part not in own]
    said = tuple(part for part in parts if part not in own and part not in results)
    conversation.spans += [
        Span(name=part.name or "", kind="guardrail", start_ns=time, output=part.content)
        for part in own
    ]
    for result in results:
        if result.id in object_in(actions.get("requestedtoolconfirmations")):
            _pause(conversation, result)  # the result only says so, and the real one follows
        else:
            conversation.add_message(Message("tool", (result,)), time)
    error = as_str(first(event, "errormessage", "errorcode"))
    is_user = event.get("author") == "user" or content.get("role") == "user"
    if said and (is_user or "inputtranscription" in event):
        conversation.add_message(Message("user", said), time)
    elif said or error:
        _add_reply(conversation, event, said, error)
    text = Message("assistant", said).text
    changes = {name: actions.get(key) for key, name in _CHANGES.items()}
    # An agent's `output_key` only stores its reply.
    changes["state"] = {
        k: v for k, v in object_in(changes["state"]).items() if not text or v != text
    }
    changes["output"] = None if event.get("output") == text else event.get("output")
    for name, value in changes.items():
        if value not in (None, {}):
            conversation.spans.append(
                Span(name=name, kind="state", start_ns=time, output=text_of(value))
            )


def _add_reply(
    conversation: Conversation, event: Row, parts: tuple[Part, ...], error: str | None
) -> None:
    call = conversation.open_call
    goes_on = event.get("partial") and call is not None and gaps.CUT_OUTPUT in call.gaps
    add = conversation.extend_reply if goes_on else conversation.start_reply
    call = add(parts, event.get("timestamp"))
    if event.get("partial"):
        call.add_gap(gaps.CUT_OUTPUT)
    call.model = call.response_model = as_str(event.get("modelversion"))
    call.finish_reason = finish_reason(event.get("finishreason"))
    call.error, call.error_type = error, as_str(event.get("errorcode"))
    read_usage(call, structure(event.get("usagemetadata")))
    if not parts:
        call.reply, conversation.open_call = None, None


def _pause(conversation: Conversation, result: Part) -> None:
    tools = (span for span in reversed(conversation.spans) if span.call_id == result.id)
    if (tool := next(tools, None)) is not None:
        tool.gaps, tool.attributes["paused"] = (gaps.PAUSED,), result.content
