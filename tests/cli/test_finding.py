"""ls, --help, shell completion, and the page for coding agents."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support.driver import FIXTURES, ROOT, needs_programs
from support.traces import llm, log, tool


@pytest.fixture
def days(agentrr):
    for day in (1, 2):
        about = {"session_id": f"chat-{day}", "time": f"2026-03-0{day}T10:00:00Z"}
        steps = llm(f"Order {day}?", "Soon", **about), tool("search", {}, 1, **about)
        log(f"day{day}", *steps, tool("$(reboot)", {}, 1, **about))
    log("undated", llm("Hi", "Hello"))
    agentrr("ingest", ".", "--store", "kept")


def test_ls_shows_input_and_session_within_a_time(agentrr, days):
    listed = agentrr("ls", "--store", "kept", "--since", "2026-03-02")
    assert "day2 2026-03-02 10:00 chat-2 1 2 Order 2? →" in listed.words
    assert "day1" not in listed.out and "1 run with no recorded time" in listed.err
    [run] = agentrr.json("ls", "--store", "kept", "--until", "2026-03-02T10:00")["runs"]
    assert (run["name"], run["input"]) == ("day1", "Order 1?")
    assert "--since night: not a time" in agentrr("ls", "--since", "night", code=2).err


def test_help_gives_every_command_a_job(agentrr):
    words = agentrr("--help").words
    assert "Find a run and read it: grep Find" in words and "Other:" not in words


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("show --store kept da", ["day1", "day2"]),
        ("--store kept diff day1 u", ["undated"]),
        ("--store kept show session : chat-2", ["chat-2"]),
        ("show --store kept day1 --step ", ["llm#1", "tool:search"]),
        ("show --store kept session : chat-1 --step tool : s", ["search"]),
        ("--store kept blame day1 l", ["llm#1"]),
        ("show nobody --step ", []),
    ],
)
def test_bash_is_offered_runs_and_steps(agentrr, days, monkeypatch, typed, offered):
    words = ["agentrr", *typed.split(" ")]
    monkeypatch.setenv("_AGENTRR_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "\n".join(words))
    monkeypatch.setenv("COMP_CWORD", str(len(words) - 1))
    assert sorted(agentrr().out.split()) == offered


@needs_programs("jq")
def test_the_page_for_agents_leads_to_the_cause(agentrr):
    Path("fixtures").symlink_to(FIXTURES)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/for-agents.md").read_text(), re.S)
    answers = []
    for command in re.split(r"^ *agentrr ", "".join(blocks), flags=re.M)[1:]:
        own, _, pipe = command.partition(" | ")
        out = agentrr(*shlex.split(own), code=int(own.startswith("bisect"))).out
        if pipe:
            out = subprocess.check_output(shlex.split(pipe), input=out, text=True)
        assert len(out) < 4000, command
        answers.append(json.loads(out))
    stored, found, story, why, step, sources, rows = answers
    assert stored["runs"] == 2 and [run["name"] for run in found["runs"]] == ["run-b"]
    assert story["story"][3]["result"].startswith("score=580") and story["next"] is None
    assert why["cause"]["step"] == step["step"] == sources[0]["step"] == "tool:credit_score"
    assert (why["cause"]["b"], why["strength"], len(rows)) == ("580", "strong", 2)
