"""Refuse any SQL that is not known only to read, so that syntax from a later DuckDB is refused."""

import duckdb

from agentrr.errors import AgentrrError
from agentrr.model import Json
from agentrr.text.jsontext import loads

# A SELECT may hold other statements, such as a COPY in its WITH clause.
_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
# Some table functions write files or run other SQL.
_TABLE_FUNCTIONS = {
    *("unnest", "range", "generate_series", "repeat", "json_each", "json_tree", "glob"),
    *("read_csv", "read_csv_auto", "read_json", "read_json_auto", "read_ndjson", "read_text"),
    *("read_parquet", "histogram", "duckdb_columns", "duckdb_functions", "duckdb_extensions"),
    *("duckdb_settings", "duckdb_views"),
}


def require_read_only(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    statements = connection.extract_statements(sql)
    if len(statements) != 1:
        raise AgentrrError(f"the SQL holds {len(statements)} statements; give exactly one")
    [(text,)] = connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    tree = loads(text)
    if statements[0].type != duckdb.StatementType.SELECT or tree["error"]:
        raise AgentrrError("queries are read-only: give one SELECT statement")
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            pending += node.values()
            if refused := _refused(node):
                raise AgentrrError(f"queries are read-only: {refused} is not allowed")


def _refused(node: dict[str, Json]) -> str | None:
    kind = str(node.get("type"))
    if ("cte_map" in node or kind.endswith("_NODE")) and kind not in _QUERY_NODES:
        return kind.removesuffix("_NODE").removesuffix("_QUERY")
    if kind == "TABLE_FUNCTION":
        name = node["function"].get("function_name", "").lower()
        return None if name in _TABLE_FUNCTIONS else f"{name}()"
    return None
