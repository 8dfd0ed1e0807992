"""`replay` as a user meets it."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from support.agents import AGENT, EXAMPLE, calling, chat, llm, program, tool
from support.driver import COMMAND, write_lines

REFUND = EXAMPLE / "refund.jsonl"


def test_the_example_replays_and_pays_nothing(agentrr):
    done = agentrr.process("replay", REFUND, "--tools", "shop", "--", *AGENT)
    assert done.out.startswith('{"decision": "refund", "order": "A-17"}\n')
    assert (
        "The replay of refund was identical. Served 3 model calls, 2 tool calls Missed 0 Unused 0 "
        "Live 0 that agentrr saw; the network was open Agent exit 0 Recorded" in done.words
    )
    recorded, replayed = (line.split()[1] for line in done.out.splitlines()[-2:])
    assert recorded == replayed and not Path("ledger.txt").exists()


def test_a_miss_shows_the_nearest_recording_and_the_change(agentrr):
    message = "The kettle of order A-18 arrived in pieces."
    done = agentrr("replay", REFUND, "--tools", "shop", "--", *AGENT, message, code=1)
    assert "diverged at llm#1" in done.words and "messages[1]" in done.words
    assert "A-17" in done.words and "A-18" in done.words
    assert max(map(len, done.out.splitlines())) <= 80


def test_an_identical_replay_fails_if_the_agent_does(agentrr):
    write_lines("run.jsonl", [llm("go", "A")])
    result = agentrr.json("replay", "run.jsonl", *program("ask(user()); exit(3)"), code=1)
    assert (result["identical"], result["exit_code"]) == (True, 3)


def test_keys_are_replaced_and_exporters_redirected(agentrr, monkeypatch):
    for name in ("OPENAI_API_KEY", "GROQ_API_KEY", "OTEL_EXPORTER_OTLP_HEADERS", "LANGFUSE_HOST"):
        monkeypatch.setenv(name, "production")
    write_lines("run.jsonl", [llm("go", "A")])
    agent = program("ask(user()); json.dump(dict(os.environ), open('seen.json', 'w'))")
    agentrr("replay", "run.jsonl", *agent)
    seen = json.loads(Path("seen.json").read_text())
    assert "production" not in seen.values()
    assert seen["OTEL_EXPORTER_OTLP_ENDPOINT"] == seen["ANTHROPIC_BASE_URL"] + "/discard"


def test_check_says_what_each_step_needs(agentrr):
    steps = [
        llm("go", calling(("f", {}), ("g", {}), ("h", {}))),
        tool("f", {}, 1),
        tool("g", {}, 2),
    ]
    write_lines("run.jsonl", [*steps, tool("docs", "q", [], kind="retrieval"), llm("more")])
    program("def f(): ran('f')")
    result = agentrr.json("replay", "run.jsonl", "--check", "--tools", "agent", code=1)
    assert [(row["step"], row["status"], *row["notes"]) for row in result["steps"]] == [
        ("llm#1", "rebuilt", "tool definitions not recorded"),
        ("tool:h (asked by llm#1)", "missing", "output not recorded"),
        ("tool:f", "stand_in"),
        ("tool:g", "missing", "no such function found in agent"),
        ("retrieval:docs", "own"),
        ("llm#2", "missing", "output not recorded"),
    ]
    assert "All of refund can be replayed." in agentrr("replay", REFUND, "--check").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--tools", "shop"], "need an agent"),
        (["--serve", "--", "true"], "--serve runs the server alone"),
        (["--tool", "shop", "--", "true"], "NAME=MODULE:FUNCTION"),
        (["--tools", "none.py", "--", "true"], "none.py: no such file"),
        (["--live-tools", "pay", "--", "true"], "its tools are look_up_order, issue_refund"),
        (["--", "./absent"], "cannot run ./absent: No such file"),
    ],
)
def test_wrong_use_is_refused(agentrr, words, message):
    assert message in agentrr("replay", REFUND, *words, code=2).err


def test_a_run_without_content_is_refused_with_the_remedy(agentrr):
    write_lines("run.jsonl", [llm(None)])
    refused = agentrr("replay", "run.jsonl", "--", "true", code=2)
    assert "no recorded answer" in refused.err and "CAPTURE_MESSAGE_CONTENT" in refused.err


def test_serve_prints_variables_for_a_shell(agentrr):
    write_lines("run.jsonl", [llm("go", "A")])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "replay", "run.jsonl", "--serve"], **pipes) as server:
        url = server.stderr.readline().split(" at ")[1].partition(";")[0]
        answer = chat(url, "go")
        server.send_signal(signal.SIGINT)
        exports, ending = server.communicate()
    assert (answer, server.returncode) == ("A", 0) and "was identical" in ending
    shown = subprocess.check_output(
        ["sh", "-c", exports + 'echo "$OPENAI_BASE_URL $PATH"'], text=True
    )
    assert shown.startswith(f"{url}/v1 ") and shown.endswith(f":{os.environ['PATH']}\n")


FAMILY = """
    import subprocess, sys, time
    sleeper = [sys.executable, "-c", "import time; time.sleep(60)"]
    children = [subprocess.Popen(sleeper, start_new_session=apart) for apart in (False, True)]
    ask(user())
    json.dump([os.getpid(), *(child.pid for child in children)], open("draft", "w"))
    os.rename("draft", "pids.json")
    time.sleep(60)
"""


def survivors():
    pids = json.loads(Path("pids.json").read_text())
    return [p for p in pids if psutil.pid_exists(p) and psutil.Process(p).status() != "zombie"]


def test_ctrl_c_leaves_no_process_behind(agentrr):
    write_lines("run.jsonl", [llm("go", "A")])
    words = [*COMMAND, "replay", "run.jsonl", "--json", *program(FAMILY)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as replay:
        while not Path("pids.json").exists() and replay.poll() is None:
            time.sleep(0.02)
        replay.send_signal(signal.SIGINT)
        result = json.loads(replay.communicate()[0])
    assert (replay.returncode, result["stopped"], survivors()) == (130, "interrupted", [])


def test_a_timeout_ends_even_an_agent_that_ignores_signals(agentrr):
    write_lines("run.jsonl", [llm("go", "A")])
    stubborn = "trap '' TERM; sleep 60 & echo [$$,$!] > pids.json; wait"
    result = agentrr.json(
        "replay", "run.jsonl", "--timeout", 0.5, "--", "sh", "-c", stubborn, code=1
    )
    assert (result["stopped"], result["exit_code"], survivors()) == ("timeout", 137, [])


def test_without_a_command_the_run_is_played_back(agentrr):
    shown = agentrr("replay", REFUND).words
    assert "[4/5] tool:issue_refund" in shown and "Outcome" in shown
