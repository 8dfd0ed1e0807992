"""One record of an application's log as lines of the step log. It may hold several steps.

A record with a prompt, a reply and the states before and after is a model call and a
`state:transition`. A violation is a `guardrail` step that failed, and its fallback state a
`state:fallback`. If the run ends with a state and states no outcome, that state is its outcome.

A record with only `input_hash`, a seed and a model is a model call. Each of its
`tool_result_hashes` is a tool step, named after the record's step number (`tool:step-2`), or by its
key if the hashes are an object.
"""

import re
from collections.abc import Iterable
from typing import TypeAlias

from agentrr.model import Json
from agentrr.model.cost import note_cost
from agentrr.model.paths import Keys
from agentrr.text.jsontext import parsed, text_of
from agentrr_formats.parsing.json_values import as_str
from agentrr_formats.readers.logs.mapping import Mapping, fold_key

Step: TypeAlias = dict[str, Json]

_ABSENT = object()
_PARAMS = ("temperature", "top_p", "seed", "max_tokens")
_ABOUT_MODEL = ("model", "response_model", "fingerprint", "provider", "region", "finish_reason")
_CHAT_KEYS = {"role", "messages", "choices", "content", "tool_calls", "generations", "output"}
_BAD = re.compile(r"violat|reject|block|fail|denied|deny|invalid|error|timeout|^false$", re.I)
_FAILED = re.compile("error|fail", re.IGNORECASE)
_NO_ERROR = ("", "null", "none", "nil", "<nil>", "false", "0", "-")
_PROSE = ("msg", "message")


