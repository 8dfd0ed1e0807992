"""Ids in a prompt, quoted figures, shuffled rows and the time of a search are no cause."""

import json

import pytest

from support.visits import visit

TARIFF = "2 hits in {ms} ms: item 410 of part 3 says that a van takes up to {limit} kg."


def pickup(name, case=0, kg=30, limit=60, books=None, asks="Collect PRO-{}.", retries=0, **more):
    """A shipper asks for a van. The heaviest parcel decides, and its row may stand anywhere."""
    account, pro = str(51_263_197 + 13 * case), f"PRO-{7_000 + case}"
    rows = [{"kg": kg}, {"kg": 1 + case % 3}][:: 1 if case % 2 else -1]
    is_booked = kg <= limit if books is None else books
    booking = ("book_van", {"account": account}, "ok"), ("A van is on its way to you.",)
    return visit(
        name,
        asks.format(7_000 + case),
        *[("list_parcels", {"pro": pro}, "Error: timed out")] * retries,
        ("list_parcels", {"pro": pro}, rows),
        ("search_tariff", {"q": "van"}, TARIFF.format(ms=20 + case * 37 % 90, limit=limit)),
        *(booking if is_booked else [(f"Sorry, we have no van for {kg} kg.",)]),
        prompt=f"You book vans. The shipper has account {account}.",
        **more,
    )


def finding(agentrr, *runs):
    found = agentrr.json("bisect-divergence", *runs, code=1)
    cause = found["decisive"]
    return cause["step"], cause["cause"], found["evidence"]["strength"]


def a_day(count=30, first=0, **more):
    cases = range(first, first + count)
    return [
        pickup(f"r{n}", n, 11 + n * 17 % 70, time=1_790_000_000 + 60 * n, **more) for n in cases
    ]


@pytest.mark.parametrize("asks", ["Collect PRO-{}.", "Collect our load."])
def test_an_account_in_the_prompt_names_the_case_for_diff_and_drift(agentrr, asks):
    agentrr("ingest", pickup("a", asks=asks), pickup("b", 2, asks=asks))
    found = agentrr.json("diff", "a", "b", code=1)
    assert found["decision_changed"] is False
    assert "system prompt" not in agentrr("diff", "a", "b", "--full", code=1).words
    assert len(agentrr.json("drift", code=None)["decisions"]) == 1


@pytest.mark.parametrize(
    ("b", "decisions"), [(("47110088", "L5012"), 1), (("47110011", "L5012"), 2)]
)
def test_drift_knows_numbers_of_digits_alone_and_carried_ids(agentrr, b, decisions):
    def credit(name, number, line):
        return visit(
            name,
            "Hello.",
            ("What is your number?",),
            number,
            ("get_reading", {"line": line, "phone": number}, "down"),
            ("apply_credit", {"line": line, "to": number}, "ok"),
        )

    agentrr("ingest", credit("a", "47110011", "L5001"), credit("b", *b))
    assert agentrr.json("diff", "a", "b", code=1)["decision_changed"] is (decisions > 1)
    assert len(agentrr.json("drift")["decisions"]) == decisions


def test_a_quoted_figure_is_no_proof_beside_a_changed_model(agentrr):
    runs = pickup("a"), pickup("b", 2, kg=44, books=False, model="small")
    assert finding(agentrr, *runs)[2] == "weak"


def test_the_store_weighs_a_figure_that_a_refusal_quotes(agentrr):
    odd = pickup("good", 50), pickup("whim", 52, kg=44, books=False), pickup("heavy", 54, kg=75)
    agentrr("ingest", *a_day(40), *odd)
    assert finding(agentrr, "good", "whim")[1:] == ("reply", "none")
    assert finding(agentrr, "good", "heavy")[:2] == ("tool:list_parcels", "tool_result")
    words = agentrr("bisect-divergence", "heavy", code=1).words
    assert "because of its own data: the largest tool:list_parcels.output[*].kg is 75" in words


def test_a_cause_in_a_retried_call_is_placed_at_the_retry(agentrr):
    agentrr("ingest", *a_day(40), pickup("heavy", 54, kg=75, retries=1))
    assert finding(agentrr, "heavy")[:2] == ("tool:list_parcels#2", "tool_result")


def test_a_proxy_that_cannot_connect_is_an_outage(agentrr):
    def ask(name, project, standing, verdict):
        call = "get_standing", {"project": project}, standing
        return visit(name, f"More disk for {project}", call, (f"Decision: {verdict}",))

    runs = (
        ask("a", "web", "good", "grant"),
        ask("b", "etl", "Error: upstream connect error", "deny"),
    )
    origins = agentrr.json("bisect-divergence", *runs, code=1)
    assert "tool_error" in [o["cause"] for o in (origins["decisive"], *origins["suspects"])]


def test_an_id_that_every_prompt_has_anew_is_no_evidence(agentrr):
    def request(n):
        answer = json.dumps({"item": f"OPS-{400 + n}", "verdict": "grant"})
        return visit(f"r{n}", f"More disk{'!' * n}", (answer,), prompt=f"Queue item OPS-{400 + n}")

    agentrr("ingest", *map(request, range(26)))
    assert finding(agentrr, "r1", "r2")[2] == "weak"


def test_a_changed_limit_is_found_beside_a_time_in_the_same_sentence(agentrr):
    agentrr("ingest", *a_day(), *a_day(24, first=30, limit=25))
    [group] = agentrr.json("triage")["failures"]
    assert (group["pattern"], group["subject"], group["runs"]) == (
        "changed_answer",
        "search_tariff",
        24,
    )
    assert finding(agentrr, "r31") == ("tool:search_tariff", "tool_result", "strong")
    assert finding(agentrr, "r1", "r31") == ("tool:search_tariff", "tool_result", "moderate")


def test_a_time_that_varies_is_no_changed_answer(agentrr):
    agentrr("ingest", *a_day())
    assert agentrr.json("triage")["failures"] == []
