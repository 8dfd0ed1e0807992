"""Stores that grow by many small exports, which overlap and cut traces in pieces."""

import shutil
from pathlib import Path
from unittest import mock

from agentrr.store import overlap
from support.driver import write_lines
from support.signed_bundles import loan


def trace(number):
    return loan(f"{number + 1:032x}", 700)


def test_rolling_exports_count_each_run_once(agentrr):
    for start in range(4):
        steps = [step for number in range(start, start + 3) for step in trace(number)]
        bundle = agentrr.json("ingest", write_lines(f"{start}.jsonl", steps))["bundle"]
    shutil.copytree(bundle, Path(".agentrr/copy"))
    assert agentrr.sql("SELECT count(*), count(DISTINCT trace_id) FROM runs") == [(6, 6)]
    assert agentrr.sql("SELECT count(*) FROM steps WHERE kind = 'tool'") == [(6,)]


def test_a_new_bundle_costs_only_its_own_traces(agentrr):
    def ingest(name, steps):
        with (
            mock.patch.object(overlap, "_span_keys", wraps=overlap._span_keys) as marks,
            mock.patch.object(overlap, "load", wraps=overlap.load) as load,
        ):
            result = agentrr("ingest", write_lines(name, steps))
        return result.err, sum(len(call.args[0]) for call in marks.call_args_list), load.call_count

    ingest("first.jsonl", [step for number in range(5) for step in trace(number)[:2]])
    warned, read, loads = ingest("rest.jsonl", [s for n in range(5) for s in trace(n)[2:]])
    assert warned.count("another export") == 1 and "(and 4 more)" in warned
    assert (read, loads) == (10, 0)
    assert ingest("whole.jsonl", trace(0))[1:] == (3, 1)
    assert ingest("other.jsonl", trace(9)) == ("", 0, 0)
    remembered = agentrr.json("ls")
    shutil.rmtree(".agentrr/.cache")
    assert agentrr.json("ls") == remembered and len(remembered["runs"]) == 10
