"""A Parquet file's rows as JSON values."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentrr.errors import AgentrrError
from agentrr.model import Json

MAGIC = b"PAR1"
_BATCH = 512  # rows, each of which may hold a long conversation


def columns(source: Path | bytes) -> list[str]:
    with _opened(source) as file:
        return list(file.schema_arrow.names)


def rows(path: Path) -> Iterator[dict[str, Json]]:
    with _opened(path) as file:
        for batch in file.iter_batches(_BATCH):
            listed = [_cells(column) for column in batch.columns]
            for values in zip(*listed, strict=True):
                yield dict(zip(batch.schema.names, map(_as_json, values), strict=True))


def _cells(column: Any) -> list[object]:
    """Times become numbers, since a datetime has no nanoseconds."""
    import pyarrow as pa

    if (numeric := _with_times(column.type, pa.int64())) != column.type:
        column = column.cast(_with_times(column.type, pa.timestamp("ns"))).cast(numeric)
    return list(column.to_pylist(maps_as_pydicts="lossy"))


def _with_times(kind: Any, time: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_timestamp(kind):
        return time
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_times(field.type, time)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_with_times(kind.value_type, time)))
    return kind


@contextmanager
def _opened(source: Path | bytes) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(source if isinstance(source, Path) else pa.py_buffer(source)) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise AgentrrError(f"the Parquet file is damaged or cut short ({cause})") from None


def _as_json(value: object) -> Json:
    match value:
        case None | str() | int() | float():
            return value
        case dict():
            return {str(key): _as_json(inner) for key, inner in value.items()}
        case list() | tuple():
            return [_as_json(item) for item in value]
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return base64.b64encode(value).decode()
    return str(value)
