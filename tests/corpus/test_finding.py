"""grep and show on real traffic and real sessions."""

import re

import pytest

from support.corpus import CORPUS


@pytest.mark.heavy
def test_an_order_number_or_an_address_finds_its_run(agentrr):
    agentrr("ingest", CORPUS / "services" / "langgraph-service" / "traffic.pb.zst")
    for text, field in (("ORD-10217", "user"), ("maria.keller@example.com", "system")):
        [run] = agentrr.json("grep", text)["runs"]
        first = run["matches"][0]
        assert (run["session_id"], first["step"], first["field"]) == ("T-217", "llm#1", field)


def test_a_long_coding_session_fits_in_400_lines(agentrr):
    agentrr("ingest", CORPUS / "public" / "claude-code" / "viewer-fe5e1c67.jsonl")
    out = agentrr("show", "viewer-fe5e1c67").out
    steps = agentrr.json("show", "viewer-fe5e1c67")["steps"]
    assert len(steps) == 337 and out.count("\n") <= 400
    for step in steps:
        if step["name"] == "Bash":
            program = re.match(r'{"command":"(\w+)', step["input"])[1]
            assert f"{step['step']}  {program}" in out
        if step["error"]:
            assert re.search(rf"✗ {step['step']} .*\n.*error: \S", out)


@pytest.mark.heavy
def test_what_was_booked_and_why_it_failed(agentrr):
    agentrr("ingest", CORPUS / "public" / "tau-bench" / "gpt-4o-airline-tasks-0-33.json")
    words = agentrr("show", "task-8-trial-1").words
    assert "✎ tool:cancel_reservation reservation_id=K1NW8N" in words
    assert "cabin=business flights=[{flight_number=HAT023 date=2024-05-26}, {HAT134" in words
    assert "{credit_card_2198526 298}]" in words
    assert "error: payment amount does not add up, total price is 4875, but paid 1625" in words
