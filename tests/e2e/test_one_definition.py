"""Every command agrees on what a decision, noise, a write and a failure are."""

import itertools
import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrr.decision.failures import FAILURE_SQL, failed
from agentrr.model import Span
from support.driver import write_lines
from support.traces import assistant, llm, log, outcome, tool, user
from support.traffic import ingest, run

T = 1_790_000_000


def diff(agentrr, a, b, *flags):
    return agentrr.json("diff", log("a", *a), log("b", *b), *flags, code=None)


def patterns(agentrr):
    return {name for name, runs in agentrr.json("triage")["patterns"].items() if runs}


@pytest.mark.parametrize("field", ["decided_at", "desk"])
def test_approvals_that_differ_in_noise_pass_the_gate(agentrr, field):
    Path("agentrr.toml").write_text('[compare]\nignore = ["desk"]')
    values = {"decided_at": lambda n: 1_800_000_000 + 100 * n, "desk": str}[field]
    answers = ({"decision": "approve", field: values(n)} for n in range(4))
    ingest(agentrr, *(run(f"r{n}", outcome=a, at=100 * n) for n, a in enumerate(answers)))
    assert agentrr.json("diff", "r0", "r3")["decision"]["b"] == {"decision": "approve"}
    gate = agentrr.json("drift", "--max-divergence", "0.05", "--min-runs", "4")["gate"]
    assert (gate["verdict"], gate["divergence"]) == ("passed", 0)


def test_a_session_joined_at_ingest_decides_before_its_goodbye(agentrr):
    lines = [
        step | {"run_id": f"{name}{n}", "session_id": name, "time": T + n}
        for name in ("approve", "decline")
        for n, step in enumerate([llm("Go", json.dumps({"decision": name})), llm("Thanks", "Bye")])
    ]
    agentrr("ingest", write_lines("sessions.jsonl", lines), "--run-by", "session")
    found = agentrr.json("diff", "approve", "decline", "--level", "decision", code=1)
    assert found["decision"]["b"] == {"decision": "decline"}
    assert {item["decision"] for item in agentrr.json("drift")["decisions"]} == {
        "approve",
        "decline",
    }


@pytest.mark.parametrize(
    ("name", "key", "a", "b"),
    [
        ("search_flights", "query", "from Paris to Rome", "from Rome to Paris"),
        ("check_in_guest", "note", "she is allergic to peanuts", "she has no known allergies"),
        ("think", "thought", "The score is high enough here.", "This score should be sufficient."),
        ("run_order", "text", "pay 100 from alice to bob", "pay 100 from bob to alice"),
    ],
)
def test_no_word_list_hides_other_arguments(agentrr, name, key, a, b):
    sides = [[tool(name, {key: text}, "ok"), outcome("done")] for text in (a, b)]
    assert diff(agentrr, *sides, "--level", "actions")["differs"]


def test_swapped_names_are_no_rewording(agentrr):
    for name, text in (("a", "from alice to bob"), ("b", "from bob to alice")):
        call = assistant(None, ("c1", "execute", {"order": f"pay 100 {text}"}))
        log(name, llm([user("Go")], call))
    found = agentrr.json("bisect-divergence", "a.jsonl", "b.jsonl", code=1)
    assert found["first"]["note"] == "same request, other arguments to execute"


@pytest.mark.parametrize("name", ["withdraw_funds", "refund_funds", "checkInGuest"])
def test_any_write_that_is_made_twice_is_found(agentrr, name):
    calls = [tool(name, {"amount": 5}, {"left": n}) for n in (10, 5)]
    ingest(agentrr, run("r", calls[0], tool("get_balance", {}, 10), calls[1]))
    assert "repeated_call" in patterns(agentrr)


def test_triage_masks_the_noise_that_diff_masks(agentrr):
    calls = [tool("get_rate", {"of": "EUR"}, {"rate": 2, "desk": n}) for n in "AB"]
    ingest(agentrr, run("r", calls[0], tool("get_balance", {}, 10), calls[1]))
    assert "repeated_call" not in patterns(agentrr)
    Path("agentrr.toml").write_text('[compare]\nignore = ["desk"]')
    assert "repeated_call" in patterns(agentrr)


def test_a_fresh_request_id_does_not_hide_a_second_refund(agentrr):
    ids = ("9f8e7d6c5b4a", "0a1b2c3d4e5f")
    ingest(agentrr, run("r", *(tool("refund", {"sum": 5, "request_id": i}, "ok") for i in ids)))
    assert "repeated_call" in patterns(agentrr)


@pytest.mark.parametrize("key", ["message", "お知らせ"])
def test_a_reworded_japanese_sentence_is_no_decision(agentrr, key):
    texts = "ご融資のお申し込みは承認されました。", "お申し込みを承認いたしました。"
    sides = [[outcome({"decision": "approve", key: text})] for text in texts]
    assert diff(agentrr, *sides)["decision_changed"] is False


