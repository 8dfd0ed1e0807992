"""Verify, diff, SQL, triage and drift on a large store, and the time to start."""

import argparse
import tempfile
import zipfile
from pathlib import Path

from commands import answer, timed
from measure import compile_sources

SAME = "a.input = b.input", "a.input <> b.input"
PAIR = """SELECT a.run_id AS a, b.run_id AS b
    FROM (FROM runs WHERE outcome->>'decision' = 'approve' ORDER BY run_id LIMIT 50) a
    JOIN (FROM runs WHERE outcome->>'decision' = 'decline') b ON {} ORDER BY ALL LIMIT 1"""
GROUP_BY = """
    SELECT name, output->>'score' AS score, count(*) FROM steps WHERE kind = 'tool' GROUP BY ALL"""
GROUP_ALL = "SELECT kind, name, output->>'score' AS score, count(*) FROM steps GROUP BY ALL"

parser = argparse.ArgumentParser(description=__doc__)
given = parser.add_mutually_exclusive_group(required=True)
given.add_argument("--input", type=Path, help="a file that make_traffic.py wrote")
given.add_argument("--store", type=Path, help="a store of such a file; leaves out ingest")
parser.add_argument("--rounds", type=int, default=3, help="the short commands get five times that")
options = parser.parse_args()
compile_sources()

with tempfile.TemporaryDirectory() as scratch:
    large = "--store", options.store or Path(scratch, "large")
    small = "--store", Path(scratch, "small")
    costs = timed(1, {"ingest": ["ingest", *large, options.input]}) if options.input else {}
    pair, strangers = (answer("query", *large, PAIR.format(same))[0].values() for same in SAME)
    answer("export", *large, *pair, "-o", Path(scratch, "two.zip"))
    with zipfile.ZipFile(Path(scratch, "two.zip")) as two:
        two.extractall(small[1] / "two")
    answer("ls", *small)
    short = {
        "--help": ["--help"],
        "diff": ["diff", *large, *pair],
        "diff, store of two": ["diff", *small, *pair],
    }
    analyses = {
        "diff, two customers": ["diff", *large, *strangers],
        "group-by, tool steps": ["query", *large, GROUP_BY],
        "group-by, all steps": ["query", *large, GROUP_ALL],
        "triage": ["triage", *large],
        "drift": ["drift", *large],
    }
    costs |= timed(5 * options.rounds, short) | timed(options.rounds, analyses)
    costs |= timed(options.rounds, {"verify": ["verify", *large]})

print(f"{'':22}{'wall':>8}{'CPU':>10}")
for name, (wall, cpu) in costs.items():
    print(f"{name:22}{wall:8.2f} s{cpu:8.2f} s")
for a, b in (("diff", "diff, store of two"), ("verify", "ingest")):
    if b in costs:
        print(f"{a} / {b}: {costs[a][0] / costs[b][0]:.2f} (CPU {costs[a][1] / costs[b][1]:.2f})")
