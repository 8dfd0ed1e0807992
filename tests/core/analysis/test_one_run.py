"""`bisect-divergence RUN` where no other run has the same input."""

import json
import random
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from agentrr.analysis.baseline import sample
from support.clinic import OLDEST_PET, Incident, write_claims
from support.driver import write_lines
from support.traces import llm, log, outcome, tool

COUNT, START = 72, 48


def ingest_claims(agentrr, *incidents, count=COUNT):
    path, claims = write_claims(count, *incidents)
    agentrr("ingest", path)
    return claims


def wrongly_refused(claims):
    return [claim for claim in claims if claim.age <= OLDEST_PET and not claim.is_paid]


def explain(agentrr, claim):
    return agentrr.json("bisect-divergence", claim.name, code=1)


def cause_of(found):
    return tuple(found["decisive"][key] for key in ("step", "cause", "path"))


def assert_reaches(agentrr, found, claim, reached):
    """The time is that of the first claim reached, and the command lists the others."""
    assert found["since"][:16] == f"{reached[0].started:%Y-%m-%dT%H:%M}"
    others = [other.name for other in reached if other is not claim]
    assert (found["other_runs"]["count"], found["other_runs"]["complete"]) == (len(others), True)
    listed = agentrr.json(*shlex.split(found["other_runs"]["command"])[1:])["runs"]
    assert [run["name"] for run in listed] == others


@pytest.mark.parametrize(
    ("change", "finding", "cause", "old", "new"),
    [
        (
            {"terms_limit": 6},
            "changed_answer",
            ("tool:read_terms", "tool_result", "output"),
            "12",
            "to 6",
        ),
        (
            {"prompt_limit": 6},
            "changed_prompt",
            ("llm#1", "prompt", "input[0]"),
            "first.",
            "over 6",
        ),
        (
            {"model_refuses": "cat"},
            "changed_setting",
            ("llm#1", "model_version", "model"),
            "-1",
            "-2",
        ),
    ],
)
def test_a_change_is_blamed_only_for_the_decisions_that_it_changed(
    agentrr, change, finding, cause, old, new
):
    harmless = Incident(20, greeting=True)
    claims = ingest_claims(agentrr, harmless, Incident(START, **change))
    claim = wrongly_refused(claims)[-1]
    found = explain(agentrr, claim)
    assert (found["finding"], cause_of(found)) == (finding, cause)
    assert old in found["decisive"]["a"] and new in found["decisive"]["b"]
    assert found["evidence"]["strength"] == "strong"
    assert found["a"]["id"] in found["compared_with"]
    assert_reaches(agentrr, found, claim, claims[START:])

    too_old = next(claim for claim in claims[START:] if claim.age > OLDEST_PET + 1)
    found = explain(agentrr, too_old)
    assert cause_of(found) == ("tool:read_claim", "tool_result", "output.pet_age")
    assert (found["finding"], found["decisive"]["b"]) == ("case_data", too_old.age)
    assert found["decisive"]["a"] <= OLDEST_PET
    assert (found["since"], found["other_runs"]) == (None, None)


@pytest.mark.parametrize("start", [pytest.param(20, marks=pytest.mark.heavy), 66])
def test_an_amount_in_another_unit_is_traced_to_the_field_that_brought_it(agentrr, start):
    claims = ingest_claims(agentrr, Incident(start, factor=100))
    claim = [claim for claim in claims if claim.is_paid][-1]
    found = explain(agentrr, claim)
    assert cause_of(found) == ("tool:read_claim", "tool_result", "output.bill")
    assert (found["finding"], found["baseline"]["decision"]) == ("far_value", "tool:pay_claim.sum")
    assert found["decisive"]["a"] <= 400 < 4000 <= found["decisive"]["b"]
    assert_reaches(agentrr, found, claim, claims[start:])
    refused = next(claim for claim in claims[start:] if not claim.is_paid)
    assert explain(agentrr, refused)["decisive"]["path"] == "output.pet_age"


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("change", "finding", "path"),
    [
        ({"age_factor": 12}, "far_value", "output.pet_age"),
        ({"age_as_text": True}, "other_type", "output.pet_age"),
        ({"is_down": True}, "failure", "error"),
    ],
)
def test_an_odd_value_that_turned_the_decision(agentrr, change, finding, path):
    claims = ingest_claims(agentrr, Incident(START, **change))
    found = explain(agentrr, wrongly_refused(claims)[-1])
    assert (found["finding"], found["decisive"]["path"]) == (finding, path)


