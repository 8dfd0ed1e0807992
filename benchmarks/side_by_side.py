"""--help, diff and ingest, beside another agentrr. A ratio above 1 means this one is slower."""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path

from measure import AGENTRR, ROOT, compile_sources, make_traffic, medians, run, size_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--against", type=Path, required=True, help="the other agentrr executable")
parser.add_argument("--spans", type=int, default=100_000)
parser.add_argument("--input", type=Path, help="a file that make_traffic.py wrote earlier")
parser.add_argument("--rounds", type=int, default=3, help="the short commands get five times that")
options = parser.parse_args()
compile_sources()
programs = {"this": AGENTRR, "other": [options.against.absolute()]}
demo = [ROOT / "fixtures" / f"run-{letter}.jsonl" for letter in "ab"]

with tempfile.TemporaryDirectory() as scratch:
    day, bundle, sizes = options.input or Path(scratch, "day.jsonl"), Path(scratch, "bundle"), {}
    if options.input is None:
        make_traffic(options.spans, day)

    def help_text(side):
        return run([*programs[side], "--help"])

    def diff(side):
        return run([*programs[side], "diff", "run-a", "run-b", "--store", Path(scratch, side)], [1])

    def ingest(side):
        shutil.rmtree(bundle, ignore_errors=True)
        cost = run([*programs[side], "ingest", day, "-o", bundle], watch_memory=True)
        sizes[side] = size_of(bundle) / day.stat().st_size
        return cost

    for side, program in programs.items():
        run([*program, "ingest", *demo, "--store", Path(scratch, side)])
        diff(side)  # not timed: it builds the store's catalog

    print(f"{'seconds':8}{'this':>8}{'other':>8}{'ratio':>7}{'CPU':>10}{'other':>8}{'ratio':>7}")
    for name, case, repeats in (("--help", help_text, 5), ("diff", diff, 5), ("ingest", ingest, 1)):
        cases = {side: partial(case, side) for side in programs}
        this, other = medians(repeats * options.rounds, **cases).values()
        pairs = (this.seconds, other.seconds), (this.cpu_seconds, other.cpu_seconds)
        print(f"{name:8}" + "  ".join(f"{a:8.3f}{b:8.3f}{a / b:7.2f}" for a, b in pairs))
    peaks = this.peak_bytes / 2**30, other.peak_bytes / 2**30
    for name, (a, b) in (("peak GiB", peaks), ("of input", sizes.values())):
        print(f"{name:8}{a:8.3f}{b:8.3f}{a / b:7.2f}")
