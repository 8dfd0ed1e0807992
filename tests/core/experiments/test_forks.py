from pathlib import Path

import pytest

from agentrr.experiments.fork.plan import parse_plan
from support.agents import load, tools_that_ran
from support.audit_agent import TOOLS, is_off, model, record
from support.traces import log, tool

FIX = ["--set", "tool:balance#2.output.balance=100"]


@pytest.fixture
def two_runs(agentrr):
    """A good run, and a bad one in which both balances are off; only the second matters."""
    with model(lambda balances, request: is_off(balances, 1) or request.get("temperature"), 2) as (
        url,
        requests,
    ):
        record(agentrr, url, "good")
        command = record(agentrr, url, "bad", SHIFT=7)
        requests.clear()
        yield url, requests, [*TOOLS, *command]
    assert tools_that_ran() == []


def sources(agentrr, name):
    return [(step["step"], step["provenance"]) for step in agentrr.json("show", name)["steps"]]


def test_a_fork_goes_live_after_its_edit_and_is_marked_for_ever(agentrr, two_runs):
    url, requests, command = two_runs
    fork = agentrr.json("replay", "bad", *FIX, "--upstream", url, *command)
    assert (fork["decision_changed"], fork["live"], len(requests)) == (True, 1, 1)
    assert sources(agentrr, "bad-fork") == [
        ("llm#1", "recorded"),
        ("tool:balance", "recorded"),
        ("tool:balance#2", "edited"),
        ("llm#2", "live"),
    ]
    shown = agentrr.json("show", "bad-fork")
    parent = agentrr.json("show", "bad")["hash"]
    assert (shown["origin"], shown["parent_run"], shown["fork_point"]) == (
        "forked",
        parent,
        "tool:balance#2",
    )
    assert "not production evidence" in agentrr("diff", "bad", "bad-fork", code=1).out
    assert (
        "1 fork" in agentrr("drift", code=None).words
        and "1 fork" in agentrr("triage", code=None).words
    )
    agentrr("verify")
    agentrr("export", "bad-fork", "-o", "fork.jsonl")
    assert agentrr.json("show", "fork.jsonl")["origin"] == "forked"
    assert sources(agentrr, "fork.jsonl") == sources(agentrr, "bad-fork")


def test_offline_it_borrows_or_says_where_the_evidence_ends(agentrr, two_runs):
    _, requests, command = two_runs
    words = agentrr("replay", "bad", *FIX, "--with", "good", *command, code=1).words
    assert "differs from llm#2" in words and "The evidence ends here" in words
    both = [*FIX, "--take", "tool:balance=good", "--with", "good", "--name", "both"]
    assert "decision: reject → accept" in agentrr("replay", "bad", *both, *command).words
    assert [source for _, source in sources(agentrr, "both")] == [
        "recorded",
        "borrowed",
        "edited",
        "borrowed",
    ]
    assert requests == []


def test_a_changed_parameter_and_model_go_upstream(agentrr, two_runs):
    url, requests, command = two_runs
    edits = "--set", "llm#2.params.temperature=0.9", "--set", "llm#2.model=newer"
    fork = agentrr.json("replay", "good", *edits, "--upstream", url, *command)
    assert (fork["decision_changed"], fork["fork_point"]) == (True, "llm#2")
    assert [(request["model"], request["temperature"]) for request in requests] == [("newer", 0.9)]


def test_from_a_step_on_the_model_is_live_and_the_tools_are_not(agentrr, two_runs):
    url, requests, command = two_runs
    live = "replay", "bad", "--from", "llm#1", "--upstream", url
    fork = agentrr.json(*live, *command)
    assert (fork["decision_changed"], fork["live"], fork["recorded"]) == (False, 2, 2)
    capped = agentrr.json(*live, "--max-live-calls", 1, *command, code=1)
    assert "--max-live-calls" in capped["misses"][0]["message"] and len(requests) == 3
    assert "--upstream" in agentrr("replay", "bad", "--from", "llm#1", *command, code=2).err


def test_a_live_reply_is_withheld_if_its_tool_has_no_mock(agentrr, two_runs):
    url, _, command = two_runs
    fork = agentrr.json("replay", "bad", "--from", "llm#1", "--upstream", url, *command[2:], code=1)
    assert fork["misses"][0]["reason"] == "no_stand_in"


def test_an_edited_call_has_no_recorded_result_and_the_tool_does_not_run(agentrr, two_runs):
    command = two_runs[2]
    done = agentrr("replay", "bad", "--set", 'llm#1.output={"decision": "accept"}', *command)
    assert "decision: reject → accept" in done.words
    for edit, message in (
        ("llm#1.calls.balance.account=9", "exactly one call"),
        ("tool:balance.output.blance=1", "it has balance"),
    ):
        assert message in agentrr("replay", "bad", "--set", edit, *command, code=2).err


def test_a_forks_traces_do_not_reach_production(agentrr, two_runs, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector.invalid")
    monkeypatch.setenv("OPENAI_API_KEY", "the-real-key")
    url, _, command = two_runs
    with Path("agent.py").open("a") as agent:
        agent.write(
            "print(os.environ['OTEL_EXPORTER_OTLP_ENDPOINT'], os.environ['OPENAI_API_KEY'])\n"
        )
    live = agentrr("replay", "bad", *FIX, "--upstream", url, *command).out
    assert "collector.invalid" not in live and "the-real-key" in live
    assert "the-real-key" not in agentrr("replay", "bad", "--with", "good", *command).out


@pytest.mark.parametrize(
    ("recorded", "edited"),
    [
        ("{'score': 580, 'ok': True}", "{'score': 720, 'ok': True}"),
        ('The bureau says {"score": 580}.', 'The bureau says {"score": 720}.'),
        ("credit_score=1 score=580.", "credit_score=1 score=720."),
    ],
)
def test_a_field_can_be_set_in_a_repr_or_in_prose(agentrr, recorded, edited):
    run = load(log("r", tool("t", {}, recorded)))
    [answer] = parse_plan(run, ["tool:t.output.score=720"], [], None, load).answers.values()
    assert answer.step.output == edited


def test_a_function_that_no_run_called_can_be_blocked_and_nothing_goes_live_after(
    agentrr, two_runs
):
    url, requests, command = two_runs
    with Path("agent.py").open("a") as agent:
        agent.write(
            "def pay():\n    ran('pay')\ntry:\n    pay()\nfinally:\n    ask(user('and now?'))\n"
        )
    blocked = "--tool", "pay=agent.py:pay", "--upstream", url
    fork = agentrr.json("replay", "bad", *FIX, *blocked, *command, code=1)
    assert ["pay" in fork["misses"][0]["message"], len(requests)] == [True, 1]


def test_a_fork_of_a_fork_keeps_the_mark_of_an_edit(agentrr, two_runs):
    url, _, command = two_runs
    agentrr("replay", "bad", *FIX, "--upstream", url, *command)
    agentrr("replay", "bad-fork", "--from", "llm#2", "--upstream", url, "--name", "again", *command)
    assert ("tool:balance#2", "edited") in sources(agentrr, "again")
