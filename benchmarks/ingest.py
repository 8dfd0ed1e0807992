"""Ingest beside a plain DuckDB load of the same file, and verify beside ingest."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from measure import AGENTRR, ROOT, compile_sources, make_traffic, medians, run, size_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--spans", type=int, default=200_000)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--input", type=Path, help="a file that make_traffic.py wrote earlier")
options = parser.parse_args()
compile_sources()

with tempfile.TemporaryDirectory() as scratch:
    day, bundle = options.input or Path(scratch, "day.jsonl"), Path(scratch, "bundle")
    if options.input is None:
        make_traffic(options.spans, day)
    load = [sys.executable, ROOT / "benchmarks/duckdb_load.py", day, Path(scratch, "day.parquet")]

    def ingest():
        shutil.rmtree(bundle, ignore_errors=True)
        return run([*AGENTRR, "ingest", day, "-o", bundle], watch_memory=True)

    costs = medians(
        options.rounds,
        baseline=lambda: run(load, watch_memory=True),
        ingest=ingest,
        verify=lambda: run([*AGENTRR, "verify", bundle], watch_memory=True),
    )
    for name, cost in costs.items():
        peak = cost.peak_bytes / 2**30
        print(f"{name:9}{cost.seconds:7.1f} s {cost.cpu_seconds:7.1f} CPU s {peak:6.2f} GiB")
    print(f"ingest / baseline  {costs['ingest'].seconds / costs['baseline'].seconds:.2f}")
    print(f"verify / ingest    {costs['verify'].seconds / costs['ingest'].seconds:.2f}")
    print(f"bundle / input     {size_of(bundle) / day.stat().st_size:.3f}")
