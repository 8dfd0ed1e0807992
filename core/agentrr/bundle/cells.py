"""Python values as Arrow columns, with their text escaped."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from agentrr.bundle.escape import escape, may_need_escape

Row = tuple[Any, ...]


def text_array(values: Sequence[str | None]) -> pa.Array:
    try:
        column = pa.array(values, pa.string())
        if not _may_need_escape(column):
            return column
    except UnicodeEncodeError:
        pass
    return pa.array([value and escape(value) for value in values], pa.string())


def table_of(rows: Sequence[Row], fields: Sequence[pa.Field]) -> pa.Table:
    try:
        columns = pa.array(rows, pa.struct(fields)).flatten()
    except UnicodeEncodeError:
        columns = [None] * len(fields)
    for at, field in enumerate(fields):
        is_text = field.type == pa.string()
        if columns[at] is None or (is_text and _may_need_escape(columns[at])):
            values = [row[at] for row in rows]
            columns[at] = text_array(values) if is_text else pa.array(values, field.type)
    return pa.table(columns, schema=pa.schema(fields))


def _may_need_escape(column: pa.Array | pa.ChunkedArray) -> bool:
    """Searches the bytes of all the cells at once."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    texts = (chunk.buffers()[2] for chunk in chunks)
    return any(text and may_need_escape(memoryview(text).cast("B")) for text in texts)
