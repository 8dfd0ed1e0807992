"""One Claude Code session as steps. Its lines form a tree, since a user can rewind.

A reply on several lines is one model call, with the last line's usage. A sub-agent is tied to its
call by the agent's id, or in older logs by the text of the prompt. A resumed session is one run
with the attribute `resumed_from`; two forks are two runs, each with the shared start. A large
result is whole, with the preview in `model_saw` and in histories; without its file it is the
preview, and a gap. A compaction starts the history again from its summary. A line whose parent is
missing gives later calls a gap.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from agentrr.model import Draft, History, Json, Message, Span, extend, gaps, text_in
from agentrr.model.cost import note_cost
from agentrr.text.jsontext import parsed
from agentrr_formats.messages.bodies import finish_reason, read_usage
from agentrr_formats.messages.chat import missing_message, read_message
from agentrr_formats.parsing.json_values import as_str, first, member
from agentrr_formats.readers.transcripts.conversation import Conversation

WHOLE_RESULTS = "agentrr.results"  # added to a line: the results that files hold, by call id
PREVIEW = "<persisted-output>"  # starts what the model is shown of a result that went to a file
_NO_MODEL = "<synthetic>"  # a reply that Claude Code wrote itself


@dataclass(eq=False)
class SessionLine:
    uuid: str
    value: dict[str, Json]
    time: int | None

    @property
    def parent(self) -> str:
        return as_str(self.value.get("parentUuid")) or ""

    @property
    def logical_parent(self) -> str:
        """A compaction starts the history afresh, but still follows a line."""
        return self.parent or as_str(self.value.get("logicalParentUuid")) or ""

    @property
    def is_side(self) -> bool:
        return self.value.get("isSidechain") is True

    def messages(self) -> list[Message]:
        attachment = member(self.value, "attachment")
        if attachment.get("type") == "queued_command":  # typed while the agent worked
            return read_message({"role": "user", "content": attachment.get("prompt")})
        role, message = self.value["type"], member(self.value, "message")
        if role not in ("user", "assistant") or not message:
            return []
        return read_message({"role": role, "content": message.get("content")})


@dataclass(eq=False)
class _Turn:
    """One line; or all lines of one reply, with the results of its calls, however they branch."""

    line: SessionLine
    messages: list[tuple[SessionLine, Message]] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    after: History | None = None
    is_cut: bool = False  # a line that led to it is not in the log
    root: "_Turn | None" = None


def read_lines(session: str, lines: dict[str, SessionLine]) -> Draft:
    turn_of = _turns(lines)
    turns = _parents_first(turn_of)
    conversation = Conversation()
    agents: dict[str, Span] = {}
    for turn in turns:
        parent = turn_of.get(turn.line.parent)
        if parent is not None and parent.root is not None:
            turn.root, turn.is_cut = parent.root, parent.is_cut
            conversation.resume(parent.after)
        else:
            turn.root, turn.is_cut = turn, bool(turn.line.parent)
            conversation.resume(extend(None, [missing_message()] if turn.is_cut else []))
        _add_turn(turn, conversation, agents)
    _nest_sub_agents(turns, agents)
    main = [turn for turn in turns if not turn.line.is_side] or turns
    _mark_abandoned(main, turn_of)
    spoken = [m for turn in main for line, m in turn.messages if not line.value.get("isMeta")]
    calls = [span for turn in main for span in turn.spans if span.kind == "llm"]
    last = max(reversed(calls), key=lambda call: call.start_ns or 0, default=None)
    about = main[0].line.value
    return Draft(
        trace_id=session,
        spans=conversation.finish(),
        session_id=session,
        input=next((message.text for message in spoken if message.role == "user"), None),
        outcome=(text_in(last.reply or ()) or None) if last and not last.calls else None,
        attributes={key: about[key] for key in ("cwd", "gitBranch", "version") if about.get(key)},
        listed_in_order=True,
    )


def _turns(lines: dict[str, SessionLine]) -> dict[str, _Turn]:
    turn_of: dict[str, _Turn] = {}
    replies: dict[str, _Turn] = {}
    waiting: dict[str | None, _Turn] = {}
    for line in lines.values():
        messages, turn = line.messages(), _Turn(line)
        reply_id = as_str(member(line.value, "message").get("id"))
        parts = [part for message in messages for part in message.parts]
        if line.value["type"] == "assistant":
            turn = replies.setdefault(reply_id or line.uuid, turn)
            waiting |= {part.id: turn for part in parts if part.type == "tool_call"}
        else:
            askers = [waiting.pop(part.id, None) for part in parts if part.type == "tool_result"]
            turn = next(filter(None, askers), turn)
        turn.messages += [(line, message) for message in messages]
        turn_of[line.uuid] = turn
    return turn_of


def _parents_first(turn_of: dict[str, _Turn]) -> list[_Turn]:
    ordered: dict[_Turn, None] = {}
    for start in turn_of.values():
        path: dict[_Turn, None] = {}
        turn: _Turn | None = start
        while turn is not None and turn not in ordered and turn not in path:
            path[turn] = None
            turn = turn_of.get(turn.line.parent)
        ordered |= dict.fromkeys(reversed(path))
    return list(ordered)


def _add_turn(turn: _Turn, conversation: Conversation, agents: dict[str, Span]) -> None:
    before = len(conversation.spans)
    for line, message in turn.messages:
        model = member(line.value, "message").get("model")
        if message.role == "assistant" and line.value.get("isApiErrorMessage") is True:
            call = conversation.start_reply((), line.time)
            call.reply, call.error = None, message.text or "API error"
            conversation.resume(call.history)
        elif message.role == "assistant" and model != _NO_MODEL:
            _describe(conversation.extend_reply(message.parts, line.time), line.value)
        else:
            tool = conversation.add_message(message, line.time)
            if tool and (tool.output or "").startswith(PREVIEW):
                _complete_result(tool, member(line.value, WHOLE_RESULTS).get(tool.call_id or ""))
            if tool and (agent := as_str(member(line.value, "toolUseResult").get("agentId"))):
                agents[agent] = tool
    turn.after, turn.spans = conversation.end_reply(), conversation.spans[before:]
    for span in turn.spans:
        if span.kind == "llm" and turn.is_cut:
            span.add_gap(gaps.CUT_INPUT)


def _complete_result(tool: Span, whole: Json) -> None:
    """The history keeps the preview, which is all that the model saw."""
    if isinstance(whole, str):
        tool.output, tool.attributes["model_saw"] = whole, "a preview"
    else:
        tool.add_gap(gaps.CUT_OUTPUT)


def _describe(call: Span, line: dict[str, Json]) -> None:
    """Every line of a reply repeats its usage, and only the last has the full count."""
    message = member(line, "message")
    note_cost(call.attributes, line.get("costUSD"))
    call.model = call.response_model = as_str(message.get("model"))
    call.span_id = call.response_id = as_str(message.get("id"))
    call.finish_reason = finish_reason(message.get("stop_reason")) or call.finish_reason
    if member(message, "usage"):
        call.input_tokens = None
        read_usage(call, message["usage"])


def _nest_sub_agents(turns: list[_Turn], agents: dict[str, Span]) -> None:
    """Under the call that started each. Older logs tie the two only by the text of the prompt."""
    by_prompt: dict[str, list[Span]] = defaultdict(list)
    for tool in (span for turn in turns for span in turn.spans if span.kind == "tool"):
        agents.setdefault(tool.call_id or "-", tool)
        if isinstance(prompt := _arguments(tool).get("prompt"), str):
            by_prompt[prompt].append(tool)
    starters: dict[_Turn | None, Span | None] = {}
    for turn in (turn for turn in turns if turn.line.is_side):
        if turn.root not in starters:
            asked = by_prompt.get(turn.messages[0][1].text) if turn.messages else None
            agent_id = as_str(first(turn.line.value, "agentId", "parent_tool_use_id"))
            starter = agents.get(agent_id or "")
            starters[turn.root] = starter or (asked.pop(0) if asked else None)
        starter = starters[turn.root]
        if starter is not None:
            starter.span_id = starter.call_id
        kind = as_str(first(_arguments(starter), "subagent_type")) if starter else None
        for span in turn.spans:
            span.agent = kind or "sub-agent"
            span.parent_id = starter.span_id if starter else None


def _arguments(tool: Span) -> dict[str, Json]:
    is_candidate = '"prompt"' in (tool.input or "")
    return value if is_candidate and isinstance(value := parsed(tool.input), dict) else {}


def _mark_abandoned(main: list[_Turn], turn_of: dict[str, _Turn]) -> None:
    """Steps that the user rewound past did happen, so they stay, with a mark."""
    spoken = [turn for turn in main if turn.messages]
    turn = max(reversed(spoken), key=lambda each: each.line.time or 0, default=None)
    kept: set[_Turn] = set()
    while turn is not None and turn not in kept:
        kept.add(turn)
        turn = turn_of.get(turn.line.logical_parent)
    for turn in main:
        if turn not in kept and turn.root in kept:
            for span in turn.spans:
                span.attributes["abandoned"] = True
