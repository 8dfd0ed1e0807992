"""diff of two long, similar runs, whole process, at several lengths."""

import tempfile
from functools import partial
from pathlib import Path

from long_run import transcript
from measure import AGENTRR, compile_sources, medians, run

LENGTHS = [1250, 2500, 5000, 10_000]

compile_sources()
with tempfile.TemporaryDirectory() as scratch:
    cases = {}
    for length in LENGTHS:
        store = ["--store", Path(scratch, f"store-{length}")]
        files = [transcript(Path(scratch, f"{name}.json"), length, name == "b") for name in "ab"]
        run([*AGENTRR, "ingest", *files, *store])
        cases[str(length)] = partial(run, [*AGENTRR, "diff", "a", "b", *store], codes=(1,))
    costs = medians(5, **cases)
    for length, cost in costs.items():
        ratio = cost.seconds / costs["5000"].seconds
        print(f"{length:>6} steps {cost.seconds:6.2f} s  {ratio:.2f} of 5,000")