@pytest.mark.parametrize("ignored", ["etag", "desk"])
def test_an_ignore_hides_no_other_field_at_exact(agentrr, ignored):
    texts = '{"amount": 1.0, "desk": "A"}', '{"amount":1, "desk": "B"}'
    sides = [[tool("get_price", {}, text)] for text in texts]
    found = diff(agentrr, *sides, "--level", "exact", "--ignore", ignored)
    assert "output.amount" in [change["path"] for change in found["steps"][0]["changes"]]


def test_an_error_in_a_result_is_a_failure_to_every_command(agentrr):
    results = {"good": {"score": 7}, "bad": {"error": "timeout", "code": 504}}
    ingest(agentrr, *(run(k, tool("get_score", {}, v), outcome=k) for k, v in results.items()))
    assert "tool_error" in patterns(agentrr)
    found = agentrr.json("bisect-divergence", "good", "bad", code=1)["decisive"]
    assert (found["cause"], found["b"]) == ("tool_error", "timeout")
    assert "get_score (failed)" in agentrr("drift").out


VALUES = st.sampled_from(
    [None, True, False, 0, 0.02, "", "false", "error", "ok", "no", [], {}, ["x"]]
)
RESULTS = st.dictionaries(st.sampled_from(["error", "ok", "success", "status", "x"]), VALUES)


@settings(max_examples=5)
@given(st.lists(RESULTS | st.lists(RESULTS, max_size=1), min_size=60, max_size=60))
def test_python_and_sql_agree_on_what_failed(agentrr, results):
    outputs = [*map(json.dumps, results), "Error: no", "Errors: none", '{"error": "cut', None]
    listed = ", ".join("NULL" if text is None else f"'{text}'" for text in outputs)
    rows = (
        f"SELECT 'tool' AS kind, NULL::VARCHAR AS error, '[]' AS gaps, unnest([{listed}]) AS output"
    )
    in_sql = agentrr.sql(f"SELECT {FAILURE_SQL} IS NOT NULL FROM ({rows})")
    spans = [Span(name="t", kind="tool", output=output) for output in outputs]
    assert [row[0] for row in in_sql] == list(map(failed, spans))


def random_run(name, start, choose):
    """Each choice is between values that are equal, or differ in noise, wording or substance."""
    request_id = f"req-{start}abc"
    fields = {
        "decision": choose("approve", "approve", "decline", "__REDACTED__"),
        "amount": choose(5, 5.0, "5"),
        "at": choose(start, start, T),
        "ref": choose(request_id, request_id, "ORD-10001"),
        "desk": choose("A", "B"),
        "email": choose("ann@example.com", "bo@example.com", "__REDACTED__"),
        "reason": choose("It is well within all limits.", "All the limits are met here."),
    }
    fields = {key: value for key, value in fields.items() if choose(True, False)}
    answer = choose(
        fields,
        fields,
        f"{choose('Here', 'So')} it is: {json.dumps(fields)}",
        choose("The loan is granted in full.", "We are glad to grant the loan."),
        None,
    )
    paid = choose({"request_id": request_id}, {"request_id": request_id}, {"error": "refused"})
    steps = [
        llm("Decide", "Looking.", attributes={"grade": choose(1, 1.0, 2)}),
        *(tool("refund", fields, paid) for _ in range(choose(1, 1, 0, 2))),
        llm("Decide", assistant(None, ("c", "get_rate", {}))),
        *([] if answer is None else [outcome(answer)]),
    ]
    return log(name, *(step | {"time": start} for step in steps))


SETTINGS = [
    "",
    'ignore = ["desk", "amount"]',
    'ignore = ["decision"]',
    'decision = "decision"',
    'decision = "at"',
    'decision = "tool:refund.input"',
    'decision = "attributes.grade"',
]


@pytest.mark.parametrize("seed", range(12))
def test_diff_and_drift_agree_on_whether_two_runs_decided_alike(agentrr, seed):
    turns = itertools.count()

    def chooser(side):
        """Both sides mostly choose alike, or they would always differ."""
        shared = random.Random(seed)

        def choose(*options):
            own = random.Random(f"{seed} {side} {next(turns)}")
            common = shared.choice(options)
            return own.choice(options) if own.random() < 0.1 else common

        return choose

    agentrr("ingest", random_run("a", T, chooser("a")), random_run("b", T + 500, chooser("b")))
    for setting in SETTINGS:
        Path("agentrr.toml").write_text(f"[compare]\n{setting}")
        two, many = (
            agentrr("diff", "a", "b", "--json", code=None),
            agentrr("drift", "--json", code=None),
        )
        agreement = many.json["decision"] if many.out else None
        by_drift = agreement and agreement["agreeing_pairs"] == 0
        assert by_drift is (two.json["decision_changed"] if two.out else None), setting
