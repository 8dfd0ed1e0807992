"""Codex's rollout files. Nothing in them marks a request but the token count that follows it.

In a log without totals, a tool's result ends the reply. An exit code other than 0 is a call's
error. Context that poses as the user, such as `<environment_context>` and `AGENTS.md`, becomes
system messages, so that a change in it is `prompt` and not `input`. A fork starts with a copy of
its parent, which is only history; the copy ends where the turn ids, or in older logs a pause of a
quarter of a second, show.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TypeAlias

from agentrr.ingest.reader import ReaderSetup, Record, Refuse
from agentrr.model import Draft, History, Json, Message, Span, extend, is_global_id
from agentrr.model.times import SECOND
from agentrr_formats.messages.bodies import add_params, count, read_usage
from agentrr_formats.messages.chat import read_message, text_message
from agentrr_formats.parsing.framing import samples
from agentrr_formats.parsing.json_values import as_str, first, member, objects
from agentrr_formats.readers.line_reader import LineReader
from agentrr_formats.readers.transcripts.conversation import Conversation, time_at, typed_line

_Line: TypeAlias = tuple[str, dict[str, Json], int | None]  # type, payload, time

_TYPES = ("session_meta", "response_item", "turn_context")
_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")  # UUID version 7
_PAUSE = SECOND // 4
_INJECTED = re.compile(
    r"\s*(<(environment_context|user_instructions|turn_aborted|skill)>|# AGENTS\.md instructions)"
)
_EXIT_CODE = re.compile(
    r'(?:\AExit code: |\A(?:.*\n){0,2}Process exited with code |"metadata":\{"exit_code":)(-?\d+)'
)


class Codex(LineReader):
    name = family = "codex"

    def score(self, head: bytes) -> float:
        lines = objects(samples(head))
        return float(any(line.get("type") in _TYPES and member(line, "payload") for line in lines))

    def configure(self, head: bytes) -> ReaderSetup:
        opening = [line for line in objects(samples(head)) if line.get("type") == "session_meta"]
        ids = [as_str(member(line, "payload").get("id")) or "" for line in opening[:1]]
        return ReaderSetup(self, link_ids=frozenset(filter(is_global_id, ids)))

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        threads: list[list[_Line]] = []
        for _, of_file in groupby(records, key=lambda record: record.source):
            threads += _threads(of_file, refuse)
        kept: list[list[_Line]] = []
        for lines in sorted(threads, key=len, reverse=True):
            # A copy that was made before the thread was resumed adds nothing.
            if not any(longer[: len(lines)] == lines for longer in kept):
                kept.append(lines)
        return [_Thread(lines).draft() for lines in kept]


def _threads(records: Iterable[Record], refuse: Refuse) -> list[list[_Line]]:
    """One, unless files were joined. A fork repeats its parent's header right after its own."""
    threads: list[list[_Line]] = []
    for record in records:
        try:
            value = typed_line(record, "Codex")
            line = value["type"], member(value, "payload"), time_at(value, "timestamp")
        except ValueError as error:
            refuse(record, str(error))
            continue
        if not threads or (
            line[0] == "session_meta"
            and line[1].get("id") != threads[-1][0][1].get("id")
            and any(kind == "response_item" for kind, _, _ in threads[-1])
        ):
            threads.append([])
        threads[-1].append(line)
    return threads


def _own_start(lines: list[_Line]) -> int:
    """How many lines a fork starts with that are a copy of its parent's, under new times."""
    headers = [
        (at, line[1].get("id")) for at, line in enumerate(lines) if line[0] == "session_meta"
    ]
    copied = [at for at, thread in headers if thread != headers[0][1]]
    if not copied:
        return 0
    own_id = headers[0][1]
    if again := [at for at, thread in headers if at > copied[0] and thread == own_id]:
        return again[0]
    # These ids begin with the time at which they were made.
    turns = [(at, str(line[1].get("turn_id"))) for at, line in enumerate(lines)]
    turns = [(at, turn) for at, turn in turns if _TIMED_ID.match(turn)]
    if turns and _TIMED_ID.match(str(own_id)):
        start = next((at for at, turn in turns if turn[:13] >= str(own_id)[:13]), len(lines))
    else:  # the copy is written at once, and a model takes longer to answer
        times = [time or 0 for _, _, time in lines]
        later = range(copied[0] + 1, len(lines))
        start = next((at for at in later if times[at] - times[at - 1] > _PAUSE), len(lines))
    while start > copied[0] + 1 and _leads_up_to_reply(lines[start - 1]):
        start -= 1
    return start


def _leads_up_to_reply(line: _Line) -> bool:
    kind, payload, _ = line
    is_event = payload.get("type") in ("user_message", "task_started")
    return kind == "turn_context" or is_event or payload.get("role") in ("user", "developer")


