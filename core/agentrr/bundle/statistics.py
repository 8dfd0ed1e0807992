"""Query engines skip rows on the word of a Parquet footer, so the footer is checked as well."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def false_claims(metadata: pq.FileMetaData, table: pa.Table) -> Iterator[str]:
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    if not metadata.num_rows == sum(group.num_rows for group in groups) == table.num_rows:
        yield "the footer's row count is wrong"
        return
    row = 0
    for number, group in enumerate(groups):
        rows = table.slice(row, group.num_rows)
        row += group.num_rows
        for at, name in enumerate(table.column_names):
            chunk = group.column(at)
            if chunk.has_column_index or getattr(chunk, "bloom_filter_offset", None):
                yield f"column {name} has an index, which this format never has"
            elif chunk.is_stats_set and not _holds(chunk.statistics, rows[name]):
                yield f"the statistics of column {name} in row group {number} are wrong"


def _holds(statistics: pq.Statistics, column: pa.ChunkedArray) -> bool:
    if statistics.has_null_count and statistics.null_count != column.null_count:
        return False
    if not statistics.has_min_max:
        return True
    bounds = pc.min_max(column).as_py()
    return bool((statistics.min, statistics.max) == (bounds["min"], bounds["max"]))
