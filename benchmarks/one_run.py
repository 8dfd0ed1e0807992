"""`bisect-divergence RUN` beside `triage`, in one large store. It may take twice as long."""

import argparse
import csv
import tempfile
from functools import partial
from pathlib import Path

from measure import AGENTRR, compile_sources, medians, run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--input", type=Path, required=True, help="a file that make_traffic.py wrote")
parser.add_argument("--store", type=Path, help="a store of that file; leaves out ingest")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
compile_sources()

with options.input.with_suffix(".tsv").open() as table:
    truth = list(csv.DictReader(table, delimiter="\t"))
declined = {row["parcel"] for row in truth if row["decision"] == "decline"}
later = truth[len(truth) // 2 :]
# Where a parcel was never declined, no run has the same input and another decision.
chosen = {
    "no twin": next(row for row in later if row["parcel"] not in declined),
    "twin, own data": next(row for row in later if row["fault"] == "stale-tracking"),
    "twin, new model": next(row for row in later if row["fault"] == "new-model"),
}

with tempfile.TemporaryDirectory() as scratch:
    store = "--store", options.store or Path(scratch, "store")
    if options.store is None:
        run([*AGENTRR, "ingest", *store, options.input])
    cases = {
        name: partial(run, [*AGENTRR, "bisect-divergence", *store, row["trace_id"]], codes=(1,))
        for name, row in chosen.items()
    }
    costs = medians(options.rounds, triage=partial(run, [*AGENTRR, "triage", *store]), **cases)

triage = costs["triage"]
print(f"{'':18}{'wall':>8}{'CPU':>10}  against triage")
for name, cost in costs.items():
    ratios = (
        f"{cost.seconds / triage.seconds:.2f} (CPU {cost.cpu_seconds / triage.cpu_seconds:.2f})"
    )
    print(f"{name:18}{cost.seconds:8.2f} s{cost.cpu_seconds:8.2f} s  {ratios}")
