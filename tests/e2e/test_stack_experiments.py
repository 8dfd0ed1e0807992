"""Real frameworks, forked and bisected against the scripted model that they were captured on."""

from pathlib import Path

import pytest

from e2e.test_stacks import PROGRAMS, agent_of
from support.agents import model_process
from support.driver import CAPTURED, needs_shared

pytestmark = [pytest.mark.heavy, needs_shared]

FIX = "--set", "tool:credit_score.output.score=720"


@pytest.fixture
def scene(agentrr, stack):
    variants = ("baseline", "tool-result", "late-cause", "prompt")
    agentrr("ingest", *(CAPTURED / stack / f"{variant}.otlp.jsonl" for variant in variants))
    with model_process(PROGRAMS / "model_server.py") as url:
        yield ["--upstream", url], agent_of(stack)
    assert not Path("ran.txt").exists()


def test_with_the_score_at_720_it_approves(agentrr, scene):
    live, command = scene
    for source, calls in ((live, 2), (["--with", "baseline"], 0)):
        fork = agentrr.json("replay", "tool-result", *FIX, *source, *command)
        assert (fork["decision_changed"], fork["live"], fork["missed"]) == (True, calls, 0)
        assert "approve" in fork["outcome"] and fork["fork_point"] == "tool:credit_score"


@pytest.mark.parametrize("stack", ["openai-openinference", "pydantic-ai"], indirect=True)
def test_the_score_is_confirmed_and_the_rewording_cleared(agentrr, scene):
    live, command = scene
    found = agentrr.json(
        "bisect-divergence", "baseline", "late-cause", *live, "--trials", 3, *command, code=1
    )
    assert found["verdict"] == "confirmed"
    assert [[o["step"] for o in found[key]] for key in ("cause", "cleared")] == [
        ["tool:credit_score"],
        ["llm#1"],
    ]


@pytest.mark.parametrize("stack", ["langgraph-openinference"], indirect=True)
def test_a_prompt_that_the_agent_no_longer_has_is_put_back_and_confirmed(agentrr, scene):
    live, command = scene
    found = agentrr.json(
        "bisect-divergence", "baseline", "prompt", *live, "--trials", 3, *command, code=1
    )
    assert (found["verdict"], found["cause"][0]["cause"]) == ("confirmed", "prompt")
