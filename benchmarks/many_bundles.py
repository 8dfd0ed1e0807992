"""Commands on a store of many small bundles, beside the same runs in one bundle."""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path

from commands import answer, timed
from measure import compile_sources, make_traffic

import agentrr

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--bundles", type=int, default=2000)
parser.add_argument("--spans", type=int, default=100_000)
parser.add_argument("--rounds", type=int, default=7)
parser.add_argument("--keep", type=Path, help="build the stores here, or use those built before")
options = parser.parse_args()
compile_sources()


def one_span_a_line(day):
    """With each trace's spans together."""
    traces = defaultdict(list)
    for line in day.open():
        for resource in json.loads(line)["resourceSpans"]:
            for scope in resource["scopeSpans"]:
                for span in scope["spans"]:
                    alone = resource | {"scopeSpans": [scope | {"spans": [span]}]}
                    traces[span["traceId"]].append(json.dumps({"resourceSpans": [alone]}) + "\n")
    return [line for lines in traces.values() for line in lines]


def build(folder):
    """Equal slices of one export, so nearly each bundle has a trace that goes on in the next."""
    make_traffic(options.spans, day := folder / "day.jsonl")
    agentrr.open_store(folder / "one").ingest(day)
    lines, many = one_span_a_line(day), agentrr.open_store(folder / "many")
    for number in range(options.bundles):
        start, end = (len(lines) * at // options.bundles for at in (number, number + 1))
        (log := folder / f"{number}.jsonl").write_text("".join(lines[start:end]))
        many.ingest(log)
        log.unlink()


with tempfile.TemporaryDirectory() as scratch:
    folder = options.keep or Path(scratch)
    if not (folder / "many").exists():
        folder.mkdir(exist_ok=True)
        build(folder)
    ids = [
        answer("query", "--store", folder / s, "SELECT run_id FROM runs") for s in ("one", "many")
    ]
    ids = [sorted(row["run_id"] for row in rows) for rows in ids]
    if ids[0] != ids[1]:
        raise SystemExit("the two stores have different runs")
    words = {
        "ls --limit 20": ["ls", "--limit", 20],
        "show": ["show", ids[0][0]],
        "diff": ["diff", *ids[0][:2]],
        "query": ["query", "SELECT name, count(*) FROM steps GROUP BY ALL"],
        "triage": ["triage"],
    }
    commands = {
        f"{name} {store}": [*words[name], "--store", folder / store]
        for name in words
        for store in ("one", "many")
    }
    costs = timed(options.rounds, commands)

print(f"{'seconds':14}{'one':>7}{'many':>7}{'ratio':>7}{'CPU':>9}{'many':>7}{'ratio':>7}")
for name in words:
    pairs = zip(costs[f"{name} one"], costs[f"{name} many"], strict=True)
    print(
        f"{name:14}" + "  ".join(f"{one:7.2f}{many:7.2f}{many / one:7.2f}" for one, many in pairs)
    )
