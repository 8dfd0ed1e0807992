"""Judge from a log's first records if it can be read: complete its mapping, or suggest one."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentrr.errors import AgentrrError
from agentrr.model import Json
from agentrr.model.paths import Keys, format_path
from agentrr.model.times import SECOND
from agentrr.text.jsontext import text_of
from agentrr_formats.parsing.dates import AmbiguousTime, read_time
from agentrr_formats.readers.logs.entries import LogEntry, Step
from agentrr_formats.readers.logs.mapping import Mapping, fold_key, kind_of_event

_EARLIEST = 10**8 * SECOND  # a smaller number under `time` is a duration
_RESULTS = ("output", "output_hash", "input_hash")
_CONTENT = {"input", "output", "tool_input", "tool_output", "prompt"}
_WEAK_IDS = ("req", "task", "job")
# Looser than the aliases, since the user checks these.
_HINTS = {
    "run_id": r".*(run|trace|request|req|correlation|corr|conversation|thread|session|job|case|"
    r"ticket|txn|transaction|flow|rid|cid)(id|uuid|key|no|ref)?",
    "time": r".*(time(stamp)?|date)|ts|t|at|when|(created|started|logged)at",
    "kind": r".*(kind|type|event|evt|category)|ev|op|stage|phase|what",
    "name": r".*(tool|function|func|fn)(name)?|name|action",
    "model": r".*(model|engine|deployment)(name|id|version)?|llm",
    "input": r".*(input|args|arguments|prompt|query|question|params)s?|in|req|request|sent",
    "output": r".*(output|result|response|reply|answer|completion|return(ed)?)s?|out|ret|resp?|got",
    "error": r".*(error|exception|failure)|err|exc",
}
_MOST_KEYS, _MOST_EVENTS, _DEEPEST = 40, 12, 3
SeenKeys = dict[Keys, list[Json]]


class LogSample:
    def __init__(self, records: Sequence[dict[str, Json]], mapping: Mapping) -> None:
        self._records, self._mapping = records, mapping
        self._entries: list[LogEntry] = []
        self._steps: list[Step] = []
        self._unknown_events: dict[str, None] = {}  # events with content that are of no known kind
        for record in records:
            entry = LogEntry(record, mapping)
            if steps := [step for step in entry.steps() if step["kind"] not in ("other", "agent")]:
                self._entries.append(entry)
                self._steps += steps
            elif entry.kind is None and entry.event and entry.found.keys() & _CONTENT:
                self._unknown_events[entry.event[:40]] = None

    @property
    def is_understood(self) -> bool:
        """Whether some step has a result. With less, the keys that matter have other names."""
        steps = [step for step in self._steps if step["kind"] != "outcome"]
        if self._mapping.paths or self._mapping.by_kind:
            return bool(self._steps) and (not self._mapping.paths.get("run_id") or self.has_runs)
        if not steps and not self.has_runs:
            return False
        return any(step.get(key) is not None for step in steps or self._steps for key in _RESULTS)

    @property
    def has_runs(self) -> bool:
        return any("run_id" in entry.found for entry in self._entries)

    def resolve(self, description: str, is_whole: bool) -> tuple[Mapping, list[str]]:
        """The mapping for this file, and what the user should check. Raises AgentrrError."""
        mapping, notes = self._mapping, self._unmatched()
        # In a long log, the steps that a mapping describes may begin after the first records.
        if not self.is_understood and (is_whole or not mapping.paths.get("run_id")):
            why = f"{description} of no known shape"
            if mapping != Mapping():
                why = "; ".join(["the mapping finds no step in it", *notes])
            raise AgentrrError(f"{why}\n{_mapping_advice(_keys_seen(self._records))}")
        paths = dict(mapping.paths)
        if "run_id" not in paths:
            key = self._run_key()
            paths["run_id"] = (key,) if key else ()
            without = "no key names a run, so each file is one run"
            notes.append(f"{format_path(key)} is taken as the run id" if key else without)
        for field in ("time", "end"):
            if note := self._bad_times(field):
                paths[field] = ()
                notes.append(note)
        if events := ", ".join(list(self._unknown_events)[:10]):
            notes.append(f"these events are not steps, unless [kinds] in --map says so: {events}")
        if not mapping.paths:
            notes.append("keys are read by their usual names; --dry-run shows which")
        return replace(mapping, paths=paths), notes

    def _unmatched(self) -> list[str]:
        entries = [LogEntry(record, self._mapping) for record in self._records]
        tables = [self._mapping.paths, *self._mapping.by_kind.values()]
        return [
            f"{field} = {format_path(paths[0])} matches nothing in the first records"
            for table in tables
            for field, paths in table.items()
            if paths and field != "records" and not any(field in e.found for e in entries)
        ]

    def _run_key(self) -> Keys | None:
        """Of the aliases that most steps have, the first that is not new in every record."""
        values: dict[Keys, list[str]] = {}
        for entry in self._entries:
            for keys, value in entry.found.get("run_id", ()):
                if isinstance(value, str | int):
                    values.setdefault(keys, []).append(text_of(value))

        def merit(keys: Keys) -> tuple[bool, int]:
            ids = values[keys]
            is_weak = str(keys[-1]).lower().startswith(_WEAK_IDS)
            return not is_weak or len(set(ids)) < len(ids), len(ids)

        best = max(values, key=merit, default=None)
        seen = _keys_seen(self._records) if best is None else {}
        if other := _likely_run_key(seen):
            why = f"{format_path(other)} may be the run id, but it is not a usual name for one"
            raise AgentrrError(f"{why}\n{_mapping_advice(seen)}")
        return best

    def _bad_times(self, field: str) -> str | None:
        """A note, if a key with a time's name holds something else."""
        places = [entry.found[field][0] for entry in self._entries if field in entry.found]
        reasons = []
        for _, value in places:
            try:
                if read_time(value, self._mapping.time_format) < _EARLIEST:
                    reasons.append(f"{text_of(value)[:40]} is too small for a time")
            except AmbiguousTime as error:
                raise AgentrrError(
                    f"{error}\nSay how to read it in a --map file, with a line such as\n\n"
                    '    time_format = "%d/%m/%Y %H:%M:%S"\n\n'
                    "or leave the times out with time = false."
                ) from None
            except ValueError as error:
                reasons.append(str(error))
        if not places or len(reasons) < len(places):
            return None
        key = format_path(places[0][0])
        if field in self._mapping.paths or self._mapping.time_format:
            advice = f"Correct {field} or time_format in the mapping."
            raise AgentrrError(f"{key}: {reasons[0]}\n{advice}")
        return f"{key} is kept as an attribute, and the file gives the order ({reasons[0]})"


