import asyncio
import logging
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import agentrr as library
from support.agents import EXAMPLE
from support.driver import FIXTURES, ROOT

RUNS = [FIXTURES / "run-a.jsonl", FIXTURES / "run-b.jsonl"]


@pytest.fixture
def store(agentrr, capfd):
    store = library.open_store("store")
    store.ingest(RUNS)
    yield store
    assert capfd.readouterr() == ("", "")


def test_importing_loads_nothing_else():
    code = "import sys; s = set(sys.modules); import agentrr; print(*set(sys.modules) - s)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names} == {
        "agentrr"
    }


def test_a_comparison_is_the_commands(agentrr, store):
    found = store.compare("run-a", store.run("run-b"))
    printed = agentrr.json("bisect-divergence", "--store=store", "run-a", "run-b", code=1)
    assert (found.differs, found.decisive.step) == (True, printed["decisive"]["step"])
    assert not store.compare("run-a", RUNS[0]).differs
    assert store.compare("run-a", "run-a").decisive is None


def test_the_settings_file_and_keywords_both_apply(store):
    Path("agentrr.toml").write_text('[compare]\ndecision = "reason"\n')
    assert list(store.compare("run-a", "run-b").decision.a.fields) == ["reason"]
    masked = store.compare("run-a", "run-b", ignore="tool:credit_score.output.score")
    assert "tool:credit_score" not in [origin.step for origin in masked.origins]


def test_an_open_store_sees_later_bundles_from_any_folder(agentrr, store, monkeypatch):
    assert store.query("SELECT count(*) AS n FROM runs").to_pylist() == [{"n": 2}]
    agentrr("ingest", "--store=store", FIXTURES / "agent/refund.jsonl")
    monkeypatch.chdir("/")
    assert store.query("FROM runs WHERE name = ?", ["refund"]).num_rows == 1


def test_a_query_cannot_write_and_its_caller_still_can(store):
    with pytest.raises(library.AgentrrError):
        store.query("COPY runs TO 'runs.parquet'")
    pq.write_table(store.query("FROM steps"), "steps.parquet")
    assert pq.read_table("steps.parquet").num_rows == 12
    assert not Path("runs.parquet").exists()


def test_damage_fails_a_check_and_a_query_and_is_logged(store, caplog):
    assert store.verify()
    table = next(store.path.glob("run-a-*/runs/*.parquet"))
    table.chmod(0o600)
    table.write_bytes(table.read_bytes()[:-9])
    assert not store.verify()
    with caplog.at_level(logging.WARNING), pytest.raises(library.AgentrrError, match="damaged"):
        store.query("FROM runs")
    assert "skipped bundle" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda store: store.run("run-c"), "no run named run-c"),
        (lambda store: store.ingest([]), "no path"),
        (lambda store: store.ingest("absent.jsonl"), "absent.jsonl"),
        (lambda store: store.compare("run-a", "run-b", level="all"), "exact, content"),
        (lambda store: store.verify(root="abc"), "64 hex digits"),
    ],
)
def test_bad_input_raises_one_kind_of_error(store, call, message):
    with pytest.raises(library.AgentrrError, match=message):
        call(store)


def test_replay_keeps_the_agents_output_also_inside_an_event_loop(store):
    recorded, command = FIXTURES / "agent/refund.jsonl", [sys.executable, EXAMPLE / "agent.py"]

    async def in_a_notebook():
        return store.replay(recorded, command)

    result = asyncio.run(in_a_notebook())
    assert result and '"decision": "refund"' in result.stdout and result.blocked == []
    failed = store.replay(recorded, [sys.executable, "-c", "raise SystemExit('no')"])
    assert not failed and (failed.exit_code, failed.stderr) == (1, "no\n")
    assert not Path("ledger.txt").exists()


def test_the_manual_names_all_that_is_exported_and_its_example_runs(agentrr, capsys):
    text = (ROOT / "docs/python.md").read_text()
    assert [name for name in library.__all__ if f"`{name}" not in text] == []
    Path("fixtures").symlink_to(FIXTURES)
    exec(text.split("```python\n")[1].partition("```")[0])
    assert capsys.readouterr().out == text.split("```text\n")[1].partition("```")[0]
