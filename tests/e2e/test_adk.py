"""An agent on Google ADK and Gemini, unedited, replayed from its own export and from `record`."""

from pathlib import Path

import pytest

from support.agents import model_process, tools_that_ran
from support.driver import FIXTURES
from support.environments import python_with

pytestmark = pytest.mark.heavy

ADK = FIXTURES / "adk"
COUNTS = ("llm_calls", "tool_calls", "missed", "unused", "identical")


@pytest.fixture
def agent(monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    python = python_with(ADK / "requirements.txt")
    start = ["--tools", "__main__", "--", python, ADK / "agent.py"]
    return lambda *flags: [*start, *flags, "Please renew loan L-4410."]


@pytest.mark.parametrize("on_vertex", [False, True])
def test_the_export_replays_offline(agentrr, agent, monkeypatch, on_vertex):
    if on_vertex:
        monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "library")
        monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
    export = ADK / ("run-vertex.jsonl" if on_vertex else "run.jsonl")
    done = agentrr.process("replay", export, "--offline", "--json", *agent())
    assert [done.json[key] for key in COUNTS] == [3, 2, 0, 0, True]
    assert "three more weeks" in done.err and not tools_that_ran()


def test_a_changed_instruction_stops_at_the_first_call(agentrr, agent, monkeypatch):
    monkeypatch.setenv("PROMPT", "Renew every loan.")
    done = agentrr("replay", ADK / "run.jsonl", "--offline", *agent(), code=1)
    assert "diverged at llm#1" in done.words and not tools_that_ran()


def test_a_streamed_recording_replays(agentrr, agent, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "none")
    with model_process(ADK / "model.py") as url:
        agentrr.process("record", "--name", "real", "--upstream", url, *agent("--stream"))
    assert tools_that_ran() == ["get_loan", "renew_loan"]
    Path("ran.txt").unlink()
    result = agentrr.process("replay", "real", "--offline", "--json", *agent("--stream")).json
    assert [result[key] for key in COUNTS] == [3, 2, 0, 0, True]
    assert not result["unchecked"] and not tools_that_ran()
