"""Choose runs by a user's SQL condition."""

import re

import msgspec

from agentrr.errors import AgentrrError
from agentrr.paths import parse_path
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
    by = (by or "input").strip()
    if not _NAME.fullmatch(by) or by in database.select("FROM runs LIMIT 0").columns:
        return f"({by}\n)::VARCHAR"
    column, *keys = parse_path(by).keys
    readings = [field_text("attributes", [column, *keys])]
    if column in _JSON_COLUMNS and keys:
        readings.insert(0, field_text(str(column), keys))
    for reading in readings:
        if list(database.select(f"SELECT 1 FROM runs WHERE {reading} IS NOT NULL LIMIT 1").rows):
            return reading
    raise AgentrrError(
        f"--by {by}: no run has such a column, field or attribute; give an attribute's name, "
        "a field such as input.order_id, or SQL over the runs view"
    )


def list_runs(database: Database, where: str | None, limit: int | None) -> list[ListedRun]:
    columns = ", ".join(("run_id", *ListedRun.__struct_fields__[1:]))
    result = database.select(
        f"SELECT {columns}\nFROM runs WHERE {condition(where)} "
        f"ORDER BY start_ns DESC, name DESC, run_id DESC LIMIT {limit or 'ALL'}"
    )
    return [ListedRun(*row) for row in result.rows][::-1]
