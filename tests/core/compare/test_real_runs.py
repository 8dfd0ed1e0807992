"""Runs as production has them: prose answers, reworded turns, and another customer each time."""

import json
from pathlib import Path

import pytest

from support.visits import visit

SLOTS = {"slots": [{"slot_id": "SL-4410", "fee": 80}]}


def booking(name, words=0, slots=SLOTS, slot="SL-4410", extra=(), booked="Booked.", **more):
    said = [
        ("Hi, my cat needs a check-up.", "Yes please, go ahead."),
        ("Hello there! Could someone see my cat?", "That suits me, thank you."),
    ][words]
    return visit(
        name,
        said[0],
        ("list_slots", {"species": "cat"}, slots),
        (["I have a slot. Shall I book it?", "There is an opening; would you like it?"][words],),
        said[1],
        *extra,
        *([("book_visit", {"slot_id": slot}, booked)] if slot else []),
        (["All set, see you then.", "That is done. We look forward to it."][words],),
        **more,
    )


def bisect(agentrr, a, b, *flags):
    return agentrr.json("bisect-divergence", a, b, *flags, code=1)


def cause(found):
    return tuple(found["decisive"][key] for key in ("step_a", "step_b", "cause"))


def test_rewording_with_the_same_writes_has_no_cause(agentrr):
    found = bisect(agentrr, booking("a"), booking("b", 1))
    assert (found["decision_changed"], found["decisive"]) == (False, None)
    assert found["decision"]["b"] == {"tool:book_visit": {"slot_id": "SL-4410"}}


def test_an_unexplained_write_is_laid_to_its_reply_and_not_to_the_greeting(agentrr):
    runs = booking("a"), booking("b", 1, slot="SL-9000", extra=[("get_pet", {}, "Tom")])
    found = bisect(agentrr, *runs)
    assert cause(found) == ("llm#3", "llm#4", "tool_args")
    assert found["evidence"]["strength"] == "none" and found["decisive"] in found["origins"]
    words = agentrr("bisect-divergence", *runs, code=1).words
    assert "llm#4 in b (llm#3 in a)" in words and "do not show why" in words
    assert "The user had said That suits me" in words and "guessed from their names" in words


def test_a_write_that_was_left_out_has_no_step_in_the_second_run(agentrr):
    found = bisect(agentrr, booking("a"), booking("b", 1, slot=None))
    assert cause(found) == ("llm#3", None, "reply")
    assert [(w["tool"], w["step_b"]) for w in found["writes"]] == [("book_visit", None)]


@pytest.mark.parametrize("level", ["content", "actions", "decision"])
def test_a_changed_result_is_followed_into_the_write(agentrr, level):
    slots = {"desk": "d-77x1", "slots": [{"slot_id": "SL-9000", "fee": 80}]}
    runs = booking("a", slots={"desk": "d-20k4"} | SLOTS), booking("b", 1, slots, "SL-9000")
    found = bisect(agentrr, *runs, "--level", level)
    assert cause(found) == ("tool:list_slots", "tool:list_slots", "tool_result")
    assert found["decisive"]["path"] == "output.slots[0].slot_id"
    assert found["evidence"]["strength"] == "strong"
    assert found["evidence"]["uses"][0] == {
        "value": "SL-9000",
        "run": "b",
        "step": "tool:book_visit",
    }


def test_a_code_that_nobody_used_is_ordinary_variation(agentrr):
    a = booking("a", slots=SLOTS | {"desk": "d-20k4"})
    found = bisect(agentrr, a, booking("b", 1, SLOTS | {"desk": "d-77x1"}, None))
    assert found["decisive"]["cause"] == "reply"
    assert [o["step"] for o in found["origins"] if o["ordinary"]] == ["tool:list_slots"]


def test_an_unquoted_figure_is_a_weak_suspect_until_the_store_shows_it_varying(agentrr):
    def queued(name, length, **more):
        return booking(name, slots=SLOTS | {"queue": length}, **more)

    agentrr("ingest", queued("a", 3), queued("b", 40, words=1, slot=None))
    found = bisect(agentrr, "a", "b")
    assert (found["decisive"]["path"], found["evidence"]["strength"]) == ("output.queue", "weak")
    agentrr("ingest", *(queued(f"c{length}", length) for length in (55, 2, 31, 9)))
    assert bisect(agentrr, "a", "b")["decisive"]["cause"] == "reply"


