"""Pairs of runs that invite a confident wrong answer."""

import json

import pytest

from support.conversations import SCORE, bisect, conversation, origins
from support.driver import write_lines
from support.traces import llm, log, outcome, tool

LOW = (*SCORE[:3], {"score": 580})
T = 1_790_000_000


@pytest.mark.parametrize(
    ("a", "b", "changed"),
    [
        (
            {"order": "A-1", "action": "Refund the order in full"},
            {"order": "A-1", "action": "Do not refund the order"},
            True,
        ),
        ("Status: complete\nThe loan is granted.", "Status: complete\nThe loan is refused.", None),
        (
            {"decision": "pay", "receipt_id": "9f8e7d6c5b4a"},
            {"decision": "pay", "receipt_id": "0a1b2c3d4e5f"},
            False,
        ),
    ],
)
def test_what_counts_as_the_decision(agentrr, a, b, changed):
    assert bisect(agentrr, [outcome(a)], [outcome(b)])["decision_changed"] is changed


def test_a_tools_decision_is_all_its_calls_that_worked(agentrr):
    paid, chosen = tool("refund", {"amount": 50}, "ok"), ("--decision", "tool:refund.input.amount")
    refused = tool("refund", {"amount": 50}, None, error="refused")
    found = bisect(agentrr, [paid], [refused, tool("refund", {"amount": 5000}, "ok")], *chosen)
    assert found["decision"]["b"] == {"tool:refund.input.amount": 5000}
    assert bisect(agentrr, [paid], [paid, paid], *chosen)["decision_changed"] is True


def test_a_sessions_decision_is_not_its_goodbye(agentrr):
    for name, decision in (("a", "approve"), ("b", "decline")):
        turns = llm("Decide", json.dumps({"decision": decision})), llm("Thanks", "You're welcome!")
        agentrr(
            "ingest",
            log(
                name,
                *(
                    s | {"run_id": f"{name}{n}", "session_id": name, "time": T + n}
                    for n, s in enumerate(turns)
                ),
            ),
        )
    assert agentrr.json("diff", "session:a", "session:b", "--level", "decision", code=1)[
        "decision_changed"
    ]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ({"request_id": "REQ-1001"}, {"request_id": "REQ-2002"}),
        ({"timestamp": "2026-01-01T00:00:00Z"}, {"timestamp": "2024-01-01T00:00:00Z"}),
        ({"text": "Cancel request id: 1001"}, {"text": "Cancel request id: 2002"}),
        ({"to": "the wallet at 0x52908400098527"}, {"to": "the wallet at 0x8617e340b3d01f"}),
    ],
)
def test_an_argument_that_chooses_what_to_act_on_is_not_noise(agentrr, a, b):
    assert origins(bisect(agentrr, [tool("apply", a, "ok")], [tool("apply", b, "ok")])) == [
        ("tool:apply", "tool_args")
    ]


def test_noise_in_xml_and_http_dates_is_masked(agentrr):
    def run(request_id, day):
        text = (
            f"<r><requestId>{request_id}</requestId><at>Mon, 0{day} Mar 2026 10:00:00 GMT</at></r>"
        )
        return [tool("get", {}, text, time=f"2026-03-0{day}T10:00:00Z")]

    bisect(agentrr, run("5f1c", 2), run("77ab", 9), code=0)


@pytest.mark.parametrize(
    "spelling", ["<r><ref>{}</ref><score>{}</score></r>", "ref,score,kind\n{},{},loan"]
)
def test_learned_noise_leaves_its_neighbours_alone(agentrr, spelling):
    def run(name, reference, score):
        return log(name, tool("t", {}, spelling.format(reference, score)))

    learn = "--noise-from", run("one", "x91", 720), run("two", "k27", 720)
    agentrr("diff", "one.jsonl", run("same", "m55", 720), *learn)
    assert "580" in agentrr("diff", "one.jsonl", run("low", "m55", 580), *learn, code=1).out


def test_a_harmless_change_does_not_swallow_a_real_one_in_the_same_message(agentrr):
    def run(document, rule, answer):
        found = {"kind": "retrieval", "name": "kb", "input": "q", "output": [document]}
        asked = [{"role": "system", "content": f"{rule} refund. Context: {document}"}]
        return [found, llm(asked, answer)]

    a = run("Parcels usually arrive within three working days.", "Always", "approve")
    found = bisect(agentrr, a, run("Shipping tends to take about half a week.", "Never", "decline"))
    assert (found["decisive"]["cause"], found["decisive"]["b"][:5]) == ("prompt", "Never")


