"""The program's start, its process-wide settings, and a bundle read without agentrr."""

import json
import re
import subprocess
import sys

import pytest

from support.dask_cluster import python
from support.driver import FIXTURES, ROOT
from support.signed_bundles import deep_log, ingest_loans, run

LAUNCH = "from agentrr_cli.launch import launch; launch()"


def imported_by(program, *words):
    """By the process and its workers. A module that is refused has no parts."""
    command = [sys.executable, "-X", "importtime", "-c", program, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return set(re.findall(r"\| +(\w+)\.", done.stderr))


def test_numpy_is_not_loaded_although_it_is_installed(agentrr):
    assert "numpy" in imported_by("import pyarrow")
    ingest = imported_by(LAUNCH, "ingest", FIXTURES / "run-a.jsonl", "--workers", 2)
    triage = imported_by(LAUNCH, "triage")
    assert "pyarrow" in ingest & triage and "numpy" not in ingest | triage
    assert not {"pyarrow", "duckdb", "distributed"} & imported_by(LAUNCH, "--help")


IMPORT_EVERYTHING = """
import csv, gc, importlib, json, os, pkgutil, signal, sys, warnings

def settings():
    return {
        "recursion limit": sys.getrecursionlimit(),
        "gc": [gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()],
        "signals": [repr(signal.getsignal(number)) for number in signal.valid_signals()],
        "meta_path": list(map(repr, sys.meta_path)),
        "csv": [csv.field_size_limit(), csv.list_dialects()],
        "environ": dict(os.environ),
        "warnings": filtered_by.copy(),
    }

class Filters(list):  # libraries add filters when they are imported, so note only our callers
    def insert(self, at, item):
        caller = sys._getframe(3).f_globals["__name__"]
        if caller.startswith("agentrr"):
            filtered_by.append(caller)
        super().insert(at, item)

filtered_by, warnings.filters = [], Filters(warnings.filters)
before = settings()
for name in ("agentrr", "agentrr_formats", "agentrr_cli"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        importlib.import_module(module.name)
print(json.dumps([key for key, value in settings().items() if value != before[key]]))
"""


def test_importing_changes_no_process_wide_setting():
    assert json.loads(run(sys.executable, "-c", IMPORT_EVERYTHING)) == []


@pytest.mark.parametrize("workers", [1, 2])
def test_the_command_and_its_workers_read_deep_json(agentrr, workers):
    found = agentrr.process("ingest", deep_log(), "--workers", workers, "--json").json
    assert (found["runs"], found["rejected"]) == (1, 0)
    assert agentrr.process("show", "deep", "--json").json["steps"][0]["output"].count("[") == 1900


def example(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs/scale.md").read_text(), re.S)[1]


def test_plain_duckdb_reads_a_bundle(agentrr):
    import duckdb

    ingest_loans(agentrr, "-o", "day")
    assert duckdb.connect().sql(example("sql")).fetchall() == [
        ("APPROVE", 3, 690),
        ("DENY", 2, 615),
    ]


@pytest.mark.heavy
def test_pandas_reads_a_bundle(agentrr):
    ingest_loans(agentrr, "-o", "day")
    program = example("python") + "print(scores.to_json())"
    printed = subprocess.run([python(), "-c", program], stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(printed) == {"APPROVE": 690, "DENY": 615}