class LogEntry:
    """A record's fields. Those that no step takes become the steps' attributes."""

    def __init__(self, record: dict[str, Json], mapping: Mapping) -> None:
        self.record = record
        self.kind, self.found = mapping.find(record)
        self.taken: dict[Keys, str] = {}  # the field that each key filled
        names = self.found.get("kind", ())
        self.kind_event = as_str(self.peek("kind")) if self.kind else None  # as `tool_start`
        # A line's message may tell its kind, but is otherwise prose and not an event's name.
        self.event = next((as_str(v) for keys, v in names if keys[-1] not in _PROSE), None)
        self.run_input = self.peek("run_input")

    def has(self, *fields: str) -> bool:
        is_found = not self.found.keys().isdisjoint(fields)
        return is_found and any(value is not None for _, _, value in self._free(fields))

    def _free(self, fields: Iterable[str]) -> list[tuple[str, Keys, Json]]:
        found, taken = self.found, self.taken
        return [(f, keys, v) for f in fields for keys, v in found.get(f, ()) if keys not in taken]

    def peek(self, field: str) -> Json:
        return self.found[field][0][1] if field in self.found else None

    def take(self, *fields: str, absent: Json = None) -> Json:
        """The first of these fields that has a value, or else the first that is null."""
        if self.found.keys().isdisjoint(fields) or not (free := self._free(fields)):
            return absent
        field, keys, value = min(free, key=lambda place: place[2] is None)
        self.taken[keys] = field
        return value

    def steps(self) -> list[Step]:
        """In the order in which they must have happened."""
        steps = [] if self.kind in ("other", "agent", "input") else self._recognised()
        if self.kind == "input":
            self.run_input = self.take("run_input", "input", "prompt") or self.run_input
        if not steps:
            steps = [{"kind": self.kind if self.kind == "agent" else "other"}]
            steps[0]["name"] = self.take("name") or self.event or "log line"
            self._fill(steps[0], input=["input"], output=["output"])
        main = next((step for step in steps if step["kind"] == self.kind), None)
        main = main or next((step for step in steps if step["kind"] == "tool"), steps[0])
        main["error"] = self._error() or main.get("error")
        if main["error"] and main.get("output") is None:
            main.pop("output", None)
        main |= {field: self.take(field) for field in ("id", "call_id", "end")}
        shared = {field: self.take(field) for field in ("parent", "agent", "time")}
        shared["session_id"] = self.peek("session_id")
        return [shared | step for step in steps]

    def rest(self) -> dict[str, Json]:
        return _without(self.record, list(self.taken))

    def _recognised(self) -> list[Step]:
        kind, is_plain = self.kind, self.kind is None and self.event is None
        content = self.has("input", "output", "input_hash", "output_hash")
        is_tool = kind in ("tool", "retrieval") or (
            kind in (None, "llm", "state")
            and self.has("tool")
            and (self.has("tool_input", "tool_output") or (kind is None and content) or is_plain)
            and (self.has("tool_input", "tool_output") or "tool" in str(self.found["tool"][0][0]))
        )
        request = self.peek("input") if isinstance(self.peek("input"), dict) else {}
        is_llm = (
            kind == "llm"
            or self.has("reply")
            or (kind is None and not is_tool and "messages" in request)
            or (self.has("prompt") and (is_plain or self.has("model", "output")))
            or (kind is None and not is_tool and content and self.has("model", "input_hash"))
        )
        is_guard = kind == "guardrail" or (kind is None and self.has("guardrail"))
        steps = [self._model_call(alone=not is_tool)] if is_llm else []
        steps += [self._tool()] if is_tool else []
        steps += self._hashed_tools()
        is_change = kind == "state" or self.has("state_before")
        if self.has("state_after") and (is_change or isinstance(self.peek("state_after"), dict)):
            steps.append(self._state("state_after", "transition"))
        elif kind == "state":
            steps.append(self._state("output", "transition"))
        steps += [self._guardrail()] if is_guard else []
        steps += [self._state("fallback_state", "fallback")] if self.has("fallback_state") else []
        if self.has("decision"):
            steps.append({"kind": "outcome", "output": {"decision": self.take("decision")}})
        elif kind == "outcome" or (self.has("outcome") and not is_tool):
            answer = self.take("outcome", "output", "tool_output")
            steps += [] if answer is None else [{"kind": "outcome", "output": answer}]
        return steps

    def _fill(self, step: Step, **sources: list[str]) -> Step:
        for key, fields in sources.items():
            if (value := self.take(*fields, absent=_ABSENT)) is not _ABSENT:
                step[key] = value
        return step

    def _model_call(self, alone: bool) -> Step:
        """Beside a tool, it takes the general keys only if the tool has keys of its own."""
        step: Step = {"kind": "llm"} | {field: self.take(field) for field in _ABOUT_MODEL}
        asked, answered = ["input", "tool_input"], ["output", "tool_output"]
        if not alone:
            asked = ["input"] if self.has("tool_input") else []
            answered = ["output"] if self.has("tool_output") else []
        prompt = self.take("prompt", *asked)
        if prompt is None and not self.has("input_hash"):
            prompt = self.run_input
        prompt = _as_chat(prompt)
        if prompt is not None and not isinstance(prompt, dict) and self.has("system_prompt"):
            system = {"role": "system", "content": self.take("system_prompt")}
            prompt = [system, *(prompt if isinstance(prompt, list) else [prompt])]
        step |= {"input": prompt, "output": _as_chat(self.take("reply", *answered))}
        params = self.take("params") if alone and isinstance(self.peek("params"), dict) else {}
        params = params | {field: self.take(field) for field in _PARAMS if self.has(field)}
        usage = {f: self.take(f) for f in ("input_tokens", "output_tokens") if self.has(f)}
        step |= {"params": params} if params else {}
        step["usage"] = usage or self.take("usage")
        if alone:  # it stays an attribute as well
            note_cost(step, self.peek("cost"))
        if isinstance(self.peek("tools"), list):
            step["tools"] = self.take("tools")
        if alone:
            self._fill(step, name=["name"], input_hash=["input_hash"], output_hash=["output_hash"])
        return step

    def _tool(self) -> Step:
        step: Step = {"kind": "retrieval" if self.kind == "retrieval" else "tool"}
        self._fill(step, name=["tool", "name"], input=["tool_input", "input", "params"])
        self._fill(step, output=["tool_output", "output"])
        return self._fill(step, input_hash=["input_hash"], output_hash=["output_hash"])

    def _hashed_tools(self) -> list[Step]:
        """A list of hashes does not name its tools, so they are named after the step."""
        hashes = self.take("tool_hashes", absent=[])
        numbers = (v for k, v in self.record.items() if fold_key(k) in ("step", "stepid"))
        name = "unnamed" if (number := next(numbers, None)) is None else f"step-{text_of(number)}"
        listed = [(name, each) for each in (hashes if isinstance(hashes, list) else [hashes])]
        pairs = hashes.items() if isinstance(hashes, dict) else listed
        return [{"kind": "tool", "name": tool, "output_hash": each} for tool, each in pairs]

    def _state(self, field: str, name: str) -> Step:
        step = {"kind": "state", "name": (self.kind == "state" and self.take("name")) or name}
        before = ["state_before", "input"] if self.kind == "state" else ["state_before"]
        return self._fill(step, input=before, output=[field])

    def _guardrail(self) -> Step:
        step: Step = {"kind": "guardrail", "name": self.take("guardrail", "name") or self.event}
        self._fill(step, input=["input"], output=["verdict", "output", "tool_output", "decision"])
        if "input" not in step and "value" in self.record:
            step["input"], self.taken["value",] = self.record["value"], "input"
        verdict = step.get("output")
        is_word = isinstance(verdict, bool) or (isinstance(verdict, str) and " " not in verdict)
        if _BAD.search(text_of(verdict) if is_word else self.event or ""):
            step.setdefault("output", "rejected")
            step["error"] = self.take("rule") or "rejected"
        return step

    def _error(self) -> Json:
        error = self.take("error")
        if error and text_of(error).lower() not in _NO_ERROR:
            return error
        status = as_str(self.peek("status")) or ""
        if self.kind in ("tool", "llm", "retrieval") and _FAILED.search(self.kind_event or ""):
            return self.kind_event
        return f"{self.found['status'][0][0][-1]}: {status}" if _BAD.match(status) else None


def _as_chat(value: Json) -> Json:
    """Messages and API bodies as they are. Any other value is one message's text."""
    inner = parsed(value)
    head = inner[0] if isinstance(inner, list) and inner else inner
    is_chat = isinstance(head, dict) and not _CHAT_KEYS.isdisjoint(head)
    if is_chat and (not isinstance(value, str) or {"role", "choices", "messages"} & head.keys()):
        return inner
    return None if value is None else text_of(value)


def _without(holder: dict[str, Json], places: list[Keys]) -> dict[str, Json]:
    rest = {}
    for key, value in holder.items():
        below = [keys[1:] for keys in places if keys[0] == key]
        if not below or (all(below) and not isinstance(value, dict)):
            rest[key] = value
        elif all(below) and (inner := _without(value, below)):
            rest[key] = inner
    return rest
