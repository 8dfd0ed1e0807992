"""Parquet, whose columns are named at the end of the file, too late for the readers to see."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Protocol

from msgspec.structs import replace

from agentrr.errors import AgentrrError
from agentrr.ingest.reader import Chunk, Reader, Record, Refuse, Reject
from agentrr.model import Draft
from agentrr_formats.parsing import parquet_rows
from agentrr_formats.readers.row_reader import Row


class TableReader(Reader, Protocol):
    def is_row(self, row: Row) -> bool: ...


class Parquet:
    """Hands the file to the reader that knows its columns."""

    name = family = "parquet"
    version = 3
    is_binary = True

    def __init__(self, readers: Sequence[TableReader]) -> None:
        self._readers = {reader.name: reader for reader in readers}

    def score(self, head: bytes) -> float:
        if not head.startswith(parquet_rows.MAGIC):
            return 0
        try:
            return float(self._reader_of(parquet_rows.columns(head)) is not None)
        except AgentrrError:  # this is not all of the file
            return 0.5

    def by_line(self, head: bytes) -> bool:
        return False

    def split(self, chunk: Chunk) -> Iterator[Record | Reject]:
        columns = parquet_rows.columns(chunk.path)
        if (reader := self._reader_of(columns)) is None:
            known, shown = ", ".join(self._readers), ", ".join(columns[:12])
            yield Reject(0, len(chunk.data), f"its columns ({shown}) are not those of {known}")
            return
        for item in reader.split(chunk):
            if isinstance(item, Record):
                item.form = f"{reader.name} {item.form}"
            yield item

    def build(self, records: Sequence[Record], refuse: Refuse) -> Iterable[Draft]:
        for name, group in groupby(sorted(records, key=_owner), _owner):
            inner = [replace(record, form=record.form.partition(" ")[2]) for record in group]
            yield from self._readers[name].build(inner, refuse)

    def _reader_of(self, columns: list[str]) -> TableReader | None:
        row = dict.fromkeys(columns, "")
        return next((reader for reader in self._readers.values() if reader.is_row(row)), None)


def _owner(record: Record) -> str:
    return record.form.partition(" ")[0]