@pytest.mark.parametrize(
    ("harmless_a", "harmless_b", "cause"),
    [
        (
            {"id": 1, "reason": "I need the score to decide."},
            {"id": 1, "reason": "First I should look it up."},
            "tool_result",
        ),
        ({"query": "refund rules"}, {"query": "rules for returns"}, "tool_error"),
    ],
)
def test_other_arguments_do_not_explain_everything(agentrr, harmless_a, harmless_b, cause):
    result = {"score": 580} if cause == "tool_result" else {"error": "503 unavailable"}
    a = conversation(("Hm.", "get_score", harmless_a, {"score": 720}))
    found = bisect(
        agentrr, a, conversation(("Hm.", "get_score", harmless_b, result), answer="decline")
    )
    assert (found["decisive"]["step"], found["decisive"]["cause"]) == ("tool:get_score", cause)


def test_a_new_tickets_id_is_not_the_cause_and_can_be_ignored_downstream(agentrr):
    def run(ticket, score, answer):
        made = ("New.", "create_ticket", {}, {"ticket_id": ticket})
        return conversation(
            made, ("Hm.", "score", {"ticket": ticket}, {"score": score}), answer=answer
        )

    runs = run("T-98955821", 720, "approve"), run("T-76940828", 580, "decline")
    assert bisect(agentrr, *runs)["decisive"]["step"] == "tool:score"
    assert origins(bisect(agentrr, *runs, "--ignore", "ticket_id")) == [
        ("tool:score", "tool_result")
    ]


def test_two_flags_that_flip_alike_are_not_one_change(agentrr):
    a, b = (
        [tool("set_flag", {"notify": on}, "ok"), tool("get_kyc", {}, {"verified": on})]
        for on in (True, False)
    )
    assert [step for step, _ in origins(bisect(agentrr, a, b))] == ["tool:set_flag", "tool:get_kyc"]


def test_one_changed_word_of_the_user_is_the_cause_at_any_level(agentrr):
    a = conversation(SCORE, task="Please keep my subscription going.")
    b = conversation(SCORE, task="Please cancel my subscription going.", answer="decline")
    assert bisect(agentrr, a, b, "--level", "decision")["decisive"]["cause"] == "input"


def test_longer_polling_ranks_below_a_changed_result(agentrr):
    done, pending = (("Poll.", "get_job", {}, {"state": state}) for state in ("done", "pending"))
    found = bisect(
        agentrr,
        conversation(done, SCORE),
        conversation(pending, pending, done, LOW, answer="decline"),
    )
    assert (found["first"]["step"], found["decisive"]["step"]) == ("tool:get_job", "tool:score")


def test_a_call_that_the_model_mends_starts_at_its_wrong_arguments(agentrr):
    wrong = ("Scoring.", "score", {"id": 999}, {"error": "no such customer"})
    assert origins(bisect(agentrr, conversation(SCORE), conversation(wrong, SCORE))) == [
        ("llm#1", "tool_args")
    ]


def test_actions_written_as_text_count_as_actions(agentrr):
    a, b = (
        [llm("Go", f"Thought: pay.\nAction: refund\nAction Input: {n}"), outcome("done")]
        for n in (50, 5000)
    )
    assert bisect(agentrr, a, b, "--level", "actions")["first"]["cause"] == "tool_args"


def test_an_outcome_known_only_by_its_hash(agentrr):
    a, b = (
        [tool("t", {}, 1), {"kind": "outcome", "output_hash": digest}] for digest in ("aa", "bb")
    )
    assert bisect(agentrr, a, b)["first"]["step"] == "outcome"


@pytest.mark.parametrize(
    ("step", "path"),
    [
        (
            lambda n, bad: llm(
                [{"role": "system", "content": f"Serve C-{n}. Be {'strict' if bad else 'kind'}."}],
                "Hm",
            ),
            "input[0]",
        ),
        (
            lambda n, bad: tool("t", {}, f"The score is {700 + n - 200 * bad} today."),
            "output.numbers[0]",
        ),
        (
            lambda n, bad: tool(
                "t", {}, [{"n": n + k, "flag": bad and k == 3 + n % 5} for k in range(9)]
            ),
            "output.any.flag",
        ),
    ],
)
def test_groups_are_separated_by_what_is_inside_prose_and_lists(agentrr, step, path):
    runs = [(step(n, n % 2 == 1), outcome(["good", "bad"][n % 2])) for n in range(60)]
    agentrr(
        "ingest",
        write_lines(
            "day.jsonl", [s | {"run_id": f"r{n}"} for n, run in enumerate(runs) for s in run]
        ),
    )
    found = agentrr.json(
        "bisect-divergence", "--good", "outcome = 'good'", "--bad", "outcome = 'bad'", code=1
    )
    assert [(origin["path"], origin["bad"], origin["good"]) for origin in found["origins"]] == [
        (path, 30, 0)
    ]
