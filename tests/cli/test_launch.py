"""The program's start, and a bundle read without agentrr."""

import json
import re
import subprocess
import sys

import pytest

from support.dask_cluster import python
from support.driver import FIXTURES, ROOT
from support.signed_bundles import ingest_loans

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
