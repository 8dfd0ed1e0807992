"""A file of a product that has no reader is read right, read with a gap, or refused."""

import json
from pathlib import Path

import pytest

from agentrr.errors import AgentrrError
from support.look_alikes import ANSWER, ARGS, ASK, LOOK_ALIKES, RESULT, TOOL
from support.reading import read

pytestmark = pytest.mark.usefixtures("agentrr")  # for its working folder

READ = {"amp", "cline-api", "goose", "llama-factory", "opik", "pi", "portkey", "vercel-ui"}
WITH_A_GAP = {"llm-cli": "tool_results[*].output", "vercel-ui-4": "toolInvocations[*].result"}
UNNAMED = {"own-span-rows"}


def run_of(text):
    (run,) = read(text.encode(), Path("file")).runs
    return run


@pytest.mark.parametrize("name", sorted(READ))
def test_it_is_read_right(name):
    run = run_of(LOOK_ALIKES[name])
    assert (run.input, run.outcome, run.gaps) == (ASK, ANSWER, ())
    assert [step.step for step in run.steps] == ["llm#1", f"tool:{TOOL}", "llm#2"]
    assert json.loads(run.steps[1].input) == ARGS and RESULT in run.steps[1].output


@pytest.mark.parametrize(("name", "field"), WITH_A_GAP.items())
def test_its_gap_names_the_field(name, field):
    assert list(run_of(LOOK_ALIKES[name]).unread) == [field]


@pytest.mark.parametrize("name", sorted(LOOK_ALIKES.keys() - READ - WITH_A_GAP.keys() - UNNAMED))
def test_it_is_refused_by_name(name):
    with pytest.raises(AgentrrError, match=f"(?i)this is .*{name[:4]}.*, which agentrr does not"):
        run_of(LOOK_ALIKES[name])


def test_span_rows_with_their_content_beside_the_attributes_are_refused(agentrr):
    Path("rows").write_text(LOOK_ALIKES["own-span-rows"])
    assert "input.messages[*].content" in agentrr("ingest", "rows", code=2).err


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ('"toolCall"', '"toolDispatch"', "blocks of the type toolDispatch"),
        ('"toolResult"', '"toolOutcome"', "messages of the role toolOutcome"),
    ],
)
def test_a_tool_call_in_an_unknown_form_is_a_gap(old, new, field):
    assert field in run_of(LOOK_ALIKES["pi"].replace(old, new)).unread


def test_a_product_that_is_refused_by_name_can_be_forced(agentrr):
    Path("events").write_text(LOOK_ALIKES["copilot-cli"])
    report = agentrr.json("ingest", "events", "--format", "json-log")
    assert report["sources"][0]["unread"] == ["data.content"]
