"""Choose runs by a user's SQL condition."""

import re

import msgspec

from agentrr.errors import AgentrrError
from agentrr.model.paths import parse_path
from agentrr.query.database import Database
from agentrr.query.fields import field_text

_NAME = re.compile(r"""[^\W\d][\w-]*(\.[\w-]+|\[(\d+|"[^"]*")\])*""")
_JSON_COLUMNS = ("attributes", "input", "outcome")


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
    outcome: str | None


def condition(where: str | None) -> str:
    """The line end closes any comment in it."""
    return f"({where}\n)" if where else "true"


def task_expression(database: Database, by: str | None) -> str:
    """SQL over `runs` for `--by`: a column, a field of one, an attribute's name or any SQL."""
    by = by or "input"
    return named_field(database, by, "--by") or f"({by}\n)::VARCHAR"


def named_field(database: Database, text: str, option: str) -> str | None:
    """SQL for the text of the attribute or field that `text` names. None if it is SQL already."""
    name = text.strip()
    is_sql = not _NAME.fullmatch(name) or name.lower() in ("true", "false")
    if is_sql or name in database.select("FROM runs LIMIT 0").columns:
        return None
    column, *keys = parse_path(name).keys
    readings = [field_text("attributes", [column, *keys])]
    if column in _JSON_COLUMNS and keys:
        readings.insert(0, field_text(str(column), keys))
    for reading in readings:
        if database.rows(f"SELECT 1 FROM runs WHERE {reading} IS NOT NULL LIMIT 1"):
            return reading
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
