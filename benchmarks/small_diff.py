"""diff of two small stored runs, whole process, against importing the Parquet reader."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from long_run import transcript
from measure import AGENTRR, compile_sources, medians, run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=21)
options = parser.parse_args()
compile_sources()

with tempfile.TemporaryDirectory() as scratch:
    store = "--store", Path(scratch, "store")
    files = [transcript(Path(scratch, f"{name}.json"), 20, name == "b") for name in "ab"]
    run([*AGENTRR, "ingest", *files, *store])
    diff, floor = medians(
        options.rounds,
        diff=partial(run, [*AGENTRR, "diff", "a", "b", *store], codes=(1,)),
        floor=partial(run, [sys.executable, "-c", "import pyarrow.parquet"]),
    ).values()

for name, cost in (("diff", diff), ("import pyarrow.parquet", floor)):
    print(f"{name:24}{cost.seconds:6.2f} s; CPU {cost.cpu_seconds:.2f} s")
print(f"ratio {diff.seconds / floor.seconds:.2f} (CPU {diff.cpu_seconds / floor.cpu_seconds:.2f})")
