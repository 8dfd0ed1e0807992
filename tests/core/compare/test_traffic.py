"""What every run of a help desk has anew (a clock, ids, readings, a greeting) is not the cause."""

import pytest

from support.traces import llm, log, outcome, tool
from support.visits import visit

RULE = "We give a credit for an outage that lasted {} hours or more."


def call(name, case=0, hours=12, limit=8, words=0, credit=None, signal=20.5, edge="ams3", **more):
    """A subscriber asks for a credit. Each case has a number, a line and a fee of its own."""
    number, line, fee = str(47_110_011 + 7 * case), f"L{5_001 + case}", 40 + case * 7 % 11 * 4
    is_credited = hours is not None and hours >= limit if credit is None else credit
    reading = {"down": hours, "signal": signal, "edge": "lon2"}
    query = ["outage credit", "compensation for downtime"][words]
    offer = [
        ("Shall I add a credit?",),
        "Yes, do.",
        ("apply_credit", {"line": line, "fee": fee}, "ok"),
    ]
    return visit(
        name,
        "My internet was down.",
        ("What is your number?",),
        [number, f"Sure, the account is {number}"][words],
        ("get_profile", {"number": number}, {"line": line, "fee": fee, "edge": edge}),
        ("get_reading", {"line": line}, "Error: timed out" if hours is None else reading),
        ("search_rules", {"query": query}, RULE.format(limit)),
        *(offer if is_credited else []),
        (
            "That is done, goodbye for now."
            if is_credited
            else "Your account gets no credit, sorry.",
        ),
        **more,
    )


def finding(agentrr, *runs):
    found = agentrr.json("bisect-divergence", *runs, code=1)
    cause = found["decisive"]
    return cause["step"], cause["cause"], found["evidence"]["strength"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Current time: 2026-05-11 14:38.", "Current time: 2026-05-12 03:06.", "model_version"),
        ("Today is Monday, 11 May 2026.", "Today is Friday, 5 June 2026.", "model_version"),
        ("Today is Monday. Credit at most 50.", "Today is Friday. Credit at most 20.", "prompt"),
    ],
)
def test_the_clock_in_a_prompt_is_no_suspect(agentrr, old, new, cause):
    runs = call("a", prompt=old), call("b", credit=False, prompt=new, model="small")
    assert finding(agentrr, *runs)[1] == cause


def test_a_bare_number_spelled_out_and_a_server_code_are_no_cause(agentrr):
    runs = call("a"), call("b", words=1, credit=False, edge="fra1")
    assert finding(agentrr, *runs)[1:] == ("reply", "none")


def test_a_reading_that_jitters_ranks_after_a_changed_prompt(agentrr):
    runs = call("a"), call("b", credit=False, signal=23.4, prompt="Give no credits.")
    assert finding(agentrr, *runs)[1] == "prompt"


def test_a_revised_passage_is_found_behind_a_reworded_query(agentrr):
    runs = call("a"), call("b", words=1, limit=24)
    assert finding(agentrr, *runs)[:2] == ("tool:search_rules", "tool_result")


def test_a_number_of_digits_alone_and_a_carried_id_name_the_case(agentrr):
    runs = call("a"), call("b", case=11)  # with the same fee
    assert agentrr.json("bisect-divergence", *runs, code=1)["decision_changed"] is False
    words = agentrr("bisect-divergence", *runs, code=1).words
    assert "47110011 → 47110088, L5001 → L5012" in words


def test_data_in_one_customers_write_does_not_show_why_the_other_got_none(agentrr):
    assert finding(agentrr, call("a"), call("b", case=1, credit=False))[2] != "strong"


def test_the_store_chooses_among_the_fields_of_two_customers(agentrr):
    usual = [call(f"r{n}", n, hours=1 + n * 5 % 16, signal=18.5 + n % 7) for n in range(40)]
    odd = call("short", 41, hours=5), call("whim", 42, credit=False), call("good", 43, hours=13)
    agentrr("ingest", *usual, *odd)
    expected = "tool:get_reading", "tool_result"
    assert finding(agentrr, "good", "short") == (*expected, "moderate")
    assert "in 41 other runs of this agent" in agentrr("diff", "good", "short", code=1).words
    assert finding(agentrr, "good", "whim")[1:] == ("reply", "none")
    # They all open with the same words, and are still no twins.
    assert agentrr.json("bisect-divergence", "short", code=1)["finding"] == "case_data"


