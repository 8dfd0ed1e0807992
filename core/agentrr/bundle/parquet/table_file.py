"""One Parquet file of a bundle. Its unpacked size is checked before each step of reading."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from agentrr.bundle import limits
from agentrr.bundle.findings import Damage, VerifyFinding
from agentrr.bundle.parquet.footer import DICTIONARY_PAGE, Page, pages, read_footer
from agentrr.bundle.parquet.thrift import Fields

_TEXT = pa.string(), pa.binary()
_OPTIONAL = {"repetition_type": 1}
_ELEMENTS: dict[pa.DataType, Fields] = {
    pa.bool_(): {"type": 0},
    pa.int64(): {"type": 2},
    pa.binary(): {"type": 6},
    pa.string(): {"type": 6, "converted_type": 0, "logical_type": {"string": {}}},
}


@contextmanager
def _required_fields() -> Iterator[None]:
    try:
        yield
    except KeyError as missing:
        raise ValueError(f"its metadata lacks {missing}") from None


class TableFile:
    """Raises Damage for other columns than the schema's, and ValueError for all else."""

    def __init__(self, name: str, data: bytes, schema: pa.Schema) -> None:
        self._data, self._schema = data, schema
        self.footer = read_footer(data)
        elements = [_ELEMENTS[f.type] | _OPTIONAL | {"name": f.name.encode()} for f in schema]
        with _required_fields():
            top, *found = self.footer.fields["schema"] or [{}]
            if (
                found != elements
                or top["num_children"] != len(elements)
                or not pq.read_schema(pa.BufferReader(data)).equals(schema)
            ):
                message = "the columns are not those of this format"
                raise Damage(VerifyFinding("schema_mismatch", message, name))
            groups = self.footer.fields["row_groups"]
            self.rows: list[int] = [group["num_rows"] for group in groups]
            self.columns: list[list[Fields]] = [
                [chunk["meta_data"] for chunk in group["columns"]] for group in groups
            ]
            expected = [(element["type"], [element["name"]]) for element in elements]
            for rows, columns in zip(self.rows, self.columns, strict=True):
                if rows < 0 or [(c["type"], c["path_in_schema"]) for c in columns] != expected:
                    raise ValueError("a row group does not fit the file's columns")
            stated = sum(abs(c["total_uncompressed_size"]) for cs in self.columns for c in cs)
        self._cells = sum(self.rows) * len(schema) * limits.CELL
        limits.check_expansion(max(stated, self._cells), len(data))
        self._pages: dict[tuple[int, int], list[Page]] = {}

    def pages(self, group: int, column: int) -> list[Page]:
        if (group, column) not in self._pages:
            with _required_fields():
                self._pages[group, column] = list(pages(self._data, self.columns[group][column]))
        return self._pages[group, column]

    def read(
        self, columns: Sequence[str] | None = None, run_ids: Collection[str] | None = None
    ) -> pa.Table:
        """Some or all columns, of some or all runs."""
        schema = pa.schema([self._schema.field(name) for name in columns or self._schema.names])
        groups = [
            group
            for group, rows in enumerate(self.rows)
            if rows and (run_ids is None or _may_hold(self.columns[group][0], run_ids))
        ]
        if not groups:  # older versions of pyarrow cannot read none
            return schema.empty_table()
        # A dictionary can repeat one huge value a million times, so it stays one until measured.
        coded = self._measure_pages(groups, schema)
        parquet = pq.ParquetFile(pa.BufferReader(self._data), read_dictionary=coded)
        table = parquet.read_row_groups(groups, schema.names, use_threads=False)
        table.validate(full=True)
        if table.num_rows != sum(self.rows[group] for group in groups):
            raise ValueError("it has another number of rows than it states")
        if run_ids is not None:
            table = table.filter(pc.is_in(table["run_id"], pa.array(list(run_ids), pa.string())))
        limits.check_expansion(unpacked_size(table), len(self._data))
        return table.replace_schema_metadata().cast(schema)

    def _measure_pages(self, groups: list[int], schema: pa.Schema) -> list[str]:
        """The text columns that have a dictionary. A reader allocates what page headers say."""
        coded, unpacked = set(), 0
        for field in schema:
            at = self._schema.get_field_index(field.name)
            for group in groups:
                rows = 0
                for page in self.pages(group, at):
                    unpacked += page.unpacked
                    if page.type != DICTIONARY_PAGE:
                        rows += page.values
                    elif page.values > page.unpacked:
                        raise ValueError("a dictionary has more entries than bytes")
                    elif field.type in _TEXT:
                        coded.add(field.name)
                if not rows == self.rows[group] == self.columns[group][at].get("num_values"):
                    raise ValueError(f"column {field.name} has another number of rows than stated")
                limits.check_expansion(unpacked, len(self._data))
        return sorted(coded)


def unpacked_size(table: pa.Table) -> int:
    """The size that the format's limit is about."""
    size: int = table.num_rows * table.num_columns * limits.CELL
    for chunk in (chunk for column in table.columns for chunk in column.chunks):
        if pa.types.is_dictionary(chunk.type):
            size += pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
        else:
            size += text_size(chunk)
    return size


def text_size(column: pa.Array | pa.ChunkedArray) -> int:
    return (pc.sum(pc.binary_length(column)).as_py() or 0) if column.type in _TEXT else 0


def _may_hold(column: Fields, run_ids: Collection[str]) -> bool:
    """Whether a row group may hold these runs. Rows hidden by forged bounds fail the run's hash."""
    statistics = column.get("statistics", {})
    low, high = statistics.get("min_value", b""), statistics.get("max_value", b"\xff")
    return any(low <= run_id.encode() <= high for run_id in run_ids)
