"""What ingest is timed against: python duckdb_load.py day.jsonl day.parquet

Plain DuckDB turns OTLP JSON lines into Parquet, one row a span, sorted by trace.
"""

import sys

import duckdb

# One statement, because each step of the relational API would sample the file again.
LOAD = """
    COPY (
        WITH lines AS (FROM read_ndjson($1, sample_size = 20)),
            resources AS (SELECT unnest(resourceSpans, max_depth := 2) FROM lines),
            scopes AS (SELECT unnest(scopeSpans, max_depth := 2) FROM resources),
            spans AS (SELECT unnest(spans, max_depth := 2) FROM scopes)
        FROM spans ORDER BY traceId, startTimeUnixNano
    ) TO $2 (FORMAT parquet, COMPRESSION zstd)"""

duckdb.execute(LOAD, sys.argv[1:])