@pytest.mark.heavy
def test_a_prompt_that_changes_only_the_amount(agentrr):
    claims = ingest_claims(agentrr, Incident(START, share=0.8))
    found = explain(agentrr, [claim for claim in claims if claim.is_paid][-1])
    assert found["finding"] == "changed_prompt" and "80%" in found["decisive"]["b"]


@pytest.mark.heavy
def test_a_change_that_was_undone_has_an_end(agentrr):
    claims = ingest_claims(agentrr, Incident(30, 54, terms_limit=4))
    claim = wrongly_refused(claims)[3]
    found = explain(agentrr, claim)
    assert_reaches(agentrr, found, claim, claims[30:54])
    assert found["until"][:16] == f"{claims[54].started:%Y-%m-%dT%H:%M}"


@pytest.mark.heavy
def test_two_changes_at_one_time_are_not_told_apart(agentrr):
    claims = ingest_claims(agentrr, Incident(START, greeting=True, model_refuses="cat"))
    found = explain(agentrr, wrongly_refused(claims)[-1])
    assert {o["cause"] for o in (found["decisive"], *found["suspects"])} == {
        "prompt",
        "model_version",
    }
    assert found["evidence"]["strength"] == "moderate"


def test_a_whim_is_not_blamed_on_a_harmless_change(agentrr):
    claims = ingest_claims(agentrr, Incident(START, greeting=True), Incident(60, 63, whim=True))
    claim = wrongly_refused(claims)[0]
    found = explain(agentrr, claim)
    assert (found["finding"], found["decisive"]["cause"]) == ("unexplained", "reply")
    assert found["evidence"]["strength"] == "none"
    assert "do not show why" in agentrr("bisect-divergence", claim.name, code=1).words


@pytest.mark.heavy
def test_the_first_run_after_a_change_is_called_a_guess(agentrr):
    claims = ingest_claims(agentrr, Incident(START, terms_limit=0.5), count=START + 1)
    assert wrongly_refused(claims) == claims[-1:]
    words = agentrr("bisect-divergence", claims[-1].name, code=1).words
    assert "because tool:read_terms gave another answer" in words
    assert "Evidence strong" not in words and "no other such run has it" in words


def test_what_a_person_reads(agentrr):
    claims = ingest_claims(agentrr, Incident(START, terms_limit=6))
    hit = wrongly_refused(claims)
    words = agentrr("bisect-divergence", hit[0].name, code=1).words
    assert words.startswith(
        f"{hit[0].name} did not call pay_claim, because tool:read_terms gave another answer"
    )
    since = claims[START].started + timedelta(seconds=3)
    assert f"Since {since:%Y-%m-%d %H:%M:%S} UTC" in words
    assert f"23 other runs; {len(hit) - 1} of them like this one" in words
    rows = agentrr("bisect-divergence", hit[0].name, "--list").out.splitlines()
    assert [row.split()[1] for row in rows if " yes " in row] == [claim.name for claim in hit[1:]]
    too_old = next(claim for claim in claims[START:] if claim.age > OLDEST_PET + 1)
    assert (
        "Not the cause tool:read_terms" in agentrr("bisect-divergence", too_old.name, code=1).words
    )


@pytest.mark.heavy
@pytest.mark.parametrize(
    "change", [{"terms_limit": 4}, {"prompt_limit": 4}, {"model_refuses": "cat"}]
)
def test_a_sample_finds_the_cause_and_the_store_gives_its_reach(agentrr, monkeypatch, change):
    monkeypatch.setattr(sample, "_MOST_RUNS", 60)
    monkeypatch.setattr(sample, "_NEAREST", 15)
    claims = ingest_claims(agentrr, Incident(50, **change), count=100)
    claim = wrongly_refused(claims)[-1]
    found = explain(agentrr, claim)
    assert found["baseline"]["runs"] == 60
    assert_reaches(agentrr, found, claim, claims[50:])


def test_a_run_with_the_same_input_is_preferred_and_still_gets_the_reach(agentrr):
    claims = ingest_claims(agentrr, Incident(START, terms_limit=6))
    claim = wrongly_refused(claims)[0]
    steps = map(
        json.loads, Path(write_claims(COUNT, path="calm.jsonl")[0]).read_text().splitlines()
    )
    again = [
        s | {"run_id": "again", "time": "2026-03-01T00:00:00Z"}
        for s in steps
        if s["run_id"] == claim.name
    ]
    agentrr("ingest", write_lines("again.jsonl", again))
    found = explain(agentrr, claim)
    assert (found["a"]["name"], found["baseline"]) == ("again", None)
    assert found["decisive"]["step"] == "tool:read_terms"
    assert_reaches(agentrr, found, claim, claims[START:])


