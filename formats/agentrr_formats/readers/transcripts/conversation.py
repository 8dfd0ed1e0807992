"""Turn messages into steps: each reply is a model call, and each call in it a tool step."""

from collections import defaultdict
from collections.abc import Iterable

from agentrr.assembly.answers import is_receipt
from agentrr.ingest.reader import Record
from agentrr.model import History, Json, Message, Part, Span, extend, gaps
from agentrr.text.jsontext import loads
from agentrr_formats.parsing.dates import read_time


class Conversation:
    """Each history extends the one before it, so the work and the storage are linear."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.open_call: Span | None = None  # the model call whose reply may still go on
        self._history: History | None = None
        self._new_messages: list[Message] = []
        self._waiting: dict[str | None, list[tuple[Span, Span]]] = defaultdict(list)
        self._unanswered: list[tuple[Message, int | None]] = []

    def start_reply(self, parts: Iterable[Part], time: int | None = None) -> Span:
        """Begin a model call, which was sent all messages so far."""
        call = Span(name="chat", kind="llm", start_ns=time, history=self.end_reply(), reply=())
        self.spans.append(call)
        self.open_call = call
        self._unanswered.clear()
        return self.extend_reply(parts, time)

    def extend_reply(self, parts: Iterable[Part], time: int | None = None) -> Span:
        """Add to the reply that is under way, or begin one."""
        call = self.open_call
        if call is None:
            return self.start_reply(parts, time)
        parts = tuple(parts)
        call.reply = (*(call.reply or ()), *parts)
        if time is not None and call.start_ns is not None and time > call.start_ns:
            call.end_ns = time
        for part in parts:
            if part.type == "tool_call":
                name = part.name or "unknown"
                tool = Span(name=name, kind="tool", tool=name, call_id=part.id, start_ns=time)
                tool.input = part.content
                tool.gaps = () if part.final else (gaps.UNANSWERED_CALL,)
                self.spans.append(tool)
                self._waiting[part.id].append((call, tool))
        return call

    def add_message(self, message: Message, time: int | None = None) -> Span | None:
        """Take a message that the model did not write. Returns the tool step that it answers."""
        self._new_messages.append(message)
        result = next((part for part in message.parts if part.type == "tool_result"), None)
        tool = self._tool_step_for(result) if result else None
        if result is None or tool is None:
            self._unanswered.append((message, time))
            return None
        tool.output, tool.end_ns, tool.gaps = result.content, time, ()
        if result.error:
            tool.error = result.content or "failed"
        elif is_receipt(result.content or ""):
            tool.kind, tool.output = "outcome", tool.input
        return tool

    def end_reply(self) -> History | None:
        """End the reply that is under way, and return the history so far."""
        if self.open_call is not None:
            self._new_messages.insert(0, Message("assistant", self.open_call.reply or ()))
        self._history = extend(self._history, self._new_messages)
        self.open_call, self._new_messages = None, []
        return self._history

    def resume(self, history: History | None) -> None:
        """Go on from another point: after a rewind, after a compaction, or in a sub-agent."""
        self.open_call, self._new_messages, self._history = None, [], history

    def finish(self) -> list[Span]:
        """All spans. Messages that no model call saw are in no history, so each becomes one."""
        for message, time in self._unanswered:
            text = "\n".join(part.content or "" for part in message.parts)
            self.spans.append(Span(name=f"{message.role} message", start_ns=time, input=text))
        return self.spans

    def _tool_step_for(self, result: Part) -> Span | None:
        """Ids repeat, so a result goes to the latest reply that waits for one, in its order."""
        waiting = self._waiting.get(result.id) or self._waiting.get(None)
        if not waiting and result.id is None:
            open_calls = (c for c in self._waiting.values() if c and c[-1][0] is self.open_call)
            waiting = next(open_calls, None)
        if not waiting:
            return None
        start = len(waiting) - 1
        while start and waiting[start - 1][0] is waiting[-1][0]:
            start -= 1
        named = (at for at in range(start, len(waiting)) if waiting[at][1].name == result.name)
        tool = waiting.pop(next(named, start))[1]
        if not waiting:
            del self._waiting[tool.call_id]
        return tool


def time_at(holder: dict[str, Json], *keys: str) -> int | None:
    """The time under the first of these keys that is there. Raises ValueError for a bad one."""
    value = next((holder[key] for key in keys if holder.get(key) not in (None, "")), None)
    return None if value is None else read_time(value)


def typed_line(record: Record, agent: str) -> dict[str, Json]:
    """The record's JSON object. Raises ValueError unless it has a `type`."""
    value = loads(record.data)
    if not isinstance(value, dict) or not isinstance(value.get("type"), str):
        raise ValueError(f"not a {agent} line: it has no type")
    return value
