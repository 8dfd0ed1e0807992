import sys

from support.audit_agent import TOOLS, model, record
from support.driver import FIXTURES

RACE = FIXTURES / "race"
BUYER = ["--tools", RACE / "agent.py", "--", sys.executable, RACE / "agent.py"]


def test_a_race_passes_plain_replay_is_caught_by_delays_and_passes_once_fixed(agentrr, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.25")  # wide enough for a busy machine
    agentrr("ingest", RACE / "order.jsonl")
    assert agentrr.json("replay", "order", *BUYER)["identical"]
    perturb = "--perturb", "delay=700ms", "--trials", 2
    found = agentrr.json("replay", "order", *perturb, *BUYER, code=1)
    smallest = found["smallest"]
    assert found["pass_rate"]["count"] == 1 and found["live"] == 0
    assert (smallest["perturbation"], smallest["seed"]) == ("delay=350ms", 1)
    assert smallest["detail"] == "decision: refuse → buy"
    again = "--perturb", smallest["perturbation"], "--seed", smallest["seed"], "--trials", 1
    assert (
        "held in 0 of 1" in agentrr("replay", "order", *again, "--min-pass-rate", 0, *BUYER).words
    )
    assert "held in 2 of 2" in agentrr("replay", "order", *perturb, *BUYER, "--fixed").words


def test_order_is_perturbed_offline_and_a_failing_tool_needs_a_model(agentrr):
    with model(lambda balances, _: None in balances, 3) as (url, requests):
        command = [*TOOLS, *record(agentrr, url, "run")]
        requests.clear()
        found = agentrr.json(
            "replay", "run", "--perturb", "shuffle-results,reorder-tools", "--trials", 3, *command
        )
        assert found["pass_rate"]["count"] == 3 and requests == []
        assert any("listed" in done for trial in found["trials"] for done in trial["done"])
        failing = "--perturb", "reorder-tools,fail=balance", "--trials", 1
        assert "not known" in agentrr("replay", "run", *failing, *command, code=2).words
        found = agentrr.json("replay", "run", *failing, "--upstream", url, *command, code=1)
        assert found["smallest"]["detail"] == "decision: accept → reject"
        assert found["smallest"]["perturbation"] == "fail=balance"


def test_a_perturbation_that_does_nothing_is_not_a_pass(agentrr):
    with model(lambda *_: False, 1) as (url, _):
        command = [*TOOLS, *record(agentrr, url, "run")]
    refusals = {"reorder-tools": "nothing was tested", "fail=x": "never calls", "x": "delay=50ms"}
    for text, message in refusals.items():
        done = agentrr("replay", "run", "--perturb", text, "--trials", 1, *command, code=2)
        assert message in done.err
