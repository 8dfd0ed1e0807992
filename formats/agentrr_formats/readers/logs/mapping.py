"""Which key of a record fills which field: as a `--map` file says, and else by its aliases."""

import difflib
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias, get_args

from agentrr.errors import AgentrrError
from agentrr.model.paths import Keys, Pattern, parse_path, select
from agentrr.model.run import Json, Kind
from agentrr.text.jsontext import text_of
from agentrr_formats.readers.logs.key_aliases import (
    ALIASES,
    FIELDS_BY_KEY,
    fold_key,
    is_holder,
    kind_of_event,
)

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
_NULLABLE = ("output", "tool_output")


@dataclass(frozen=True)
class Mapping:
    paths: Paths = field(default_factory=dict)
    by_kind: dict[str, Paths] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    every_kind: str | None = None
    time_format: str | None = None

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


def _find_by_alias(record: dict[str, Json]) -> FoundFields:
    ranked: list[tuple[int, int, str, Keys, Json]] = []
    holders: list[tuple[Keys, dict[str, Json]]] = [((), record)]
    for above, holder in holders:
        for key, value in holder.items():
            for name, rank in FIELDS_BY_KEY.get(fold_key(key), ()):
                if _is_there(name, value):
                    ranked.append((rank, len(above), name, (*above, key), value))
            if len(above) < 2 and isinstance(value, dict) and is_holder(key):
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
    mapped = {
        name: [
            place for path in each for place in select(record, path) if _is_there(name, place[1])
        ]
        for name, each in paths.items()
    }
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
        if name not in ALIASES:
            raise _unknown("field", key, [*ALIASES, "kinds", "default_kind", "time_format"])
        texts = value if isinstance(value, list) else [] if value is False else [value]
        if not all(isinstance(text, str) and text for text in texts):
            raise AgentrrError(f"in the mapping, {key} must be a path, a list of paths or false")
        paths[name] = tuple(parse_path(f".{text}").keys for text in texts)
    return paths


def _unknown(noun: str, name: object, known: Iterable[str]) -> AgentrrError:
    close = difflib.get_close_matches(str(name), known, 1)
    hint = f"did you mean {close[0]}?" if close else f"the {noun}s are {', '.join(known)}"
    return AgentrrError(f"the mapping names an unknown {noun}, {name}; {hint}")
