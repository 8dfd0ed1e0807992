"""`grep` beside a plain DuckDB LIKE over the same Parquet columns. It may take twice as long."""

import argparse
import csv
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import AGENTRR, compile_sources, medians, run

from agentrr.query.search import COLUMNS
from agentrr.query.views import literal

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--input", type=Path, required=True, help="a file that make_traffic.py wrote")
parser.add_argument("--store", type=Path, help="a store of that file; leaves out ingest")
parser.add_argument("--rounds", type=int, default=5)
options = parser.parse_args()
compile_sources()

with options.input.with_suffix(".tsv").open() as table:
    truth = list(csv.DictReader(table, delimiter="\t"))
parcel = truth[len(truth) // 2]["parcel"]


def plain_like(store):
    """It undoes no escapes, and neither checks the runs nor says where in them the text is."""
    scans = " UNION ".join(
        f"SELECT run_id FROM read_parquet({literal(f'{store}/*/{table}/*.parquet')}) WHERE "
        + " OR ".join(f"{column} LIKE '%{parcel}%'" for column in columns)
        for table, columns in COLUMNS.items()
    )
    return [sys.executable, "-c", f"import duckdb; assert duckdb.sql({scans!r}).fetchall()"]


with tempfile.TemporaryDirectory() as scratch:
    store = options.store or Path(scratch, "store")
    if options.store is None:
        run([*AGENTRR, "ingest", "--store", store, options.input])
    grep = [*AGENTRR, "grep", "--store", store]
    commands = {
        "LIKE": plain_like(store),
        "grep": [*grep, parcel],
        "grep -i": [*grep, "-i", parcel.lower()],
        "grep -E": [*grep, "-E", rf"\w{parcel[1:]}\b"],
        "grep, in every run": [*grep, "track_parcel"],
    }
    costs = medians(options.rounds, **{name: partial(run, c) for name, c in commands.items()})

like = costs["LIKE"]
print(f"{'':20}{'wall':>8}{'CPU':>10}  against LIKE")
for name, cost in costs.items():
    ratios = f"{cost.seconds / like.seconds:.2f} (CPU {cost.cpu_seconds / like.cpu_seconds:.2f})"
    print(f"{name:20}{cost.seconds:8.2f} s{cost.cpu_seconds:8.2f} s  {ratios}")
