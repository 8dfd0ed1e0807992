"""A report's conclusion: experiments, forks, the runs reached, and the author's note."""

from pathlib import Path

import pytest

from support.agents import tools_that_ran
from support.returns_desk import command, ingest, model, reindexed, ticket

RIGHT_POLICY = "--set", "tool:search_policy.output.window=30"


def report(agentrr, *words):
    return agentrr("report", *words).words.replace("`", "")


@pytest.mark.heavy  # a model server, and eight starts of the agent
def test_one_run_is_proved_against_the_store_and_its_report_says_so(agentrr):
    ingest(agentrr, *reindexed())
    assert "Conclusion" not in report(agentrr, "t33")
    with model() as live:
        proof = agentrr.json("bisect-divergence", "t33", "--trials=3", *live, *command(), code=1)
        agentrr("replay", "t33", *RIGHT_POLICY, *live, *command(), code=1)
        stub = "--stub", "issue_refund={}", "--name", "paid"
        agentrr("replay", "t33", *RIGHT_POLICY, *stub, *live, *command())
    assert [e["swapped"] for e in proof["experiments"]] == [[], ["tool:search_policy"]]
    assert (proof["held_fixed"], tools_that_ran()) == (["ORD-1033"], [])
    text = report(agentrr, "t33")
    for statement in (
        "Confirmed: tool:search_policy caused the decision",
        "nothing (the control): 0 of 3 decided as",
        "3 trials would have called issue_refund, order_id ORD-1033, amount 83.5",
        "It would have called issue_refund",
        "decision: decline → refund, amount: 0.0 → 83.5",
        "(a stub answered, so it did not happen)",
        "19 other runs; 11 of them like this one",
        "t31, t34, t36",
    ):
        assert statement in text
    assert "Confirmed" in report(agentrr, "t33", "paid")
    assert "Conclusion" not in report(agentrr, "t34")

    [kept] = Path(".agentrr/.experiments").glob("*/*.json")
    kept.write_text("{")
    assert "left out the experiment" in agentrr("report", "t33").err
    agentrr("rm", kept.parent.name, "--yes")
    assert not kept.exists()


def test_the_cause_and_its_reach_need_no_experiment(agentrr):
    ingest(agentrr, *reindexed())
    text = report(agentrr, "t33", "--cause")
    assert "tool:search_policy" in text and "19 other runs" in text and "Confirmed" not in text


def test_a_note_is_marked_as_its_authors_and_stays_text(agentrr):
    ingest(agentrr, ticket(1, 40, 10))
    agentrr("report", "t1", "--note", "<b>Ours.</b>\nSorry.", "--author", "Kim", "-o", "r.html")
    page = Path("r.html").read_text()
    assert "&lt;b&gt;Ours." in page and "words of Kim. agentrr has not checked them" in page
    assert "name a run" in agentrr("report", "--note", "Ours.", code=2).err
    assert "--note" in agentrr("report", "t1", "--author", "Kim", code=2).err
