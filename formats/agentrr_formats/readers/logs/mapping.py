"""Which key of a record fills which field: as a `--map` file says, and else by its aliases."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TypeAlias, get_args

from agentrr.errors import AgentrrError
from agentrr.model import Json, Kind
from agentrr.model.paths import Keys, Pattern, parse_path, select
from agentrr.text.jsontext import text_of
from agentrr_formats.parsing.json_values import structure

Paths: TypeAlias = dict[str, tuple[Pattern, ...]]  # by field; of several, the first that is there
FoundFields: TypeAlias = dict[str, list[tuple[Keys, Json]]]  # by field, the best first

KINDS = (*get_args(Kind), "input")
_FIELD_SYNONYMS = {"run": "run_id", "session": "session_id"}
# A mapped field replaces the narrower ones, which would otherwise win.
_NARROWER = {
    "input": ("tool_input", "prompt"),
    "output": ("tool_output", "reply"),
    "name": ("tool",),
}
# Objects whose keys count as the record's own.
_HOLDER = re.compile(r"data|payload|extra|fields|attributes|context|ctx|details|.*meta(data)?")
_NULLABLE = ("output", "tool_output")
# For each field, its aliases, the most specific first. Case and punctuation do not count.
_ALIASES: dict[str, str] = {
    "run_id": "run_id trace_id correlation_id execution_id workflow_id episode_id request_id "
    "req_id job_id task_id run trace conversation_id thread_id session_id",
    "session_id": "session_id conversation_id thread_id session",
    "id": "span_id event_id",
    "parent": "parent_span_id",
    "call_id": "tool_call_id call_id tool_use_id",
    "time": "start_time started_at timestamp time ts datetime asctime created_at date",
    "end": "end_time ended_at finished_at",
    "kind": "kind event event_type step_type type event_name msg message",
    "name": "name step_name",
    "agent": "agent agent_name agent_id",
    "input": "input inputs request query",
    "output": "output outputs response",
    "error": "error err exception error_message",
    "status": "status success ok",
    "tool": "tool tool_name function_name function action",
    "tool_input": "tool_input tool_args tool_arguments action_input args arguments kwargs",
    "tool_output": "tool_output tool_result tool_response observation result results",
    "prompt": "messages prompt ai_prompt llm_prompt llm_input model_input",
    "system_prompt": "system_prompt",
    "reply": "completion ai_raw_response ai_response llm_response llm_output model_response "
    "model_output raw_response reply",
    "model": "model model_name model_id model_version",
    "response_model": "response_model model_version",
    "fingerprint": "system_fingerprint",
    "provider": "provider",
    "region": "region",
    "finish_reason": "finish_reason stop_reason",
    "tools": "tools",
    "params": "params parameters",
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed random_seed",
    "max_tokens": "max_tokens",
    "usage": "usage",
    "input_tokens": "input_tokens prompt_tokens tokens_in",
    "output_tokens": "output_tokens completion_tokens tokens_out",
    "cost": "cost_usd total_cost_usd llm_cost response_cost cost",
    "input_hash": "input_hash prompt_hash args_hash input_digest input_sha256",
    "output_hash": "output_hash response_hash result_hash output_digest output_sha256",
    "tool_hashes": "tool_result_hashes tool_output_hashes tool_hashes tool_result_hash",
    "state_before": "previous_state prev_state old_state state_before from_state",
    "state_after": "proposed_state new_state next_state state_after to_state state snapshot",
    "fallback_state": "fallback_state rollback_state restored_state",
    "guardrail": "guardrail guardrail_name validator",
    "verdict": "verdict passed allowed valid",
    "rule": "rule violation reason",
    "run_input": "user_input user_message user_query question",
    "decision": "decision final_decision",
    "outcome": "final_answer final_output final_result final_response answer outcome",
    "records": "steps events records entries logs snapshots transitions",
}

_PHASE = (
    r"(call(ed|ing)?|use|invo(ke|ked|cation)|exec(ute|uted|ution)?|request|step|check)?"
    r"(start(ed)?|begin|end(ed)?|done|finish(ed)?|complet(e|ed|ion)|result|response|output|"
    r"error|failed)?"
)
_EVENTS = {
    "tool": rf"(on|call(ing)?|execute)?(tool|function){_PHASE}",
    "llm": rf"(on|call(ing)?)?(llm|model|chat(model)?|completion|generation|inference){_PHASE}",
    "retrieval": rf"(on)?retriev(al|er?){_PHASE}",
    "guardrail": r"(in|out)?(put)?guardrail.*|.*violation|validat(ion|or).*",
    "state": r"state(change|changed|update|updated)?|(state)?(snapshot|transition)",
    "outcome": r"outcome|decision|answer|final(answer|output|result|response|decision)?",
    "input": r"input|user(input|message|query)",
}
_EVENT_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _EVENTS.items()}
_PUNCTUATION = re.compile(r"[\W_]+")


@lru_cache(maxsize=4096)
def fold_key(key: str) -> str:
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", key)).lower()


_FIELDS_BY_KEY: dict[str, list[tuple[str, int]]] = {}  # each with the key's rank for that field
for _field, _keys in _ALIASES.items():
    for _rank, _key in enumerate(_keys.split()):
        _FIELDS_BY_KEY.setdefault(fold_key(_key), []).append((_field, _rank))


def kind_of_event(event: str) -> str | None:
    name = fold_key(event[:60])
    return next((kind for kind, known in _EVENT_PATTERNS.items() if known.fullmatch(name)), None)


@dataclass(frozen=True)
class Mapping:
    paths: Paths = field(default_factory=dict)
    by_kind: dict[str, Paths] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    every_kind: str | None = None
    time_format: str | None = None

    @cached_property
    def every_path(self) -> list[Pattern]:
        tables = [self.paths, *self.by_kind.values()]
        return [path for table in tables for paths in table.values() for path in paths]

    @cached_property
    def _holders(self) -> list[Pattern]:
        """Each place that a path leads through or that lists records, the outer ones first."""
        above = {path[:end] for path in self.every_path for end in range(1, len(path))}
        return sorted(above.union(self.paths.get("records", ())), key=len)

    def opened(self, record: dict[str, Json]) -> dict[str, Json]:
        """The record, with the JSON parsed in each string that a path leads into."""
        for holder in self._holders:
            for keys, value in list(select(record, holder)):
                if (inner := structure(value)) is not value:
                    record = _replaced(record, keys, inner)
        return record

    def find(self, record: dict[str, Json]) -> tuple[str | None, FoundFields]:
        """The kind that a record declares, and its fields."""
        by_alias = _find_by_alias(record)
        found = _with_paths(by_alias, record, self.paths)
        kind = self.every_kind
        for place in found.get("kind", ()):
            event = text_of(place[1])
            if named := self.kinds.get(event) or kind_of_event(event):
                kind, found["kind"] = named, [place]
                break
        if kind in self.by_kind:
            found = _with_paths(found, record, self.by_kind[kind])
        return kind, found


def _replaced(holder: Json, keys: Keys, value: Json) -> Json:
    copy = holder.copy()
    copy[keys[0]] = _replaced(holder[keys[0]], keys[1:], value) if keys[1:] else value
    return copy


def _find_by_alias(record: dict[str, Json]) -> FoundFields:
    ranked: list[tuple[int, int, str, Keys, Json]] = []
    holders: list[tuple[Keys, dict[str, Json]]] = [((), record)]
    for above, holder in holders:
        for key, value in holder.items():
            for name, rank in _FIELDS_BY_KEY.get(fold_key(key), ()):
                if _is_there(name, value):
                    ranked.append((rank, len(above), name, (*above, key), value))
            if len(above) < 2 and isinstance(value, dict) and _HOLDER.fullmatch(fold_key(key)):
                holders.append(((*above, key), value))
    found: FoundFields = {}
    for _, _, name, keys, value in sorted(ranked, key=lambda item: item[:2]):
        found.setdefault(name, []).append((keys, value))
    return found


def _is_there(name: str, value: Json) -> bool:
    """A tool may return null or nothing; elsewhere those mean that the field does not apply."""
    return name in _NULLABLE or not (value is None or value == "")


def _with_paths(found: FoundFields, record: dict[str, Json], paths: Paths) -> FoundFields:
    if not paths:
        return found
    mapped: FoundFields = {}
    for name, each in paths.items():
        places = (place for path in each for place in select(record, path))
        mapped[name] = [place for place in places if _is_there(name, place[1])]
    taken = {keys for name, each in mapped.items() for keys, _ in each if name != "run_id"}
    replaced = {narrower for name in paths for narrower in _NARROWER.get(name, ()) if mapped[name]}
    kept = {
        name: [place for place in each if place[0] not in taken]
        for name, each in found.items()
        if name not in replaced
    }
    return {name: each for name, each in (kept | mapped).items() if each}


def parse_mapping(text: str) -> Mapping:
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise AgentrrError(f"the mapping is not TOML: {error}") from None
    kinds, every_kind = table.pop("kinds", {}), table.pop("default_kind", None)
    time_format = table.pop("time_format", None)
    if not isinstance(kinds, dict) or not isinstance(time_format, str | None):
        raise AgentrrError("in the mapping, kinds must be a table and time_format a string")
    for kind in [*kinds.values(), *filter(None, [every_kind])]:
        if kind not in KINDS:
            raise _unknown("kind", kind, KINDS)
    by_kind = {kind: _paths(table.pop(kind)) for kind in KINDS if isinstance(table.get(kind), dict)}
    for kind, paths in by_kind.items():
        if misplaced := paths.keys() & {"run_id", "kind", "records"}:
            raise AgentrrError(f"in the mapping, {min(misplaced)} must stand above [{kind}]")
    return Mapping(_paths(table), by_kind, kinds, every_kind, time_format)


def _paths(table: dict[str, Json]) -> Paths:
    paths: Paths = {}
    for key, value in table.items():
        name = _FIELD_SYNONYMS.get(key, key)
        if name not in _ALIASES:
            raise _unknown("field", key, [*_ALIASES, "kinds", "default_kind", "time_format"])
        texts = value if isinstance(value, list) else [] if value is False else [value]
        if not all(isinstance(text, str) and text for text in texts):
            raise AgentrrError(f"in the mapping, {key} must be a path, a list of paths or false")
        paths[name] = tuple(parse_path(f".{text}").keys for text in texts)
    return paths


def _unknown(noun: str, name: object, known: Iterable[str]) -> AgentrrError:
    close = difflib.get_close_matches(str(name), known, 1)
    hint = f"did you mean {close[0]}?" if close else f"the {noun}s are {', '.join(known)}"
    return AgentrrError(f"the mapping names an unknown {noun}, {name}; {hint}")
