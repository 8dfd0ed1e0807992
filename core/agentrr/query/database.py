"""A read-only DuckDB over a store's bundles."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple

import duckdb
import pyarrow as pa

from agentrr.bundle.escape import unescape
from agentrr.errors import AgentrrError
from agentrr.model import Json
from agentrr.query.views import VIEWS, definitions
from agentrr.store.catalog import Catalog
from agentrr.text.jsontext import loads

# Some table functions write files or run other SQL, so only those known to read are let in.
_TABLE_FUNCTIONS = {
    *("unnest", "range", "generate_series", "repeat", "json_each", "json_tree", "glob"),
    *("read_csv", "read_csv_auto", "read_json", "read_json_auto", "read_ndjson", "read_text"),
    *("read_parquet", "histogram", "duckdb_columns", "duckdb_functions", "duckdb_extensions"),
    *("duckdb_settings", "duckdb_views"),
}
# Python has no type that keeps these whole, or none that JSON can hold.
_AS_TEXT = ("timestamp", "time", "date", "interval", "uuid", "blob", "bit")


class QueryResult(NamedTuple):
    columns: list[str]
    rows: Iterator[tuple[Json, ...]]


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def select(self, sql: str, parameters: Sequence[object] = ()) -> QueryResult:
        """Run one SELECT, which may hold text from the user."""
        with _user_errors():
            self._require_read_only(sql)
            relation = self._connection.sql(sql, params=parameters or None)
            columns, types = relation.columns, relation.types
            if any(kind.id.startswith(_AS_TEXT) for kind in types):
                casts = ["::VARCHAR" if kind.id.startswith(_AS_TEXT) else "" for kind in types]
                relation = relation.project(", ".join(f"#{n}{c}" for n, c in enumerate(casts, 1)))
            rows = relation.iter_rows()
            first = list(islice(rows, 1))  # runs the statement, so that any error is raised here
        is_json = [str(kind) == "JSON" for kind in types]
        converted = (tuple(map(_from_sql, row, is_json)) for row in chain(first, rows))
        return QueryResult(columns, converted)

    def keep(self, name: str, sql: str) -> None:
        """Keep the rows of one SELECT as the table `work.NAME`, until the database is closed."""
        with _user_errors():
            self._require_read_only(sql)
            self._connection.execute(f"CREATE OR REPLACE TABLE work.{name} AS {sql}")

    def keep_table(self, name: str, table: pa.Table) -> None:
        """The same for rows made in Python. Their text must be escaped as a bundle's is."""
        self._connection.register("python_rows", table)
        self.keep(name, "FROM python_rows")
        self._connection.unregister("python_rows")

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Json, ...]]:
        return list(self.select(sql, parameters).rows)

    def views(self) -> dict[str, list[tuple[str, str]]]:
        """Each public view's columns and their types."""
        described = {view: self._connection.sql(f"DESCRIBE {view}").fetchall() for view in VIEWS}
        return {view: [row[:2] for row in rows] for view, rows in described.items()}

    def _require_read_only(self, sql: str) -> None:
        statements = self._connection.extract_statements(sql)
        if len(statements) != 1:
            raise AgentrrError(f"the SQL holds {len(statements)} statements; give exactly one")
        [(text,)] = self._connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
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
                if node.get("type") == "TABLE_FUNCTION":
                    name = node["function"].get("function_name", "").lower()
                    if name not in _TABLE_FUNCTIONS:
                        raise AgentrrError(f"queries are read-only: {name}() is not allowed")


@contextmanager
def open_database(catalog: Catalog) -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="agentrr-") as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": spill,
        }
        with duckdb.connect(config=settings) as connection:
            with _user_errors():
                connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                for statement in definitions(catalog):
                    connection.execute(statement)
                connection.execute("SET lock_configuration = true")
            yield Database(connection)


@contextmanager
def _user_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        unknown = isinstance(error, duckdb.BinderException | duckdb.CatalogException)
        hint = "\n`agentrr query` lists the views and their columns" if unknown else ""
        raise AgentrrError(f"{str(error).strip()}{hint}") from None


def _from_sql(value: Json, is_json: bool = False) -> Json:
    if value is None or type(value) is int:
        return value
    if isinstance(value, str):
        return loads(unescape(value)) if is_json else unescape(value)
    if isinstance(value, list | tuple):
        return [_from_sql(item) for item in value]
    if isinstance(value, dict):
        return {key: _from_sql(item) for key, item in value.items()}
    return value