def test_a_value_that_the_user_gave_is_the_cause_where_it_reached_the_write(agentrr):
    def dosing(name, greeting, dose):
        order = "order_medicine", {"mg": dose}, "ok"
        return visit(name, greeting, ("How much?",), f"Make it {dose} mg.", order, ("Ordered it.",))

    found = bisect(
        agentrr, dosing("a", "Hi, a refill.", 25), dosing("b", "I need more pills!", 250)
    )
    assert cause(found) == ("llm#2", "llm#2", "input") and found["evidence"]["strength"] == "strong"


def test_a_refused_call_changed_nothing_but_an_outage_may_be_why(agentrr):
    refused = "book_visit", {"slot_id": "SL-0"}, "Error: no such slot"
    assert not bisect(agentrr, booking("a"), booking("b", 1, extra=[refused]))["decision_changed"]
    runs = booking("a"), booking("b", 1, booked={"error": "503 unavailable"})
    assert cause(bisect(agentrr, *runs))[1:] == ("tool:book_visit", "tool_error")
    assert "which did not succeed in b" in agentrr("diff", *runs, code=1).words


def test_a_call_that_failed_in_both_runs_is_not_said_to_fail_in_one(agentrr):
    refused = "book_visit", {"slot_id": "SL-0"}, "Error: the fee is 375"
    runs = booking("a", extra=[refused], slot=None), booking("b", 1, extra=[refused] * 3, slot=None)
    assert "in both, and more often in b" in agentrr("diff", *runs, "--full", code=1).words


def test_a_changed_model_is_shown_beside_the_action(agentrr):
    runs = booking("a"), booking("b", 1, slot="SL-9000", model="m2")
    assert cause(bisect(agentrr, *runs)) == ("llm#3", "llm#3", "model_version")
    words = agentrr("bisect-divergence", *runs, code=1).words
    assert "SL-4410 → SL-9000 Another model model: m → m2" in words
    assert "model m" not in agentrr("bisect-divergence", *runs, "--ignore", "model", code=1).words


def test_a_hand_over_is_another_action(agentrr):
    handed = "transfer_to_human", {"summary": "The owner would like to speak to a vet."}, "ok"
    a, b = (
        visit(n, "Help me.", *calls, ("Goodbye for now.",))
        for n, calls in (("a", []), ("b", [handed]))
    )
    found = bisect(agentrr, a, b, "--level", "actions")
    assert found["decision_changed"] and "wording" not in found["decisive"]["note"]


def test_a_hand_off_to_an_agent_is_no_write_but_a_transfer_of_money_is(agentrr):
    def changed(call):
        runs = booking("a"), booking("b", 1, extra=[call])
        return bisect(agentrr, *runs)["decision_changed"]

    assert changed(("transfer_to_billing", {}, "ok")) is False
    assert changed(("transfer_to_savings", {"amount": 5}, "ok")) is True


def test_settings_and_definitions_say_which_tools_write(agentrr):
    def changed(**fields):
        runs = booking("a", **fields), booking("b", 1, extra=[("vaccinate", {}, "ok")], **fields)
        return bisect(agentrr, *runs)["decision_changed"]

    assert changed() is None  # its name says nothing
    for hint in (True, False):
        assert (
            changed(tools=[{"name": "vaccinate", "annotations": {"readOnlyHint": hint}}])
            is not hint
        )
    for line, expected in (('writes = ["vacc*"]', True), ('reads = ["vaccinate"]', False)):
        Path("agentrr.toml").write_text(f"[tools]\n{line}")
        assert (
            changed(tools=[{"name": "vaccinate", "annotations": {"readOnlyHint": expected}}])
            is expected
        )
    Path("agentrr.toml").write_text('[tools]\nwrites = ["x"]\nreads = ["x"]')
    assert "x is in both" in agentrr("diff", "a.jsonl", "b.jsonl", code=2).err


def test_another_letter_is_not_known_to_be_the_same_decision(agentrr):
    letters = "We are glad to take your cat on.", "Sorry, we cannot take your cat on."
    calls = [[("send_email", {"to": "owner", "body": text}, "ok")] for text in letters]
    found = bisect(agentrr, booking("a", extra=calls[0]), booking("b", 1, extra=calls[1]))
    assert found["decision_changed"] is None


