"""Agents as teams write them: how their traces are read, and where their values came from."""

import json

from support.corpus import CORPUS

SERVICES = CORPUS / "services"


def first_source(agentrr, *words):
    source = agentrr.json("blame", *words)["sources"][0]
    return source["kind"], source["step"], source["path"]


def tools(run):
    return [step["name"] for step in run["steps"] if step["kind"] == "tool"]


def test_a_graphs_structured_answer(agentrr):
    agentrr("ingest", SERVICES / "langgraph-service" / "bad.pb")
    run = agentrr.json("show", "bad")
    assert (list(json.loads(run["outcome"])), run["gaps"]) == (["decision", "amount", "reply"], [])
    found = first_source(agentrr, "bad", "--value", "14 days")
    assert found == ("document", "tool:search_policy", "output")


def test_a_session_with_a_handoff(agentrr):
    agentrr("ingest", SERVICES / "agents-sdk-handoff" / "session.pb")
    turn = agentrr.json("ls")["runs"][-1]["id"]
    for run in (turn, "session:T-117"):
        steps = tools(agentrr.json("show", run))
        assert steps == ["transfer_to_refunds", "get_order", "issue_refund"]
        found = first_source(agentrr, run, "tool:issue_refund.input.amount")
        assert found == ("tool_result", "tool:get_order", "output.total")


def test_litellms_tool_calls(agentrr):
    assert agentrr.json("ingest", SERVICES / "litellm" / "ll.pb")["tool_calls"] == 4
