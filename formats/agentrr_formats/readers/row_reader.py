"""Exports that are rows of some kind, as JSON in any framing, as CSV or as Parquet."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import ClassVar, TypeAlias

from agentrr.ingest.reader import Chunk, Record, Reject
from agentrr.model import Json, is_global_id
from agentrr.text.decoding import Buffer
from agentrr.text.jsontext import dump_bytes, loads, parsed
from agentrr_formats.parsing import csv_rows, parquet_rows
from agentrr_formats.parsing.framing import is_line_framed, read_each, samples
from agentrr_formats.parsing.json_values import as_str

Row: TypeAlias = dict[str, Json]

ROW_SCORE = 0.9  # above the readers of any JSON or CSV, below those that a signature identifies

# Where APIs and log stores put the rows in what they answer.
_HOLDERS = (
    *("data", "spans", "runs", "calls", "traces", "observations", "rows", "results", "items"),
    *("batch", "post", "patch", "call", "trace", "raw_otel_json", "@message", "_source"),
)
_DEEPEST_HOLDER = 4
_SHORT_TRACE_ID = re.compile(r"[0-9a-f]{16}")


class RowReader:
    """Finds the rows and rejects the rest. A subclass recognises rows and makes records of them."""

    name: ClassVar[str]
    version: ClassVar[int] = 2
    row_name: ClassVar[str]  # for messages
    holders: ClassVar[tuple[str, ...]] = ()  # where else its own API puts the rows

    def is_row(self, row: Row) -> bool:
        """Whether this is a row of the format. It may be the start of one, or a table's header."""
        raise NotImplementedError

    def records_in_row(self, row: Row) -> Iterable[Record | str]:
        """The row's records, or the reason why a part is none. May raise ValueError instead."""
        raise NotImplementedError

    def score(self, head: bytes) -> float:
        if head.startswith(parquet_rows.MAGIC):
            return 0
        if self._is_table(head):
            return ROW_SCORE
        has_row = any(row is not None for s in samples(head) for row in self._rows_in(s))
        return ROW_SCORE if has_row else 0

    def by_line(self, head: bytes) -> bool:
        return not self._is_table(head) and is_line_framed(head)

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        if chunk.start == 0 and chunk.data[:4] == parquet_rows.MAGIC:
            for number, row in enumerate(parquet_rows.rows(chunk.path), 1):
                yield from self._records(row, 0, 0, f"row {number}: ")
        elif chunk.start == 0 and self._is_table(chunk.data[: 2**20]):
            for line in csv_rows.rows(chunk.data):
                if isinstance(line, Reject):
                    yield line
                else:
                    row = {_column(name): cell for name, cell in line.cells.items()}
                    yield from self._records(row, line.offset, line.size)
        else:
            yield from self.split_json(chunk.data)

    def split_json(self, data: Buffer, start: int = 0) -> Iterator[Record | Reject]:
        for item in read_each(data, lambda found: (found, list(self._rows_in(loads(found.data))))):
            if isinstance(item, Reject):
                yield Reject(item.offset + start, item.size, item.reason)
                continue
            found, rows = item
            for row in rows:
                yield from self._records(row, found.offset + start, len(found.data) // len(rows))

    def _is_table(self, head: bytes) -> bool:
        if head.startswith(parquet_rows.MAGIC):
            return True
        columns = csv_rows.columns_in(head)
        return bool(columns) and self.is_row(dict.fromkeys(map(_column, columns), ""))

    def _rows_in(self, value: Json, depth: int = 0) -> Iterator[Row | None]:
        """None for each thing that stands where a row should."""
        if isinstance(value, dict) and self.is_row(value):
            yield from _by_row(value)
            return
        held = [value]
        if isinstance(value, dict):
            held = [parsed(value[key]) for key in (*_HOLDERS, *self.holders) if key in value]
        held = [inner for inner in held if isinstance(inner, dict | list)]
        if not held or depth == _DEEPEST_HOLDER:
            yield None
            return
        for inner in held:
            for item in inner if isinstance(inner, list) else [inner]:
                yield from self._rows_in(item, depth + 1)

    def _records(
        self, row: Row | None, offset: int, size: int, place: str = ""
    ) -> Iterator[Record | Reject]:
        try:
            found = [f"not {self.row_name}"] if row is None else list(self.records_in_row(row))
        except ValueError as error:
            found = [str(error)]
        _note_original(row, [item for item in found if isinstance(item, Record)])
        for item in found:
            if isinstance(item, str):
                yield Reject(offset, size, place + item)
            else:
                item.offset = offset
                yield item


def _note_original(row: Row | None, records: list[Record]) -> None:
    """Ingest checks the steps against the row, so a field that no record took is still noticed."""
    if len({record.trace_id for record in records}) == 1:
        for record in records:
            record.original = b"null"
        records[0].original = dump_bytes(row)


def _column(name: str) -> str:
    """Warehouses write a header in capitals, and spreadsheets' users in words."""
    return name.lower().replace(" ", "_") if name.isupper() or " " in name else name


def _by_row(value: Row) -> list[Row]:
    """By default pandas writes a table column by column, each an object keyed by the index."""
    columns = list(value.values())
    if len(columns) < 4 or not all(isinstance(column, dict) and column for column in columns):
        return [value]
    if any(column.keys() != columns[0].keys() for column in columns):
        return [value]
    return [{name: column[key] for name, column in value.items()} for key in columns[0]]


def record_of(trace_id: str, form: str, value: object, context: bytes = b"") -> Record:
    """An id that is long and random joins records across files."""
    bare = trace_id.removeprefix("tr-").removeprefix("trace_")
    is_global = is_global_id(bare) or _SHORT_TRACE_ID.fullmatch(bare) is not None
    return Record(trace_id, is_global, form, dump_bytes(value), 0, context)


def fold_keys(row: Json) -> Row:
    """The fields that have a value, under names that are the same in snake and in camel case."""
    if not isinstance(row, dict):
        return {}
    return {_fold(key): value for key, value in row.items() if value is not None}


def field_names(row: Row) -> set[str]:
    return set(map(_fold, row))


@lru_cache(maxsize=4096)
def _fold(key: str) -> str:
    return key.lower().replace("_", "").replace(" ", "")


def row_record(fields: Row, form: str, noun: str, key: str = "traceid") -> Record:
    if (trace_id := as_str(fields.get(key))) is None:
        raise ValueError(f"a {noun} with no trace id")
    return record_of(trace_id, form, fields)
