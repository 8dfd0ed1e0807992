"""The result files of tau-bench and tau2-bench. Each trial of a task is a run.

tau-bench records no model, parameters, tokens or times. In tau2-bench the domain's policy stands in
for the system prompt, the canned greeting is history, and the simulated user's own tool calls are
spans that the agent's history leaves out. A trial that ends in a tool call has no final answer,
which is a gap. Of a file that is cut short, the whole trials are read.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from blake3 import blake3

from agentrr.ingest.reader import Chunk, Record, Refuse, Reject
from agentrr.model import Draft, Json, Message, Span
from agentrr.model.cost import note_cost
from agentrr.text.decoding import Buffer, utf8_text
from agentrr.text.jsontext import dump_bytes, load_prefix, loads, text_of, to_bytes
from agentrr_formats.messages.bodies import add_params, tool_definitions
from agentrr_formats.messages.chat import read_message, text_message
from agentrr_formats.parsing.framing import Document, documents, elements, is_line_framed, samples
from agentrr_formats.parsing.json_values import as_str, member, objects, without_nulls
from agentrr_formats.readers.transcripts.conversation import Conversation, time_at
from agentrr_formats.readers.transcripts.message_lists import describe_reply, read_transcript

_PLAIN_ID = re.compile(r"[\w.-]{1,40}", re.ASCII)
_SIMULATIONS = re.compile(rb'(?<!\\)"simulations"\s*:\s*(?=\[)')
_KEPT = ("task_id", "trial", "seed", "termination_reason", "agent_cost", "user_cost")


class _TrialReader:
    version = 2

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        for record in records:
            try:
                yield self._read(loads(record.data), record.context)
            except ValueError as error:
                refuse(record, str(error))

    def _read(self, trial: Json, context: bytes) -> Draft:
        raise NotImplementedError


class TauBench(_TrialReader):
    name = family = "tau-bench"

    def score(self, head: bytes) -> float:
        return float(any({"task_id", "reward", "traj"} <= s.keys() for s in objects(samples(head))))

    def by_line(self, head: bytes) -> bool:
        return is_line_framed(head)

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        for item in documents(chunk.data):
            yield item if isinstance(item, Reject) else _record(item, chunk.start)

    def _read(self, trial: Json, context: bytes) -> Draft:
        if not isinstance(trial, dict) or not isinstance(trial.get("traj"), list):
            raise ValueError("not a tau-bench trial: it has no traj")
        info = member(trial, "info")
        if trial["traj"] or not info.get("error"):
            draft = read_transcript({"messages": trial["traj"]})
        else:  # a trial that crashed has no messages
            draft = Draft(trace_id="", spans=[Span(name="trial", error=text_of(info["error"]))])
        draft.trace_id = draft.name = _name(trial)
        draft.attributes = {key: value for key, value in trial.items() if key != "traj"}
        return draft


class _Results(msgspec.Struct):
    simulations: list[msgspec.Raw]
    info: msgspec.Raw = msgspec.Raw(b"null")


_results = msgspec.json.Decoder(_Results).decode


class Tau2Bench(_TrialReader):
    name = family = "tau2-bench"

    def score(self, head: bytes) -> float:
        return float(
            any(
                "agent_info" in member(sample, "info")
                or {"task_id", "termination_reason", "messages"} <= sample.keys()
                or any("task_id" in trial for trial in objects(sample.get("simulations")))
                for sample in objects(samples(head))
            )
        )

    def by_line(self, head: bytes) -> bool:
        return False

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        for item in documents(chunk.data):
            if isinstance(item, Reject):
                saved = _salvaged(chunk.data, item.offset, item.size)
                yield from saved if any(isinstance(s, Reject) for s in saved) else [item, *saved]
                continue
            try:
                results = _results(item.data)
            except (ValueError, msgspec.DecodeError, RecursionError):
                alone = _record(item, 0)
                yield from _salvaged(chunk.data, item.offset, len(item.data)) or [alone]
                continue
            info, at = bytes(results.info), 0
            for simulation in map(bytes, results.simulations):
                at = item.data.find(simulation, at)
                yield _record(Document(item.offset + at, simulation), 0, info)
                at += len(simulation)

    def _read(self, trial: Json, context: bytes) -> Draft:
        if not isinstance(trial, dict) or not objects(trial.get("messages")):
            raise ValueError("not a tau2-bench simulation: it has no messages")
        info = loads(context or b"null")
        agent, world = member(info, "agent_info"), member(info, "environment_info")
        spans = _simulated(objects(trial["messages"]), world.get("policy"))
        seed = {"seed": trial.get("seed")}  # tau2-bench passes it to the model
        tools = tool_definitions(list(member(world, "tool_defs").values()) or None)
        for call in (span for span in spans if span.kind == "llm"):
            call.model, call.tools = as_str(agent.get("llm")), tools
            add_params(call, member(agent, "llm_args") | seed)
        attributes = {key: trial.get(key) for key in _KEPT} | {
            "reward": member(trial, "reward_info").get("reward"),
            "domain": world.get("domain_name"),
            "user_model": member(info, "user_info").get("llm"),
            "reward_info": trial.get("reward_info"),
        }
        return Draft(
            trace_id=as_str(trial.get("id")) or _name(trial),
            spans=spans,
            name="-".join(filter(None, [as_str(world.get("domain_name")), _name(trial)])),
            attributes=without_nulls(attributes),
            listed_in_order=True,
        )


def _record(item: Document, start: int, context: bytes = b"") -> Record:
    return Record(str(start + item.offset), False, "trial", item.data, item.offset, context)


def _salvaged(data: Buffer, at: int, size: int) -> list[Record | Reject]:
    """The simulations in a result that is cut short, or that only the lenient parser reads."""
    if (found := _SIMULATIONS.search(data, at, at + size)) is None:
        return []
    try:
        info = dump_bytes(member(load_prefix(utf8_text(data[at : found.start()])), "info"))
    except ValueError as error:
        return [Reject(at, size, str(error))]
    items = elements(data[: at + size], found.end())
    return [item if isinstance(item, Reject) else _record(item, 0, info) for item in items]


def _name(trial: dict[str, Json]) -> str:
    task = text_of(trial.get("task_id"))
    if not _PLAIN_ID.fullmatch(task):  # telecom's ids are whole sentences of flags
        task = blake3(to_bytes(task)).hexdigest(3)
    number = trial.get("trial")
    return f"task-{task}" if number is None else f"task-{task}-trial-{text_of(number)}"


def _simulated(items: list[dict[str, Json]], policy: Json) -> list[Span]:
    """The agent's side. The simulated user has tools too, whose use the agent never sees."""
    conversation = Conversation()
    if isinstance(policy, str) and policy:
        conversation.add_message(text_message("system", policy))
    for at, item in enumerate(items):
        time = time_at(item, "timestamp")
        for each in objects(item.get("tool_messages")) or [item]:
            for message in read_message(each):
                if _is_user_tool_use(each, message):
                    for part in message.parts:
                        name = f"user {part.name or 'result'}"
                        span = Span(name=name, start_ns=time, input=part.content)
                        conversation.spans.append(span)
                elif message.role != "assistant" or (at == 0 and _is_canned(each)):
                    conversation.add_message(message, time)
                else:
                    call = conversation.start_reply(message.parts, time)
                    describe_reply(call, member(each, "raw_data") | each)
                    note_cost(call.attributes, each.get("cost"))
    return conversation.finish()


def _is_user_tool_use(item: dict[str, Json], message: Message) -> bool:
    asks = message.role == "user" and any(part.type == "tool_call" for part in message.parts)
    return asks or (message.role == "tool" and item.get("requestor") == "user")


def _is_canned(item: dict[str, Json]) -> bool:
    return not any(item.get(key) for key in ("usage", "raw_data", "tool_calls"))
