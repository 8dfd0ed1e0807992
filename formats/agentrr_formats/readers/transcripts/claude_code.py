"""Claude Code's session logs: which lines make up which run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from agentrr.ingest.reader import Chunk, ReaderSetup, Record, Refuse, Reject
from agentrr.model import Draft, Json, is_global_id
from agentrr.model.cost import note_cost
from agentrr.text.decoding import lossy_text
from agentrr.text.jsontext import dump_bytes
from agentrr_formats.messages.parts import result_text
from agentrr_formats.parsing.framing import samples
from agentrr_formats.parsing.json_values import as_str, member, objects
from agentrr_formats.readers.line_reader import LineReader
from agentrr_formats.readers.transcripts.claude_code_turns import (
    PREVIEW,
    WHOLE_RESULTS,
    SessionLine,
    read_lines,
)
from agentrr_formats.readers.transcripts.conversation import time_at, typed_line

_Lines = dict[str, SessionLine]  # by uuid
_SAVED_TO = re.compile(rf"{PREVIEW}\s*.*saved to: (.+)")
_RESULT_FILE = re.compile(r"[^/]+/tool-results/[^/]+\.(txt|json)\Z")
_MARKS = (b'"parentUuid"', b'"sessionId"')


class ClaudeCode(LineReader):
    name = family = "claude-code"
    # What it keeps for its own display, such as notices, and never sends to the model.
    not_content = frozenset(("originalFile", "structuredPatch", "snapshot", ".summary", ".content"))

    def score(self, head: bytes) -> float:
        return float(bool(_first_lines(head)) or any(map(_is_streamed, objects(samples(head)))))

    def configure(self, head: bytes) -> ReaderSetup:
        """Sub-agents' files name their session, and a resumed copy begins with the same line."""
        lines = _first_lines(head)
        ids = [line["sessionId"] for line in lines] + [line["uuid"] for line in lines[:1]]
        link_ids = frozenset(each for each in ids if isinstance(each, str) and is_global_id(each))
        is_sub_agent = bool(lines) and all(line.get("isSidechain") for line in lines)
        return ReaderSetup(self, link_ids=link_ids, is_supplement=is_sub_agent)

    def attachment_key(self, name: str) -> str | None:
        return found[0] if (found := _RESULT_FILE.search(name)) else None

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        for item in super().split(chunk):
            if isinstance(item, Record) and PREVIEW.encode() in item.data:
                with suppress(ValueError):  # `build` says what is wrong with the line
                    item.data = _with_whole_results(typed_line(item, "Claude Code"), chunk)
            yield item

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        sessions: dict[str, _Lines] = defaultdict(dict)
        latest: dict[str, str] = {}
        costs: dict[str | None, Json] = {}
        for record in records:
            try:
                value = typed_line(record, "Claude Code")
                if value["type"] == "result":  # a stream's last line
                    costs[as_str(value.get("session_id"))] = value.get("total_cost_usd")
                if _is_streamed(value):
                    value = _as_stored(value, latest, f"line {len(sessions[value['session_id']])}")
                # Lines without a uuid are titles, file snapshots and the like.
                if (uuid := as_str(value.get("uuid"))) is not None:
                    line = SessionLine(uuid, value, time_at(value, "timestamp"))
                    sessions[as_str(value.get("sessionId")) or "unknown"].setdefault(uuid, line)
            except ValueError as error:
                refuse(record, str(error))
        for session, earlier, lines in _resumed_sessions(sessions):
            draft = read_lines(session, lines)
            note_cost(draft.attributes, costs.get(session))
            if earlier:
                draft.attributes["resumed_from"] = earlier
            yield draft


def _with_whole_results(line: dict[str, Json], chunk: Chunk) -> bytes:
    """A preview names the file that has the whole result."""
    results = {}
    for block in objects(member(line, "message").get("content")):
        path = _SAVED_TO.match(result_text(block.get("content")) or "")
        key = path and _RESULT_FILE.search(path[1].replace("\\", "/"))
        if key and (whole := chunk.attachments.read(key[0])) is not None:
            results[str(block.get("tool_use_id"))] = lossy_text(whole)
    return dump_bytes(line | {WHOLE_RESULTS: results})


def _first_lines(head: bytes) -> list[dict[str, Json]]:
    """Hundreds of summaries may come before the first line of the conversation."""
    if not all(mark in head for mark in _MARKS):
        return []
    start = head.rfind(b"\n", 0, head.find(_MARKS[0])) + 1
    found = objects(samples(head[start:] if head[start : start + 1] == b"{" else head))
    return [line for line in found if {"uuid", "parentUuid", "sessionId", "type"} <= line.keys()]


def _is_streamed(line: dict[str, Json]) -> bool:
    is_message = line.get("type") in ("user", "assistant") and "parent_tool_use_id" in line
    return is_message and isinstance(line.get("session_id"), str) and bool(line["session_id"])


def _as_stored(line: dict[str, Json], latest: dict[str, str], spare_id: str) -> dict[str, Json]:
    """`--output-format stream-json` links no lines, and leaves out the prompt."""
    uuid, starter = as_str(line.get("uuid")) or spare_id, as_str(line["parent_tool_use_id"])
    thread = f"{line['session_id']} {starter}"
    parent = latest.get(thread, None if line["type"] == "user" else "the prompt")
    latest[thread] = uuid
    fields = {"sessionId": line["session_id"], "isSidechain": starter is not None}
    return line | fields | {"uuid": uuid, "parentUuid": parent}


def _resumed_sessions(sessions: dict[str, _Lines]) -> list[tuple[str, list[str], _Lines]]:
    """Each session with the lines that led to it, unless another one goes on from its end."""
    known = {uuid: line for lines in sessions.values() for uuid, line in lines.items()}
    whole = {session: _ancestors(lines, known) | lines for session, lines in sessions.items()}
    runs: list[tuple[str, list[str], _Lines]] = []
    for session in sorted(whole, key=lambda each: (-_latest(sessions[each])[0], each)):
        end = _latest(sessions[session])[1]
        later = [run for run in runs if end in run[2]]
        if not later:
            runs.append((session, [], whole[session]))
        for _, earlier, lines in later:
            earlier.append(session)
            for uuid, line in whole[session].items():
                lines.setdefault(uuid, line)
    return runs


def _ancestors(lines: _Lines, known: _Lines) -> _Lines:
    found: _Lines = {}
    for line in lines.values():
        while (uuid := line.logical_parent) in known and uuid not in lines and uuid not in found:
            line = found[uuid] = known[uuid]
    return dict(reversed(found.items()))


def _latest(lines: _Lines) -> tuple[int, str]:
    """The time and uuid of the main conversation's last message."""
    main = [line for line in lines.values() if "message" in line.value and not line.is_side]
    last = max(reversed(main or list(lines.values())), key=lambda line: line.time or 0)
    return last.time or 0, last.uuid
