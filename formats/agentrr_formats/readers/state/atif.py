"""Trajectories in Harbor's Agent Trajectory Interchange Format.

Each is a run, with its embedded sub-agents. Steps marked as copied context are history and not
calls.
"""

from collections.abc import Iterable, Iterator, Sequence

from blake3 import blake3

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Draft, Json, Message, Part, Span, extend, gaps
from agentrr.model.cost import note_cost
from agentrr.text.jsontext import dump_bytes, loads, text_of
from agentrr_formats.messages.bodies import add_params, read_usage, tool_definitions
from agentrr_formats.messages.parts import read_parts, result_text, tool_call
from agentrr_formats.parsing.json_values import as_str, member, object_in, objects, structure
from agentrr_formats.readers.row_reader import Row, RowReader
from agentrr_formats.readers.transcripts.conversation import Conversation, time_at


class Atif(RowReader):
    name = family = "atif"
    row_name = "an ATIF trajectory"
    holders = ("trajectory", "trajectories")

    def is_row(self, row: Row) -> bool:
        is_table = {"schema_version", "agent", "steps"} <= row.keys() and not row["schema_version"]
        return is_table or str(row.get("schema_version")).startswith("ATIF")

    def records_in_row(self, row: Row) -> Iterator[Record]:
        data = dump_bytes(row)  # no id is unique: a run's continuations and trials share one
        yield Record(blake3(data).hexdigest(8), False, self.name, data, 0)

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        trajectory = loads(records[0].data)
        try:
            spans = _spans(trajectory, "agent")
        except ValueError as error:
            refuse(records[0], str(error))
            return []
        agent = object_in(trajectory.get("agent"))
        facts = {"agent.version": agent.get("version"), "notes": trajectory.get("notes")}
        facts = member(agent, "extra") | object_in(trajectory.get("extra")) | facts
        draft = Draft(
            trace_id=records[0].trace_id,
            spans=spans,
            session_id=as_str(trajectory.get("session_id")),
            attributes={key: value for key, value in facts.items() if value is not None},
            listed_in_order=True,
        )
        return [draft]


def _spans(trajectory: Row, span_id: str, parent_id: str | None = None) -> list[Span]:
    """The agent's span, and all below it."""
    steps, agent = structure(trajectory.get("steps")), object_in(trajectory.get("agent"))
    if not steps or objects(steps) != steps:
        raise ValueError("an ATIF trajectory needs a list of steps")
    root = Span(name=text_of(agent.get("name", "agent")), kind="agent", span_id=span_id)
    root.parent_id = parent_id
    embedded = objects(structure(trajectory.get("subagent_trajectories")))
    unplaced = {
        as_str(inner.get("trajectory_id")) or at: inner for at, inner in enumerate(embedded)
    }
    conversation, tools = Conversation(), tool_definitions(agent.get("tool_definitions"))
    for step in steps:
        for tool, result in _add_step(conversation, step, agent.get("model_name"), tools):
            for reference in objects(result.get("subagent_trajectory_ref")):
                inner = unplaced.pop(as_str(reference.get("trajectory_id")) or "", None)
                if inner is None:
                    _note_other_file(root, reference.get("trajectory_path"))
                    continue
                inner_id = f"{span_id}/{len(conversation.spans)}"
                if tool is not None:
                    tool.span_id = tool.span_id or f"{inner_id}/call"
                conversation.spans += _spans(inner, inner_id, tool.span_id if tool else span_id)
    for inner in unplaced.values():
        conversation.spans += _spans(inner, f"{span_id}/{len(conversation.spans)}", span_id)
    if trajectory.get("continued_trajectory_ref"):
        _note_other_file(root, trajectory["continued_trajectory_ref"])
    spans = conversation.finish()
    for span in spans:
        span.parent_id = span.parent_id or span_id
    return [root, *spans]


def _note_other_file(root: Span, path: Json) -> None:
    root.add_gap(gaps.PARTIAL)
    root.attributes.setdefault("other_files", []).append(path)


def _add_step(
    conversation: Conversation, step: Row, model: Json, tools: str | None
) -> list[tuple[Span | None, Row]]:
    """Returns each result of its observation, with the tool step that it answers."""
    time, source = time_at(step, "timestamp"), step.get("source")
    calls = [
        tool_call({"id": c.get("tool_call_id"), "name": c.get("function_name")} | c)
        for c in objects(step.get("tool_calls"))
    ]
    thought = [Part("reasoning", text_of(t)) for t in [step.get("reasoning_content")] if t]
    parts = (*thought, *read_parts(step.get("message")), *calls)
    message = Message("assistant" if source == "agent" else text_of(source or "user"), parts)
    results = objects(member(step, "observation").get("results"))
    seen = _observed(results, calls)
    if step.get("is_copied_context"):  # it happened in an earlier file
        conversation.resume(extend(conversation.end_reply(), [message, *filter(None, seen)]))
        return []
    if source == "agent":
        _describe(conversation.start_reply(parts, time), step, model, tools)
    else:
        if member(member(step, "extra"), "context_management").get("boundary") == "replace":
            conversation.resume(None)
        conversation.add_message(message, time)
    answered = [conversation.add_message(said) if said else None for said in seen]
    return list(zip(answered, results, strict=True))


def _observed(results: list[Row], calls: list[Part]) -> list[Message | None]:
    """A result that names no call answers the one in its place, if there are as many of each."""
    messages: list[Message | None] = []
    for at, result in enumerate(results):
        text, call_id = result_text(result.get("content")), as_str(result.get("source_call_id"))
        if call_id is None and len(results) == len(calls):
            call_id = calls[at].id
        if call_id is not None:
            messages.append(Message("tool", (Part("tool_result", text, call_id),)))
        else:
            messages.append(None if text is None else Message("user", (Part("text", text),)))
    return messages


def _describe(call: Span, step: Row, model: Json, tools: str | None) -> None:
    if step.get("llm_call_count") == 0:  # the program made these calls, and no model
        call.name, call.kind = "dispatch", "other"
        call.output = Message("assistant", call.reply or ()).text or None
        return
    metrics = member(step, "metrics")
    call.model, call.tools = as_str(step.get("model_name") or model), tools
    if step.get("reasoning_effort") is not None:
        add_params(call, {"reasoning_effort": step["reasoning_effort"]})
    read_usage(call, metrics)
    note_cost(call.attributes, metrics.get("cost_usd"))
    call.attributes |= member(step, "extra")
