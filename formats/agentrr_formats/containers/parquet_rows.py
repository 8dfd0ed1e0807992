"""A Parquet file's rows as JSON values."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentrr.errors import AgentrrError
from agentrr.jsontext import Json

MAGIC = b"PAR1"
_BATCH = 512  # rows, each of which may hold a long conversation


def columns(source: Path | bytes) -> list[str]:
    with _opened(source) as file:
        return list(file.schema_arrow.names)


def rows(path: Path) -> Iterator[dict[str, Json]]:
    import pyarrow as pa

    with _opened(path) as file:
        for batch in file.iter_batches(_BATCH):
            cells = [
                # A datetime would lose the nanoseconds.
                column.cast(pa.timestamp("ns", column.type.tz)).cast(pa.int64())
                if pa.types.is_timestamp(column.type)
                else column
                for column in batch.columns
            ]
            listed = [column.to_pylist(maps_as_pydicts="lossy") for column in cells]
            for values in zip(*listed, strict=True):
                yield dict(zip(batch.schema.names, map(_plain, values), strict=True))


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


def _plain(value: object) -> Json:
    match value:
        case None | str() | int() | float():
            return value
        case dict():
            return {str(key): _plain(inner) for key, inner in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return base64.b64encode(value).decode()
    return str(value)
