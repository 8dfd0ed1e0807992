"""SQL cannot write. Each of the two guards is tried alone, against the installed DuckDB."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from agentrr.query import database, landlock
from support.driver import COMMAND, FIXTURES

WRITES = "WITH x AS (COPY (SELECT 1) TO 'notes.txt') SELECT true"


@pytest.fixture(autouse=True)
def files(agentrr):
    """Fails the test if a file was changed or added."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    agentrr("ingest", FIXTURES / "run-a.jsonl", FIXTURES / "run-b.jsonl")
    Path("notes.txt").write_text("kept\n")
    Path("rule.toml").write_text(f'[[triage.patterns]]\nname = "mine"\nsql = "{WRITES}"\n')
    before = contents()
    yield
    assert contents() == before


@pytest.mark.parametrize(
    "words",
    [
        ["query", WRITES],
        ["query", f"SELECT true UNION ALL ({WRITES})"],
        ["query", f"SUMMARIZE {WRITES}"],
        ["query", "WITH x AS (DELETE FROM runs RETURNING *) FROM x"],
        ["ls", "--where", f"({WRITES})"],
        ["triage", "--where", f"({WRITES})"],
        ["triage", "--config", "rule.toml"],
        ["drift", "--by", f"({WRITES})"],
        ["drift", "--success", f"({WRITES})"],
        ["bisect-divergence", "--good", f"({WRITES})", "--bad", "true"],
    ],
)
def test_a_write_inside_a_select_is_refused_wherever_sql_is_taken(agentrr, monkeypatch, words):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    assert "queries are read-only" in agentrr(*words, code=2).err


@pytest.mark.skipif(not landlock.version(), reason="needs Landlock")
@pytest.mark.parametrize(
    "statement",
    [
        WRITES,
        "COPY (SELECT 1) TO 'notes.txt' (USE_TMP_FILE false)",
        "COPY (SELECT 1) TO '{table}' (USE_TMP_FILE false)",
        "COPY (FROM range(500000)) TO '.' (FORMAT csv, PER_THREAD_OUTPUT, OVERWRITE_OR_IGNORE)",
        "COPY (SELECT 1 a, 2 b) TO '.agentrr' (FORMAT csv, PARTITION_BY a, OVERWRITE)",
        "ATTACH 'new.db'",
        "EXPORT DATABASE 'dump'",
    ],
)
def test_the_kernel_refuses_a_write_that_the_check_missed(agentrr, monkeypatch, statement):
    monkeypatch.setattr(database, "require_read_only", lambda *_: None)
    table = next(Path(".agentrr").glob("*/runs/*"))
    assert "Permission denied" in agentrr("query", statement.format(table=table), code=2).err


def test_reading_files_and_every_kind_of_select_still_work(agentrr):
    assert agentrr.sql("SELECT content FROM read_text('notes.txt')") == [("kept\n",)]
    counting = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 3) FROM t"
    assert agentrr.sql(counting) == [(1,), (2,), (3,)]
    assert agentrr.sql("FROM range(4096)") == [(number,) for number in range(4096)]


def test_ctrl_c_stops_a_running_query(tmp_path_factory):
    temporary = tmp_path_factory.mktemp("temporary")
    process = subprocess.Popen(
        [*COMMAND, "query", "SELECT max(hash(range)) FROM range(10000000000000)"],
        env=os.environ | {"TMPDIR": str(temporary)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        while process.poll() is None and not any(temporary.glob("agentrr-*")):
            time.sleep(0.01)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == 130
    finally:
        process.kill()