def test_a_list_of_ids_is_a_set_and_keeps_its_partners(agentrr):
    def changed(*ids):
        swaps = [
            ("exchange_items", {"item_ids": old, "new_item_ids": new}, "ok") for old, new in ids
        ]
        runs = booking("a", extra=swaps[:1]), booking("b", 1, extra=swaps[1:])
        return bisect(agentrr, *runs)["decision_changed"]

    assert changed(([1, 2], [3, 4]), ([2, 1], [4, 3])) is False
    assert changed(([1, 2], [3, 4]), ([2, 1], [3, 4])) is True


def claim(name, owner, pet, covered=True, asks="Please renew the cover for {}.", answer=None):
    email = f"{owner.lower().replace(' ', '.')}@example.com"
    record = {
        "owner_name": owner,
        "policy_id": f"PL-{pet[-3:]}9",
        "lapsed_days": 5 if covered else 95,
    }
    renewal = "renew_cover", {"policy_id": record["policy_id"], "months": 12}, "ok"
    said = "It is renewed for a year." if covered else "It lapsed 95 days ago, so I cannot."
    return visit(
        name,
        asks.format(pet),
        ("get_cover", {"pet": pet}, record),
        *([renewal] if covered else []),
        (json.dumps(answer | {"email": email, "pet": pet}) if answer else said,),
        prompt=f"You are helping {owner} ({email}) with pet insurance.",
    )


@pytest.mark.parametrize("answer", [None, {"decision": "renew"}])
def test_two_customers_who_were_treated_alike_decided_alike(agentrr, answer):
    a = claim("a", "Ann Lee", "PET-101", answer=answer)
    b = claim("b", "Bo Diaz", "PET-202", asks="Could you extend {} for me?", answer=answer)
    agentrr("ingest", a, b)
    found = bisect(agentrr, "a", "b")
    assert found["decision_changed"] is False
    assert {change["b"] for change in found["particulars"]} == {
        *("PET-202", "bo.diaz@example.com", "Bo Diaz", "PL-2029")
    }
    assert "prompt" not in [origin["cause"] for origin in found["origins"]]
    assert agentrr.json("drift", "--by", "'all'")["decision"]["agreeing_pairs"] == 1


def test_two_customers_differ_by_their_data_and_not_by_the_prompt(agentrr):
    b = claim("b", "Bo Diaz", "PET-202", covered=False, asks="Could you extend {} for me?")
    agentrr("ingest", claim("a", "Ann Lee", "PET-101"), b)
    found = bisect(agentrr, "a", "b")
    assert (found["decisive"]["path"], found["evidence"]["strength"]) == (
        "output.lapsed_days",
        "strong",
    )
    assert agentrr.json("drift", "--by", "'all'")["decision"]["agreeing_pairs"] == 0


def test_one_owners_two_pets_are_not_two_customers(agentrr):
    def run(name, first, second):
        calls = [("get_cover", {"pet": pet}, "ok") for pet in (first, second)]
        return visit(name, f"About {first}.", *calls, ("cancel_cover", {"pet_id": first}, "ok"))

    found = bisect(agentrr, run("a", "PET-101", "PET-202"), run("b", "PET-202", "PET-101"))
    assert found["decision_changed"] and not found["particulars"]


def test_the_dates_in_a_listing_are_ordinary_variation(agentrr):
    def coding(name, date, content):
        listing = "bash", {"command": "ls -la"}, f"total 8\n-rw-r--r-- 1 me me 120 {date} app.py"
        return visit(name, "Fix it.", listing, ("write_file", {"content": content}, "ok"))

    found = bisect(
        agentrr, coding("a", "Mar  3 09:12", "x = 1"), coding("b", "Apr 14 17:40", "x = 2")
    )
    assert found["decisive"]["step"] == "llm#2" and found["origins"][0]["ordinary"]


def test_a_path_may_name_the_key_that_a_graphs_state_had_round_the_answer(agentrr):
    a, b = (visit(word, "Go on.", (json.dumps({"decision": word}),)) for word in ("yes", "no"))
    found = bisect(agentrr, a, b, "--decision", "structured_response.decision")
    assert found["decision"]["b"] == {"structured_response.decision": "no"}


def test_diff_leads_with_the_writes_and_folds_the_words(agentrr):
    runs = booking("a"), booking("b", 1, slot="SL-9000")
    folded, full = (agentrr("diff", *runs, *flags, code=1).out for flags in ([], ["--full"]))
    assert "SL-4410 → SL-9000" in folded and "with other words" in folded
    assert "Hello there" not in folded and "Hello there" in full