class _Thread:
    def __init__(self, lines: list[_Line]) -> None:
        self._lines = lines
        self._meta = next((payload for kind, payload, _ in lines if kind == "session_meta"), {})
        self._is_counted = any(member(payload, "info") for _, payload, _ in lines)
        self._conversation = Conversation()
        self._context: dict[str, Json] = {}
        self._total: Json = None
        self._early_usage: Json = None  # some versions write the count before the reply
        self._uncounted: Span | None = None
        self._prompts: list[tuple[History | None, int]] = []  # the state before each
        self._input: str | None = None

    def draft(self) -> Draft:
        meta = self._meta
        text = member(meta, "base_instructions").get("text") or meta.get("instructions")
        if isinstance(text, str) and text:
            self._conversation.add_message(text_message("system", text))
        preface = self._conversation.end_reply()
        own_start = _own_start(self._lines)
        for number, (kind, payload, time) in enumerate(self._lines):
            if number == own_start > 0:
                self._forget_steps()
            if kind == "response_item":
                for message in _messages(payload):
                    self._take(message, time)
            elif kind == "turn_context":
                self._context = payload
                self._conversation.end_reply()
            elif kind == "compacted":
                summary = [{"role": "user", "content": payload.get("message")}]
                items = objects(payload.get("replacement_history")) or summary
                self._conversation.resume(extend(preface, (m for i in items for m in _messages(i))))
            elif kind == "event_msg":
                self._event(payload, time)
        if own_start == len(self._lines):  # a fork that was never used
            self._forget_steps()
            history = self._conversation.end_reply()
            self._conversation.spans.append(Span(name="fork", history=history))
        thread_id = as_str(meta.get("id"))
        spawn = member(member(member(meta, "source"), "subagent"), "thread_spawn")
        keys = ("cwd", "originator", "cli_version", "git", "forked_from_id")
        return Draft(
            trace_id=thread_id or "unknown",
            spans=self._conversation.finish(),
            session_id=as_str(first(spawn | meta, "parent_thread_id", "session_id")) or thread_id,
            input=self._input,
            attributes={key: meta[key] for key in keys if meta.get(key)},
            listed_in_order=True,
        )

    def _forget_steps(self) -> None:
        """What came so far was the parent's work, and is only history here."""
        self._conversation.end_reply()
        self._conversation.spans.clear()
        self._prompts = [(history, 0) for history, _ in self._prompts]
        self._input = self._uncounted = self._early_usage = None

    def _take(self, message: Message, time: int | None) -> None:
        conversation = self._conversation
        if message.role == "assistant":
            is_new = conversation.open_call is None
            call = conversation.extend_reply(message.parts, time)
            if is_new:
                self._describe(call)
            return
        if message.role == "user":
            self._prompts.append((conversation.end_reply(), len(conversation.spans)))
            self._input = message.text if self._input is None else self._input
            self._uncounted = None
        tool = conversation.add_message(message, time)
        if tool and (code := _EXIT_CODE.search(tool.output or "")) and code[1] != "0":
            tool.error = f"exit code {code[1]}"
        if tool is None or not self._is_counted:
            conversation.end_reply()

    def _describe(self, call: Span) -> None:
        call.model = as_str(self._context.get("model"))
        call.provider = as_str(self._meta.get("model_provider"))
        if effort := self._context.get("effort"):
            add_params(call, {"reasoning_effort": effort})
        self._uncounted = None if self._early_usage else call
        _count(call, self._early_usage)
        self._early_usage = None

    def _event(self, event: dict[str, Json], time: int | None) -> None:
        kind, info, conversation = event.get("type"), member(event, "info"), self._conversation
        total, undone = info.get("total_token_usage"), count(event.get("num_turns"))
        if kind == "token_count" and total is not None and total != self._total:
            self._total = total
            if self._uncounted is None:
                self._early_usage = info.get("last_token_usage")
            else:
                _count(self._uncounted, info.get("last_token_usage"))
            self._uncounted = None
            conversation.end_reply()
        elif kind == "thread_rolled_back" and self._prompts and undone:
            history, start = self._prompts[-undone:][0]
            del self._prompts[-undone:]
            conversation.resume(history)
            for span in conversation.spans[start:]:
                span.attributes["abandoned"] = True
        elif kind in ("error", "turn_aborted"):
            cause = as_str(first(event, "message", "reason")) or kind
            conversation.spans.append(Span(name=kind, start_ns=time, error=cause))


def _count(call: Span, usage: Json) -> None:
    if isinstance(usage, dict):
        read_usage(call, usage | {"cached_tokens": usage.get("cached_input_tokens")})


def _messages(item: dict[str, Json]) -> list[Message]:
    kind = as_str(item.get("type")) or ""
    if "role" in item:
        messages = read_message({"role": item["role"], "content": item.get("content")})
        # Context that Codex injects poses as the user.
        return [Message("system", m.parts) if _INJECTED.match(m.text) else m for m in messages]
    if kind == "agent_message":  # from another agent
        return read_message({"role": "user", "content": item.get("content")})
    if kind == "reasoning":
        return read_message(item)
    if kind.endswith("_output"):
        output = first(item, "output", "tools")
        return read_message(item | {"type": "function_call_output", "output": output})
    if kind.endswith("_call") and item.get("call_id"):
        built_in = {"name": kind.removesuffix("_call"), "arguments": item.get("action")}
        return read_message(built_in | item | {"type": "function_call"})
    if kind.endswith("_call"):  # run by the provider, within the reply
        return read_message({"role": "assistant", "content": [item]})
    return []
