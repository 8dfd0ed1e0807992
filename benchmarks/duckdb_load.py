"""What ingest is timed against: python duckdb_load.py day.jsonl day.parquet

Plain DuckDB turns OTLP JSON lines into Parquet, one row a span, sorted by trace.
"""

import sys

import duckdb

rows = duckdb.read_json(sys.argv[1], format="newline_delimited", sample_size=20)
for level in ("resourceSpans", "scopeSpans", "spans"):
    rows = rows.select(f"unnest({level}) AS item").select("item.*")
rows.order("traceId, startTimeUnixNano").write_parquet(sys.argv[2], compression="zstd")
