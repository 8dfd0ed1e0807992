"""Choose runs by a user's SQL condition."""

import msgspec

from agentrr.query.database import Database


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


def list_runs(database: Database, where: str | None, limit: int | None) -> list[ListedRun]:
    columns = ", ".join(("run_id", *ListedRun.__struct_fields__[1:]))
    result = database.select(
        f"SELECT {columns}\nFROM runs WHERE {condition(where)} "
        f"ORDER BY start_ns DESC, name DESC, run_id DESC LIMIT {limit or 'ALL'}"
    )
    return [ListedRun(*row) for row in result.rows][::-1]