def test_a_fault_that_struck_one_call_twice_does_not_vary_anyway(agentrr):
    usual = [call(f"r{n}", n // 4) for n in range(60)]
    struck = [
        call(f"s{n}", 20, hours=hours, credit=n == 1) for n, hours in enumerate((2, 12, 3, 12))
    ]
    agentrr("ingest", *usual, *struck, call("a", 30), call("b", 30, hours=1))
    assert finding(agentrr, "a", "b")[:2] == ("tool:get_reading", "tool_result")


def test_an_empty_result_does_not_vary_anyway_because_full_ones_do(agentrr):
    def search(name, *pages):
        decision = {"decision": "approve" if pages else "decline"}
        return log(name, tool("search", {"q": "terms"}, {"pages": pages}), outcome(decision))

    agentrr("ingest", *(search(f"r{n}", n) for n in range(12)), search("empty"))
    assert finding(agentrr, "r1", "empty")[:2] == ("tool:search", "tool_result")


def test_for_two_customers_an_odd_result_is_a_better_guess_than_their_own_data(agentrr):
    def claim(name, case, pages):
        record = tool("get_record", {"id": f"C-{1000 + case}"}, {"city": f"city {case}"})
        terms = tool("search", {"id": f"C-{1000 + case}"}, {"pages": pages})
        decision = outcome({"decision": "approve" if pages else "decline"})
        return log(name, llm(f"Claim C-{1000 + case}.", "Looking."), record, terms, decision)

    usual = [claim(f"r{n}", n // 4, ["the terms"]) for n in range(32)]
    agentrr("ingest", *usual, claim("empty", 1, []))
    assert finding(agentrr, "r31", "empty") == ("tool:search", "tool_result", "weak")
    assert "too few have it to tell" in agentrr("diff", "r31", "empty", code=1).words


def test_an_outage_is_the_cause_though_half_of_all_runs_end_so(agentrr):
    usual = [call(f"r{n}", n, hours=n % 16) for n in range(30)]
    agentrr("ingest", *usual, *(call(f"lost{n}", 50 + n, hours=None) for n in range(12)))
    assert finding(agentrr, "lost3") == ("tool:get_reading", "tool_error", "moderate")


def test_what_the_user_asked_for_is_not_the_decision_to_explain(agentrr):
    def booking(n):
        clinic, level = ["skin", "heart"][n % 2], n * 7 % 15
        arguments = {"clinic": clinic, "priority": "urgent" if level > 7 else "routine"}
        return visit(
            f"r{n}",
            f"Patient P-{1000 + n} needs the {clinic} clinic.",
            ("get_labs", {"patient": f"P-{1000 + n}"}, {"level": level}),
            ("get_rules", {"clinic": clinic}, f"The {clinic} clinic sees high levels first."),
            ("book_visit", arguments, "ok"),
            ("You are booked in, see you then.",),
        )

    agentrr("ingest", *map(booking, range(30)))
    assert finding(agentrr, "r2") == ("tool:get_labs", "tool_result", "strong")


def test_a_tool_and_its_own_retrieval_are_no_repeated_call(agentrr):
    search = tool("kb", {"query": "credit"}, RULE.format(8))
    twice = log("twice", search, tool("kb", {"query": "credit"}, RULE.format(8)))
    agentrr("ingest", log("once", search, search | {"kind": "retrieval"}), twice)
    assert agentrr.json("triage")["patterns"]["repeated_call"] == 1


def test_the_cause_is_not_listed_as_its_own_rival(agentrr):
    def repair(n):
        bar = ["Flight mode is on, battery 80", "Data is off on 5G, battery 80"][n % 2]
        fix = [("toggle_flight_mode", {}, "ok"), ("enable_data", {}, "ok")][n % 2]
        return visit(f"r{n}", f"Fix line L-{100 + n}.", ("get_bar", {}, bar), fix, ("It works.",))

    agentrr("ingest", *map(repair, range(12)))
    words = agentrr("bisect-divergence", "r1", code=1).words
    assert "Likely cause tool:get_bar" in words and "Fits as well" not in words
