"""Commands on a store of many small bundles, beside one of a quarter as many."""

import argparse
import shutil
import tempfile
from itertools import count, islice
from pathlib import Path

from commands import answer, timed
from measure import compile_sources

from agentrr.ingest.job import ingest
from agentrr.ingest.options import IngestOptions
from agentrr.store.folder import Store
from agentrr_formats.readers.registry import READERS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--input", type=Path, required=True, help="a file that make_traffic.py wrote")
parser.add_argument("--bundles", type=int, default=1000)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--keep", type=Path, help="build the stores in this new folder, and leave them")
options = parser.parse_args()
compile_sources()


def costs_of(store, logs):
    at = "--store", store
    pair = answer("query", *at, "SELECT min(run_id) AS a, max(run_id) AS b FROM runs")[0].values()
    group_by = "SELECT name, output->>'score', count(*) FROM steps WHERE kind = 'tool' GROUP BY ALL"
    commands = {
        "ls": ["ls", *at],
        "diff": ["diff", *at, *pair],
        "query": ["query", *at, group_by],
        "triage": ["triage", *at],
        "one more ingest": lambda: ["ingest", *at, next(logs)],
        "verify": ["verify", *at],
        "ls, with no cache": ["ls", *at],  # verify has dropped it
    }
    return timed(options.rounds, commands)


def one_line_logs(lines, folder):
    for number in count():
        if not (line := lines.readline()):
            raise SystemExit(f"{options.input} is too short: each bundle takes one line of it")
        (log := folder / f"log-{number}.jsonl").write_bytes(line)
        yield log
        log.unlink()


with tempfile.TemporaryDirectory() as scratch, options.input.open("rb") as lines:
    folder = options.keep or Path(scratch)
    many, few, logs = folder / "many", folder / "few", one_line_logs(lines, Path(scratch))
    for number, log in enumerate(islice(logs, options.bundles), 1):
        ingest([str(log)], READERS, Store(many), IngestOptions())
        if number == options.bundles // 4:
            shutil.copytree(many, few)
    small, large = costs_of(few, logs), costs_of(many, logs)

print(f"{'wall (CPU) seconds':20}{options.bundles // 4:>15}{options.bundles:>15}  linear: under 4")
for name in large:
    cells = (f"{wall:7.2f} ({cpu:5.2f})" for wall, cpu in (small[name], large[name]))
    print(f"{name:20}{''.join(cells)}  {large[name][1] / small[name][1]:.1f}")
