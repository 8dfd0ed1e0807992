import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agentrr import __version__
from support.driver import COMMAND, FIXTURES, ROOT, STACKS
from support.stacks import trace

RUNS = [FIXTURES / "run-a.jsonl", FIXTURES / "run-b.jsonl"]


def test_the_demo_runs_the_five_commands(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    demo = ["sh", FIXTURES / "demo.sh"]
    done = subprocess.run(demo, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "score  720 → 580" in done.stdout
    assert "self-consistent" in done.stdout


def test_the_readme_shows_real_output(agentrr):
    """A line of `...` stands for lines that were left out."""
    Path("fixtures").symlink_to(FIXTURES)
    readme = (ROOT / "README.md").read_text()
    shown = re.findall(r"^\$ agentrr (\S+) (.*)\n((?:(?!\$ |```).*\n)+)", readme, re.M)
    assert [command for command, _, _ in shown] == ["ingest", "grep", "bisect-divergence"]
    for command, argument, output in shown:
        pattern = r"(?:.*\n)+".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", output)))
        printed = agentrr(command, argument, code=int(command == "bisect-divergence")).out
        assert re.fullmatch(pattern, printed), printed


def test_version_and_completion(agentrr):
    assert agentrr("--version").out == f"agentrr {__version__}\n"
    asked = {"_AGENTRR_COMPLETE": "complete_bash", "COMP_WORDS": "agentrr bis", "COMP_CWORD": "1"}
    assert agentrr.process(env=asked).out.split() == ["bisect-divergence"]


def test_help_loads_no_heavy_library():
    probe = "import sys, agentrr_cli.main; print(*sorted(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert not {"pyarrow", "duckdb", "pydantic", "aiohttp"} & set(loaded)


def test_a_closed_pipe_leaves_the_exit_code_alone(agentrr):
    for other, code in ((RUNS[0], 0), (RUNS[1], 1)):
        reader, writer = os.pipe()
        os.close(reader)
        done = subprocess.run(
            [*COMMAND, "diff", RUNS[0], other], stdout=writer, stderr=subprocess.PIPE
        )
        os.close(writer)
        assert (done.returncode, done.stderr) == (code, b"")


@pytest.mark.parametrize(
    ("words", "code"), [(["ingest", "torn.jsonl"], 0), (["show", "nobody"], 2), (["show"], 2)]
)
def test_so_does_one_that_takes_the_warnings_too(agentrr, words, code):
    Path("torn.jsonl").write_bytes(Path(RUNS[0]).read_bytes() + b'{"resourceSp')
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *words], stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == code


@pytest.mark.parametrize("stack", STACKS)
def test_each_captured_stack_end_to_end(agentrr, stack):
    files = [trace(stack, name) for name in ("baseline", "rerun", "tool-result")]
    report = agentrr.json("ingest", *files)
    assert (report["runs"], report["rejected"]) == (3, 0)
    assert agentrr.sql("SELECT llm_calls, tool_calls FROM runs WHERE name = 'baseline'") == [(4, 4)]
    assert agentrr.json("diff", "baseline", "rerun")["differs"] is False
    words = agentrr("bisect-divergence", "baseline", "tool-result", code=1).words
    assert (
        "tool:track_parcel tool_result same arguments, another result hours_late 96 → 12" in words
    )
    assert "[8/8] llm#4" in agentrr("replay", "tool-result").out
    assert agentrr.json("verify")["ok"] is True
