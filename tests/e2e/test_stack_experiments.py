"""Real frameworks, forked and bisected against the scripted model that they were captured on."""

from pathlib import Path

import pytest

from support.agents import model_process
from support.stacks import MODEL, agent_of, trace

pytestmark = pytest.mark.heavy

FIX = "--set", "tool:track_parcel.output.hours_late=96"


@pytest.fixture
def experiment(agentrr, stack):
    variants = ("baseline", "tool-result", "late-cause", "prompt")
    agentrr("ingest", *(trace(stack, variant) for variant in variants))
    with model_process(MODEL) as url:
        yield ["--upstream", url], agent_of(stack)
    assert not Path("ran.txt").exists()


def test_with_the_delay_at_96_hours_it_approves(agentrr, experiment):
    live, command = experiment
    for source, calls in ((live, 2), (["--with", "baseline"], 0)):
        fork = agentrr.json("replay", "tool-result", *FIX, *source, *command)
        assert (fork["decision_changed"], fork["live"], fork["missed"]) == (True, calls, 0)
        assert "approve" in fork["outcome"] and fork["fork_point"] == "tool:track_parcel"


@pytest.mark.parametrize("stack", ["openai-openinference", "pydantic-ai"], indirect=True)
def test_the_delay_is_confirmed_and_the_rewording_cleared(agentrr, experiment):
    live, command = experiment
    found = agentrr.json(
        "bisect-divergence", "baseline", "late-cause", *live, "--trials", 3, *command, code=1
    )
    assert found["verdict"] == "confirmed"
    assert [[o["step"] for o in found[key]] for key in ("cause", "cleared")] == [
        ["tool:track_parcel"],
        ["llm#1"],
    ]


@pytest.mark.parametrize("stack", ["langgraph-openinference"], indirect=True)
def test_a_prompt_that_the_agent_no_longer_has_is_put_back_and_confirmed(agentrr, experiment):
    live, command = experiment
    found = agentrr.json(
        "bisect-divergence", "baseline", "prompt", *live, "--trials", 3, *command, code=1
    )
    assert (found["verdict"], found["cause"][0]["cause"]) == ("confirmed", "prompt")
