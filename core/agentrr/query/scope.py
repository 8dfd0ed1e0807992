"""Choose runs by a user's SQL: `--where`, `--by`, and whether forks count."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from agentrr.errors import AgentrrError
from agentrr.model.paths import Key, Wildcard, parse_path
from agentrr.model.times import Window
from agentrr.query.database import Database
from agentrr.query.views import literal

_STRING = re.compile(r"'[^']*'")
_FORK_COLUMN = re.compile(r"\b(origin|parent_run|fork_point)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Scope:
    """The chosen runs. Forks are experiments and not traffic, so by default they are not."""

    where: str | None = None
    include_forks: bool = False

    def origin_filter(self, *conditions: str) -> str:
        """SQL that leaves out forks, unless a flag or a condition on their columns asks."""
        texts = (_STRING.sub("", text) for text in (self.where or "", *conditions))
        asked = self.include_forks or any(map(_FORK_COLUMN.search, texts))
        return "true" if asked else "origin <> 'forked'"

    def count(self, database: Database, *conditions: str) -> tuple[int, int]:
        """How many runs are chosen, and how many forks left out. Choosing none is an error."""
        with errors_prefixed("--where"):
            [(runs, forks)] = database.rows(
                f"SELECT count(*) FILTER ({self.origin_filter(*conditions)}), "
                f"count(*) FILTER (NOT {self.origin_filter(*conditions)}) "
                f"FROM runs\nWHERE {condition(self.where)}"
            )
        if runs:
            return runs, forks
        if forks:
            raise AgentrrError("only forked runs match; --include-forks counts them")
        if self.where:
            raise AgentrrError(f"no run matches --where {self.where}")
        raise AgentrrError("the store holds no runs; start with `agentrr ingest FILE`")


@contextmanager
def errors_prefixed(source: str) -> Iterator[None]:
    """Say which of the user's pieces of SQL an error is in."""
    try:
        yield
    except AgentrrError as error:
        raise AgentrrError(f"{source}: {error}") from None


_NAME = re.compile(r"""[^\W\d][\w-]*(\.[\w-]+|\[(\d+|"[^"]*")\])*""")
_JSON_COLUMNS = ("attributes", "input", "outcome")
_MAX_JOINED_KEYS = 6  # each further key doubles the ways to join them with dots


class ListedRun(msgspec.Struct):
    id: str
    name: str | None
    hash: str
    trace_id: str
    session_id: str | None
    origin: str
    start_ns: int | None
    llm_calls: int
    tool_calls: int
    input: str | None
    outcome: str | None


def condition(where: str | None) -> str:
    """A user's SQL condition in parentheses. The newline ends any comment in it."""
    return f"({where}\n)" if where else "true"


def within(window: Window, where: str | None = None) -> str:
    """SQL over `runs`: those that meet the condition, and were going on during the window."""
    parts = [condition(where)]
    if window.since_ns is not None:
        parts.append(f"coalesce(end_ns, start_ns) >= {window.since_ns}")
    if window.until_ns is not None:
        parts.append(f"start_ns < {window.until_ns}")
    return " AND ".join(parts)


def count_undated(database: Database, window: Window, where: str | None) -> int:
    """How many runs a window leaves out only because they have no recorded time."""
    if window == Window():
        return 0
    [(count,)] = database.rows(
        f"SELECT count(*) FROM runs WHERE start_ns IS NULL AND {condition(where)}"
    )
    return int(count)


def task_expression(database: Database, by: str | None) -> str:
    """SQL over `runs` for `--by`: a column, a field of one, an attribute's name or any SQL."""
    by = by or "input"
    return named_field(database, by, "--by") or f"({by}\n)::VARCHAR"


def success_expression(database: Database, success: str | None) -> str:
    """SQL over `runs` for `--success`: a condition, or a field that is true or at least 1."""
    if success is None:
        return "NULL::BOOLEAN"
    if (text := named_field(database, success, "--success")) is None:
        return f"{condition(success)}::BOOLEAN"
    return f"""CASE WHEN try_cast({text} AS DOUBLE) IS NULL THEN {text}::BOOLEAN
        ELSE {text}::DOUBLE >= 1 END"""


def named_field(database: Database, text: str, option: str) -> str | None:
    """SQL for the text of the attribute or field that `text` names. None if it is SQL already."""
    name = text.strip()
    is_sql = not _NAME.fullmatch(name) or name.lower() in ("true", "false")
    is_column = not is_sql and name in database.select("FROM runs LIMIT 0").columns
    if is_sql or (is_column and name != "cost"):  # an application may have a `cost` of its own
        return None
    column, *keys = parse_path(name).keys
    expressions = [_field_text("attributes", [column, *keys])]
    if column in _JSON_COLUMNS and keys:
        expressions.insert(0, _field_text(str(column), keys))
    for expression in expressions:
        if database.rows(f"SELECT 1 FROM runs WHERE {expression} IS NOT NULL LIMIT 1"):
            return expression
    if is_column:
        return None
    raise AgentrrError(
        f"{option} {name}: no run has such a column, field or attribute; give an attribute's "
        "name, a field such as input.order_id, or SQL over the runs view"
    )


def list_runs(database: Database, where: str | None, limit: int | None) -> list[ListedRun]:
    columns = ", ".join(("run_id", *ListedRun.__struct_fields__[1:]))
    result = database.select(
        f"SELECT {columns}\nFROM runs WHERE {condition(where)} "
        f"ORDER BY start_ns DESC, name DESC, run_id DESC LIMIT {limit or 'ALL'}"
    )
    return [ListedRun(*row) for row in result.rows][::-1]


def _field_text(column: str, keys: Sequence[Key | Wildcard]) -> str:
    """The field as text, or NULL. As in `paths.select`, `a.b` also finds a key named "a.b"."""
    pointers = ", ".join(literal(pointer) for pointer in _pointers([str(key) for key in keys]))
    return f"list_any_value(try(json_extract_string({column}, [{pointers}])))"


def _pointers(keys: list[str]) -> Iterator[str]:
    if not keys:
        yield ""
        return
    for length in range(1, len(keys) + 1) if len(keys) <= _MAX_JOINED_KEYS else (1, len(keys)):
        name = ".".join(keys[:length]).replace("~", "~0").replace("/", "~1")
        yield from (f"/{name}{rest}" for rest in _pointers(keys[length:]))
