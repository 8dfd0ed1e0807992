"""ls, show, playback and rm."""

import os
import pty
import select
import subprocess

import pytest

from support.driver import COMMAND, FIXTURES
from support.traces import llm, log, tool


@pytest.fixture
def stored(agentrr):
    return agentrr.json("ingest", FIXTURES / "run-a.jsonl", FIXTURES / "run-b.jsonl")


class Terminal:
    def __init__(self, *words):
        self.screen, child = pty.openpty()
        self.process = subprocess.Popen([*COMMAND, *words], stdin=child, stdout=child, stderr=child)
        os.close(child)

    def until(self, text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([self.screen], [], [], 60)[0], seen
            seen += os.read(self.screen, 65536)
        return seen.decode()

    def type(self, keys):
        os.write(self.screen, keys.encode())


def test_ls_filters_by_sql(agentrr, stored):
    assert [run["name"] for run in agentrr.json("ls")["runs"]] == ["run-a", "run-b"]
    [run] = agentrr.json("ls", "--where", "outcome->>'decision' = 'decline'")["runs"]
    assert run["name"] == "run-b" and run["hash"].startswith(run["id"])
    assert "no_such" in agentrr("ls", "--where", "no_such = 1", code=2).err


def test_every_kind_of_reference(agentrr, stored):
    run = agentrr.json("show", "run-b")
    bundle = stored["bundle"]
    for reference in (
        run["id"][:6],
        run["trace_id"],
        f"{bundle}:run-b",
        f"{stored['root'][:8]}:run-b",
    ):
        assert agentrr.json("show", reference)["hash"] == run["hash"]
    assert "run-a" in agentrr("show", bundle, code=2).err
    assert "did you mean" in agentrr("show", "run-c", code=2).err


def test_a_session_is_its_runs_in_time_order(agentrr):
    log("later", llm("Two", "Done", session_id="s", time=1_790_000_002))
    log("earlier", llm("One", "Next?", session_id="s", time=1_790_000_001))
    agentrr("ingest", "later.jsonl", "earlier.jsonl")
    run = agentrr.json("show", "session:s")
    assert (run["input"], run["outcome"]) == ("One", "Done")
    assert [step["step"] for step in run["steps"]] == ["llm#1", "llm#2"]


def test_show_has_each_steps_hashes_seed_and_model(agentrr, stored):
    step = agentrr.json("show", "run-a")["steps"][0]
    words = agentrr("show", "run-a", "--hashes").words
    assert (
        f"gpt-4o-2024-08-06, seed 7, {step['input_tokens']} → {step['output_tokens']} tokens"
        in words
    )
    assert f"hash {step['hash'][:8]} input {step['input_hash'][:8]}" in words


def test_a_step_shows_what_the_agent_knew_then_and_no_more(agentrr, stored):
    second, third = (agentrr("show", "run-b", "--step", f"llm#{n}").words for n in (2, 3))
    assert '"income":72000' in second and '"score":580' not in second
    assert '"score":580' in third
    assert "tool:credit_score" in agentrr("show", "run-b", "--step", "llm#9", code=2).err


def test_output_fits_80_columns(agentrr, stored):
    for command in (
        ["ls"],
        ["show", "run-a"],
        ["replay", "run-a"],
        ["diff", "run-a", "run-b"],
        ["query"],
    ):
        lines = agentrr(*command, code=None).out.splitlines()
        assert max(len(line) for line in lines if not line.startswith("Next:")) <= 80, command


def test_playback_off_a_terminal_prints_every_step(agentrr, stored):
    words = agentrr("replay", "run-b").words
    assert words.index("[1/6] llm#1") < words.index("[6/6] llm#3") < words.rindex("Outcome {")


def test_rm_asks_first(agentrr, stored):
    assert "--yes" in agentrr("rm", stored["bundle"], code=2).err
    for answer, code, left in (("n", 2, 2), ("y", 0, 0)):
        terminal = Terminal("rm", stored["bundle"])
        terminal.until("[y/N]")
        terminal.type(answer + "\n")
        assert terminal.process.wait(60) == code
        assert len(agentrr.json("ls")["runs"]) == left


def test_rm_deletes_only_bundles(agentrr, stored):
    os.mkdir("precious")
    agentrr("rm", "precious", "--yes", code=2)
    agentrr("ingest", log("other", tool("t", {}, 1)))
    agentrr("rm", "other", "--yes")
    assert os.path.isdir("precious") and len(agentrr.json("ls")["runs"]) == 2
