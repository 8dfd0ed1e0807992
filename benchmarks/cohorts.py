"""`bisect-divergence --good --bad` on a large store, against `triage` on the same."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from measure import AGENTRR, compile_sources, make_traffic, medians, run

GROUPS = "--good", "outcome->>'decision' = 'approve'", "--bad", "outcome->>'decision' = 'decline'"

parser = argparse.ArgumentParser(description=__doc__)
given = parser.add_mutually_exclusive_group()
given.add_argument("--spans", type=int, default=1_000_000)
given.add_argument("--store", type=Path, help="a store of a file that make_traffic.py wrote")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
compile_sources()

with tempfile.TemporaryDirectory() as scratch:
    store = "--store", options.store or Path(scratch, "store")
    if options.store is None:
        make_traffic(options.spans, day := Path(scratch, "day.jsonl"))
        run([*AGENTRR, "ingest", day, *store])
    separate = [*AGENTRR, "bisect-divergence", *GROUPS, *store]
    cases = {
        "triage": partial(run, [*AGENTRR, "triage", *store], watch_memory=True),
        "--good --bad": partial(run, separate, (1,), watch_memory=True),
        "with --by": partial(run, [*separate, "--by", "parcel.id"], (1,), watch_memory=True),
    }
    costs = medians(options.rounds, **cases)

for name, cost in costs.items():
    print(
        f"{name:14}{cost.seconds:6.1f} s, {cost.seconds / costs['triage'].seconds:.1f} of triage; "
        f"CPU {cost.cpu_seconds:.1f} s, {cost.cpu_seconds / costs['triage'].cpu_seconds:.1f}; "
        f"peak {cost.peak_bytes / 2**30:.2f} GiB"
    )
