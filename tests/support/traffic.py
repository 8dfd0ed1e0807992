"""Traffic to analyse: step logs written in a few words, and a generated day."""

import csv
import subprocess
import sys

from support.driver import FIXTURES, write_lines

START = 1_800_000_000


def tool(name, output=None, error=None, **arguments):
    step = {"kind": "tool", "name": name, "input": arguments}
    return step | ({"error": error} if error else {"output": output})


def llm(output="Done.", **fields):
    model = {"model": "m-2025-01-01", "params": {"temperature": 0, "seed": 1}}
    return {"kind": "llm", "input": "Go", "output": output} | model | fields


def run(name, *steps, outcome="approve", task="Decide", at=None, **attributes):
    """A run that opens with a model call, and unless `outcome` is None ends with a decision."""
    asks = {"role": "assistant", "content": "Looking."}
    lines = [llm(asks, input=task, attributes=attributes), *steps]
    if outcome is None:
        del lines[0]["output"]
    else:
        output = {"decision": outcome} if isinstance(outcome, str) else outcome
        lines.append({"kind": "outcome", "output": output})
    if at is not None:
        lines[0]["time"] = START + at
    return [{"run_id": name} | line for line in lines]


def many(count, name, *steps, **options):
    return [line for n in range(count) for line in run(f"{name}-{n}", *steps, **options)]


def ingest(agentrr, *runs, file="traffic.jsonl"):
    agentrr("ingest", write_lines(file, [line for lines in runs for line in lines]))


def ingest_a_day(agentrr, spans):
    """Generate and ingest parcel claims with planted faults. Returns the truth, one row a run."""
    command = [sys.executable, FIXTURES / "make_traffic.py", "day.jsonl", "--spans", str(spans)]
    subprocess.run(command, check=True)
    agentrr("ingest", "day.jsonl")
    with open("day.tsv") as file:
        return list(csv.DictReader(file, delimiter="\t"))