def ingest_loans(agentrr, limit_from):
    """A library renews a loan that is recent enough, if the reader can pay its fee."""
    chance, steps, loans = random.Random(3), [], []
    for number in range(90):
        now = datetime(2026, 5, 1, 9, tzinfo=UTC) + timedelta(hours=7 * number)
        days, fee, credit = chance.randint(1, 40), chance.randint(1, 60), chance.randint(20, 99)
        limit = 12 if number >= limit_from else 28
        loan = {"lent_on": f"{now - timedelta(days):%Y-%m-%d}", "fee": f"{fee}.00"}
        run = (
            llm(f"Renew LN-{700 + number}", "Looking."),
            tool("get_loan", {"loan": f"LN-{700 + number}"}, loan),
            tool("get_reader", {"loan": f"LN-{700 + number}"}, {"credit": credit}),
            tool("get_rules", {}, {"renewable_for": limit}),
            outcome({"decision": "renew" if days <= limit and fee <= credit else "refuse"}),
        )
        steps += [step | {"run_id": f"l{number}", "time": now.isoformat()} for step in run]
        loans.append((f"l{number}", days, fee > credit))
    agentrr("ingest", write_lines("loans.jsonl", steps))
    return loans


def test_a_decision_may_turn_on_the_age_of_a_date_or_on_two_figures(agentrr):
    loans = ingest_loans(agentrr, limit_from=60)
    name, days, _ = next(loan for loan in loans if loan[1] > 32 and not loan[2])
    words = agentrr("bisect-divergence", name, code=1).words
    assert f"tool:get_loan.output.lent_on is {days} days before the run." in words
    name = next(name for name, days, is_short in loans if days < 12 and is_short)
    words = agentrr("bisect-divergence", name, code=1).words
    assert "tool:get_loan.output.fee is above tool:get_reader.output.credit." in words
    name = next(name for name, days, is_short in loans[60:] if 15 < days < 25 and not is_short)
    found = agentrr.json("bisect-divergence", name, code=1)
    assert cause_of(found) == ("tool:get_rules", "tool_result", "output.renewable_for")
    assert (found["decisive"]["a"], found["decisive"]["b"]) == (28, 12)


def test_a_session_is_compared_with_other_sessions_and_never_with_its_own_turns(agentrr):
    def session(number, stock):
        named = {"session_id": f"s{number}", "time": f"2026-03-01T0{number}:00:00Z"}
        later = named | {"time": f"2026-03-01T0{number}:05:00Z"}
        ask = llm(f"I need a part, says buyer B-10{number}", "Which one?") | named
        look = llm(f"Part P-20{number}", "Looking.") | later, tool("get_stock", {}, {"left": stock})
        answer = outcome({"decision": "ship" if stock else "wait"})
        return log(f"ask{number}", ask, outcome({"decision": "ask"})), log(
            f"end{number}", *look, answer
        )

    agentrr("ingest", *session(0, 0))
    assert "no stored run" in agentrr("bisect-divergence", "session:s0", code=2).err
    agentrr("ingest", *(path for n in range(1, 9) for path in session(n, n % 3)))
    found = agentrr.json("bisect-divergence", "session:s0", code=1)
    assert found["decisive"]["path"] == "output.left"
    assert set(found["compared_with"]) == {f"session:s{n}" for n in range(1, 9) if n % 3}


def test_nothing_comparable_is_an_error_that_says_what_is_missing(agentrr):
    path, claims = write_claims(1)
    other_agent = llm("Tea?", "Yes"), tool("brew", {}, "ok"), outcome({"decision": "brew"})
    agentrr("ingest", path, log("kettle", *other_agent))
    assert "same agent" in agentrr("bisect-divergence", claims[0].name, code=2).err
    agentrr("ingest", log("kettle2", llm("Coffee?", "Yes"), *other_agent[1:]))
    assert "decided otherwise" in agentrr("bisect-divergence", "kettle", code=2).err
    agentrr(
        "ingest",
        *(log(f"chat{n}", llm(f"Hi {n}", "Well now, that is hard to say." * n)) for n in (1, 2)),
    )
    assert "--decision PATH" in agentrr("bisect-divergence", "chat1", code=2).err
    assert "needs one run" in agentrr("bisect-divergence", "chat1", "chat2", "--list", code=2).err
