"""Check a Parquet footer against the rows, since query engines trust it to skip rows."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from agentrr.bundle.parquet import footer
from agentrr.bundle.parquet.footer import DATA_PAGE, DICTIONARY_PAGE, Page
from agentrr.bundle.parquet.table_file import TableFile, text_size
from agentrr.bundle.parquet.thrift import Fields

_FIELD_DESCRIPTIONS = {
    "field 4 of statistics": "a count of distinct values",
    "field 14 of meta_data": "a bloom filter",
    "field 1 of columns": "a reference to another file",
    "field 4 of columns": "a page index",
    "field 4 of row_groups": "a sort order",
}


def forbidden_metadata(file: TableFile) -> Iterator[str]:
    """Describe footer fields that the format forbids. No row has to be read for this."""
    keys = [pair.get("key") for pair in file.footer.fields.get("key_value_metadata", [])]
    if unknown := file.footer.unknown:
        what = _FIELD_DESCRIPTIONS.get(unknown[0], unknown[0])
        yield f"the footer has {what}, which this format never has"
    elif keys not in ([], [b"ARROW:schema"]):
        yield "the footer has key-value metadata, which this format never has"


def false_statistics(file: TableFile, table: pa.Table) -> Iterator[str]:
    """Describe each statement of the footer that is forbidden, or untrue of `table`."""
    yield from forbidden_metadata(file)
    if file.footer.fields.get("num_rows") != table.num_rows:
        yield "the footer's row count is wrong"
    row, end = 0, len(footer.MAGIC)
    for number, group in enumerate(file.footer.fields["row_groups"]):
        rows, began, is_laid_out = table.slice(row, group["num_rows"]), end, True
        row += rows.num_rows
        for at, name in enumerate(table.column_names):
            column, pages = file.columns[number][at], file.pages(number, at)
            if pages:
                start, next_end = footer.chunk_range(column)
                is_laid_out &= start == end and _offsets_hold(column, pages)
                end = next_end
            if not _column_holds(column, pages, rows[name]):
                yield f"the statistics of column {name} in row group {number} are wrong"
        # Engines share out row groups between workers by these two.
        stated = group.get("file_offset", began), group.get("total_compressed_size", end - began)
        if not is_laid_out or stated != (began, end - began):
            yield f"row group {number} is not laid out as the footer says"
    if end != file.footer.start:
        yield "the file has bytes that belong to no column"


def _offsets_hold(column: Fields, pages: list[Page]) -> bool:
    """Engines differ in which offset they start from, so all must lead to the same pages."""
    dictionaries = [page.start for page in pages if page.type == DICTIONARY_PAGE]
    first = next((page.start for page in pages if page.type == DATA_PAGE), None)
    stated = column.get("dictionary_page_offset")
    data_offset_holds = first in (None, column["data_page_offset"])
    return dictionaries == ([stated] if stated else []) and data_offset_holds


def _column_holds(column: Fields, pages: list[Page], cells: pa.ChunkedArray) -> bool:
    # An engine that is told that every page uses the dictionary looks only there for a value.
    used = Counter((page.type, page.encoding) for page in pages)
    if not {encoding for _, encoding in used} <= set(column.get("encodings", [])):
        return False
    if (listed := column.get("encoding_stats")) is not None:
        kinds = [(footer.page_kind(s.get("page_type")), s.get("encoding")) for s in listed]
        stated = dict(zip(kinds, (s.get("count") for s in listed), strict=True))
        if len(stated) != len(listed) or stated != used:
            return False
    sizes, nulls = column.get("size_statistics", {}), cells.null_count
    if (
        sizes.get("defined", []) not in ([], [nulls, len(cells) - nulls])
        or sizes.get("repeated", []) not in ([], [len(cells)])
        or ("bytes" in sizes and sizes["bytes"] != text_size(cells))
    ):
        return False
    row = 0
    for page in pages:
        if page.type == DATA_PAGE:
            if page.statistics and not _holds(page.statistics, cells.slice(row, page.values)):
                return False
            row += page.values
    return _holds(column.get("statistics", {}), cells)


def _holds(statistics: Fields, cells: pa.ChunkedArray) -> bool:
    if statistics.get("null_count", cells.null_count) != cells.null_count:
        return False
    stated = statistics.keys() & {"min", "max", "min_value", "max_value"}
    if not stated:
        return True
    actual = {}
    for bound, value in pc.min_max(cells).as_py().items():
        if isinstance(value, int):
            size = 1 if isinstance(value, bool) else 8
            actual[bound] = actual[f"{bound}_value"] = value.to_bytes(size, "little", signed=True)
        else:  # the older fields order text by signed bytes, or not, depending on the engine
            actual[f"{bound}_value"] = value.encode() if isinstance(value, str) else value
    return all(statistics[key] == actual.get(key) for key in stated)