def _keys_seen(records: Sequence[dict[str, Json]]) -> SeenKeys:
    seen: SeenKeys = {}
    for record in records:
        for keys, value in _places(record, ()):
            seen.setdefault(keys, []).append(value)
    return seen


def _places(holder: dict[str, Json], above: Keys) -> Iterator[tuple[Keys, Json]]:
    for key, value in holder.items():
        is_payload = re.fullmatch(f"{_HINTS['input']}|{_HINTS['output']}", fold_key(key))
        if isinstance(value, dict) and value and len(above) < _DEEPEST and not is_payload:
            yield from _places(value, (*above, key))
        else:
            yield (*above, key), value


def _likely_run_key(seen: SeenKeys) -> Keys | None:
    """A key that looks like an id and sorts the records into several groups."""
    for keys in _hinted(seen, "run_id"):
        values = seen[keys]
        if all(isinstance(v, str | int) for v in values) and 1 < len(set(values)) < len(values):
            return keys
    return None


def _hinted(seen: SeenKeys, field: str) -> list[Keys]:
    fitting = [keys for keys in seen if re.fullmatch(_HINTS[field], fold_key(str(keys[-1])[:60]))]
    return sorted(fitting, key=lambda keys: -len(seen[keys]))


def _mapping_advice(seen: SeenKeys) -> str:
    names = [format_path(keys)[:70] for keys in list(seen)[:_MOST_KEYS]]
    listed = "Keys seen: " + ", ".join([*names, "..."] if len(seen) > _MOST_KEYS else names)
    lines = textwrap.wrap(listed, 78, subsequent_indent="  ", break_long_words=False)
    lines.append("If this is an agent's log, save these guesses as map.toml, correct them, and")
    lines.append("ingest it with --map map.toml (--dry-run shows the effect):")
    return "\n".join([*lines, "", *(f"    {line}".rstrip() for line in _starter(seen))])


def _starter(seen: SeenKeys) -> Iterator[str]:
    chosen: dict[str, Keys] = {}
    for field in _HINTS:
        best = _likely_run_key(seen) if field == "run_id" else None
        keys = best or next((k for k in _hinted(seen, field) if k not in chosen.values()), None)
        if keys is None:
            comment = "  # without it, a file is one run" if field == "run_id" else ""
            yield f'# {field} = ""{comment}'
        else:
            chosen[field] = keys
            yield f"{field} = {_quoted(format_path(keys))}"
    events = list(dict.fromkeys(map(text_of, seen[chosen["kind"]]))) if "kind" in chosen else []
    if not events:
        yield '# default_kind = "tool"  # or llm, if every record is of one kind'
        return
    yield ""
    yield "[kinds]  # llm, tool, retrieval, state, guardrail, outcome or other"
    for event in events[:_MOST_EVENTS]:
        key = event if re.fullmatch(r"[A-Za-z0-9_-]+", event) else _quoted(event[:200])
        yield f'{key} = "{kind_of_event(event) or "other"}"'


def _quoted(text: str) -> str:
    """A TOML string. JSON's escapes are TOML's, but for surrogates and DEL."""
    text = text.encode("utf-8", "replace").decode()
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
