"""Experiments where the good run is another customer's, or is found in the store."""

import pytest

from support.agents import tools_that_ran, user
from support.returns_desk import command, ingest, model, reply, ticket


def experiment(agentrr, *words, answer=reply, trials=3, code=1):
    with model(answer) as live:
        found = agentrr.json(
            "bisect-divergence", *words, f"--trials={trials}", *live, *command(), code=code
        )
    assert tools_that_ran() == []
    return found


def test_the_cause_is_a_field_of_the_order_and_never_its_number(agentrr):
    ingest(agentrr, ticket(3, 5, 60.5, in_prose=True), ticket(6, 5, 6337, in_prose=True))
    found = experiment(agentrr, "t3", "t6")
    assert (found["verdict"], found["cause"][0]["path"]) == ("confirmed", "output.total")
    assert [e["swapped"] for e in found["experiments"]] == [[], ["tool:get_order.output.total"]]
    assert "the case's own data" in found["reason"]
    assert found["held_fixed"] == ["ORD-1006"]


def test_runs_that_differ_only_in_their_order_number_have_nothing_to_confirm(agentrr):
    ingest(agentrr, ticket(3, 5, 60.5), ticket(6, 5, 60.5))
    chosen = "--decision", "tool:issue_refund.input"
    refused = agentrr("bisect-divergence", "t3", "t6", *chosen, *command(), code=2)
    assert "differ only in whose case they are" in refused.err


def test_one_run_with_no_suspect_in_the_store_is_not_tested(agentrr):
    alike = [ticket(n, 19, 60.5) for n in range(12)]
    for steps in alike[::2]:
        steps[-1]["output"] = '{"decision": "escalate", "amount": 60.5}'
    ingest(agentrr, *alike)
    assert "no cause to test" in agentrr("bisect-divergence", "t4", *command(), code=2).err


def rambles_after_a_refund(messages):
    return reply(messages, in_prose=len(messages) > 4)


def test_a_decision_that_cannot_be_read_neither_confirms_nor_refutes(agentrr):
    ingest(agentrr, ticket(3, 19, 60.5), ticket(6, 19, 60.5, window=14))
    stub = "--stub", 'issue_refund={"status": "paid"}'
    found = experiment(agentrr, "t3", "t6", *stub, answer=rambles_after_a_refund, trials=1, code=2)
    assert "the decision could not be read in 1 of 1 trials" in found["reason"]


def test_nor_is_it_a_forks_changed_decision(agentrr):
    ingest(agentrr, ticket(6, 19, 60.5, window=14))
    fork = agentrr.json("replay", "t6", "--set", "llm#2.output=I see. Let me think.", *command())
    assert fork["decision_changed"] is None


def test_a_fork_whose_decision_is_a_write_shows_the_argument_that_changed(agentrr):
    ingest(agentrr, ticket(6, 5, 6337, in_prose=True))
    changes = "--set", "tool:get_order.output.total=63.37", "--stub", "issue_refund={}"
    with model(rambles_after_a_refund) as live:
        words = agentrr("replay", "t6", *changes, *live, *command()).words
    assert "decided differently. tool:issue_refund.amount: 6337 → 63.37" in words


EARLIER = user("Something broke."), {"role": "assistant", "content": "Which order is it?"}


def test_a_later_turn_replays_by_itself_when_the_agent_is_given_its_history(agentrr):
    ingest(agentrr, ticket(3, 40, 60.5, history=EARLIER, session_id="S-1"))
    assert agentrr.json("replay", "t3", *command("{history}"))["identical"]


@pytest.mark.parametrize("is_live", [False, True])
def test_without_its_history_the_message_says_to_replay_the_session(agentrr, is_live):
    ingest(agentrr, ticket(3, 40, 60.5, history=EARLIER, session_id="S-1"))
    with model() as live:
        flags = ["--from", "llm#1", *live] if is_live else []
        found = agentrr.json("replay", "t3", *flags, *command(), code=1)
    assert "replay session:S-1" in found["misses"][0]["message"] and found["live"] == 0
