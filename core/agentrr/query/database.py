"""A read-only DuckDB over a store's bundles.

Each statement is checked before it runs. Should that check miss something, DuckDB lives in a thread
that the kernel does not let write.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from itertools import islice
from typing import NamedTuple, TypeVar

import duckdb
import pyarrow as pa

from agentrr.bundle.escape import unescape
from agentrr.errors import AgentrrError
from agentrr.model import Json
from agentrr.query.landlock import forbid_writes
from agentrr.query.read_only import require_read_only
from agentrr.query.views import VIEWS, definitions
from agentrr.store.catalog import Catalog
from agentrr.text.jsontext import loads

_T = TypeVar("_T")
_Connection = duckdb.DuckDBPyConnection

_ROWS_AT_ONCE = 2048
# Python has no type that keeps these whole, or none that JSON can hold.
_AS_TEXT = ("timestamp", "time", "date", "interval", "uuid", "blob", "bit")


class QueryResult(NamedTuple):
    columns: list[str]
    rows: Iterator[tuple[Json, ...]]


class Database:
    def __init__(self, thread: ThreadPoolExecutor, connection: _Connection) -> None:
        self._thread, self._connection = thread, connection

    def select(self, sql: str, parameters: Sequence[object] = ()) -> QueryResult:
        """Run one SELECT, which may hold text from the user."""
        columns, is_json, cursor = self._run(_select, self._connection, sql, parameters)

        def fetch() -> list[tuple[Json, ...]]:
            return self._run(list, islice(cursor, _ROWS_AT_ONCE))

        def converted(rows: list[tuple[Json, ...]]) -> Iterator[tuple[Json, ...]]:
            while rows:
                yield from (tuple(map(_from_sql, row, is_json)) for row in rows)
                rows = fetch() if len(rows) == _ROWS_AT_ONCE else []

        return QueryResult(columns, converted(fetch()))  # fetched now, so that errors come here

    def table(self, sql: str, parameters: Sequence[object] = ()) -> pa.Table:
        """The same as an Arrow table. Arrow cannot hold a lone surrogate, so those stay escaped."""
        return self._run(lambda: _relation(self._connection, sql, parameters).to_arrow_table())

    def keep(self, name: str, sql: str) -> None:
        """Keep the rows of one SELECT as the table `work.NAME`, until the database is closed."""
        self._run(require_read_only, self._connection, sql)
        self._run(self._connection.execute, f"CREATE OR REPLACE TABLE work.{name} AS {sql}")

    def keep_table(self, name: str, table: pa.Table, columns: str = "*") -> None:
        """The same for rows made in Python. Their text must be escaped as a bundle's is."""
        # Given the table itself, DuckDB would start Arrow's shared threads, unable to write.
        self._run(self._connection.register, "python_rows", table.__arrow_c_stream__())
        self.keep(name, f"SELECT {columns} FROM python_rows")
        self._run(self._connection.unregister, "python_rows")

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Json, ...]]:
        return list(self.select(sql, parameters).rows)

    def views(self) -> dict[str, list[tuple[str, str]]]:
        """Each public view's columns and their types."""
        return {view: [row[:2] for row in self.rows(f"DESCRIBE {view}")] for view in VIEWS}

    def _run(self, function: Callable[..., _T], *arguments: object) -> _T:
        """Call it in DuckDB's thread. Ctrl-C arrives in this one, and has to be passed on."""
        future = self._thread.submit(function, *arguments)
        try:
            with _user_errors():
                return future.result()
        finally:
            while not future.done():
                self._connection.interrupt()
                wait([future], timeout=0.05)


def _relation(
    connection: _Connection, sql: str, parameters: Sequence[object]
) -> duckdb.DuckDBPyRelation:
    require_read_only(connection, sql)
    return connection.sql(sql, params=parameters or None)


def _select(
    connection: _Connection, sql: str, parameters: Sequence[object]
) -> tuple[list[str], list[bool], Iterator[tuple[Json, ...]]]:
    """The columns, whether each is JSON, and the rows."""
    relation = _relation(connection, sql, parameters)
    columns, types = relation.columns, relation.types
    if any(kind.id.startswith(_AS_TEXT) for kind in types):
        casts = ["::VARCHAR" if kind.id.startswith(_AS_TEXT) else "" for kind in types]
        relation = relation.project(", ".join(f"#{n}{c}" for n, c in enumerate(casts, 1)))
    return columns, [str(kind) == "JSON" for kind in types], relation.iter_rows()


@contextmanager
def open_database(catalog: Catalog) -> Iterator[Database]:
    statements = list(definitions(catalog))  # here, since it unpacks the tables of zips
    with tempfile.TemporaryDirectory(prefix="agentrr-") as spill, ThreadPoolExecutor(1) as thread:
        with _user_errors():
            connection = thread.submit(_connect, spill, statements).result()
        with closing(connection):
            yield Database(thread, connection)


def _connect(spill: str, statements: Sequence[str]) -> _Connection:
    forbid_writes(except_in=spill)  # first, so that DuckDB's own threads inherit it
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "allow_community_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": spill,
    }
    connection = duckdb.connect(config=settings)
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    for statement in statements:
        connection.execute(statement)
    connection.execute("SET lock_configuration = true")
    return connection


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
