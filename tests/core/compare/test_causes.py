import math

import pytest

from support.conversations import SCORE, bisect, conversation, origins
from support.traces import assistant, chat_span, llm, log, otlp, outcome, span, tool, user

T = 1_790_000_000


LOOK = ("Looking.", "get_file", {"id": 1}, {"notes": "A long note about the customer. " * 5})


@pytest.mark.parametrize(
    ("level", "worded", "acted", "decided"),
    [("content", 1, 1, 1), ("actions", 0, 1, 1), ("decision", 0, 0, 1)],
)
def test_the_levels(agentrr, level, worded, acted, decided):
    base = conversation(SCORE)
    bisect(agentrr, base, conversation(("One moment.", *SCORE[1:])), "--level", level, code=worded)
    bisect(agentrr, base, conversation((*SCORE[:3], {"score": 721})), "--level", level, code=acted)
    found = bisect(
        agentrr, base, conversation(SCORE, answer="decline"), "--level", level, code=decided
    )
    assert found["decisive"]["cause"] == "sampling"


def test_at_actions_a_changed_amount_is_still_the_cause(agentrr):
    a = conversation(SCORE, task="Lend me 2,000 dollars for a year, please.")
    b = conversation(SCORE, task="Lend me 9,000 dollars for a year, please.", answer="decline")
    assert bisect(agentrr, a, b, "--level", "actions")["decisive"]["cause"] == "input"


def test_early_wording_does_not_explain_a_later_decision(agentrr):
    found = bisect(
        agentrr, conversation(SCORE), conversation(("Hm.", *SCORE[1:]), answer="decline")
    )
    assert (found["first"]["step"], found["decisive"]["step"]) == ("llm#1", "llm#2")
    assert [suspect["step"] for suspect in found["suspects"]] == ["llm#1"]
    assert "temperature" in str(found["gaps"])


def test_rivals_are_ranked_by_the_evidence(agentrr):
    def run(queue, score, answer):
        return conversation(
            ("Hm.", "status", {}, {"queue": queue}), (*SCORE[:3], {"score": score}), answer=answer
        )

    a = run(3, 720, '{"decision": "approve", "reason": "A score of 720 is enough."}')
    found = bisect(
        agentrr, a, run(9, 580, '{"decision": "decline", "reason": "A score of 580 is low."}')
    )
    assert (found["first"]["step"], found["decisive"]["step"]) == ("tool:status", "tool:score")
    assert [suspect["step"] for suspect in found["suspects"]] == ["tool:status"]
    assert found["reached"] == ["llm#3"]


def test_an_extra_turn_does_not_shift_what_follows(agentrr):
    found = bisect(agentrr, conversation(SCORE), conversation(LOOK, SCORE))
    assert origins(found) == [("llm#1", "sampling")]
    assert (found["decisive"], found["rejoined"]) == (None, "llm#2")


def test_a_reordered_look_up_does_not_outrank_a_differing_write(agentrr):
    other = ("Too.", "get_order", {"id": 2}, {"total": 80})

    def run(amount, *looks):
        steps = conversation(*looks, ("Done.", "issue_refund", {"amount": amount}, "ok"))
        return [*steps, outcome("Refunded.") | {"reward": int(amount == 80)}]

    flags = "--level", "actions", "--decision", "attributes.reward"
    lead = bisect(agentrr, run(80, LOOK, other), run(40, other, LOOK), *flags)["decisive"]
    assert (lead["cause"], lead["path"], lead["b"]) == (
        "tool_args",
        "calls.issue_refund.amount",
        40,
    )


@pytest.mark.parametrize(
    ("edit", "op"),
    [
        (lambda history: [history[0], *history[3:]], "dropped"),
        (
            lambda history: [
                *history[:2],
                history[2] | {"content": history[2]["content"][:50]},
                *history[3:],
            ],
            "cut",
        ),
        (
            lambda history: [history[0], {"role": "system", "content": "Hurry."}, *history[1:]],
            "added",
        ),
    ],
)
def test_history_that_the_application_changed(agentrr, edit, op):
    found = bisect(
        agentrr, conversation(LOOK, SCORE), conversation(LOOK, SCORE, edit=edit, answer="decline")
    )
    assert origins(found) == [("llm#3", "context")]
    assert {change["op"] for change in found["decisive"]["changes"]} == {op}
    assert op in agentrr("diff", "a.jsonl", "b.jsonl", code=1).out


def test_a_prompt_built_from_a_retrieval_is_its_effect(agentrr):
    def run(documents, answer):
        found = {"kind": "retrieval", "name": "kb", "input": "refunds", "output": documents}
        return [found, llm(f"Documents: {' '.join(documents)}\nHow long do I have?", answer)]

    found = bisect(
        agentrr, run(["Refunds are possible within 30 days."], "30 days"), run([], "14 days")
    )
    assert origins(found) == [("retrieval:kb", "tool_result")]


def test_tool_definitions(agentrr):
    a, b = (
        [llm("Go", "Yes", tools=[{"name": "pay", "description": text}])]
        for text in ("Pay.", "Pay twice.")
    )
    first = bisect(agentrr, a, b)["first"]
    assert (first["cause"], first["path"]) == ("tools", "tools.pay.description")


def test_a_swap_of_two_ordered_writes_shows(agentrr):
    writes = [tool("set_limit", {"to": 100}, "ok"), tool("set_limit", {"to": 0}, "ok")]
    assert origins(bisect(agentrr, writes, writes[::-1])) == [("tool:set_limit", "order")]
    turns = [("Now.", "set_limit", {"to": limit}, "ok") for limit in (100, 0)]
    assert bisect(agentrr, conversation(*turns), conversation(*turns[::-1]), "--level", "actions")[
        "differs"
    ]


def test_a_race_is_a_cause_only_if_a_later_value_shows_it(agentrr):
    def run(ends, read):
        plans = zip(("gold", "basic"), ends, strict=True)
        writes = [
            tool("set_plan", {"plan": plan}, "ok", time=T, end=T + end) for plan, end in plans
        ]
        return [*writes, tool("get_plan", {}, {"plan": read}, time=T + 5), outcome(read)]

    found = bisect(agentrr, run((1, 2), "basic"), run((2, 1), "gold"))
    assert origins(found) == [("tool:set_plan", "order")] and found["decisive"]["cause"] == "order"
    bisect(agentrr, run((1, 2), "basic"), run((2, 1), "basic"), code=0)
    assert origins(bisect(agentrr, run((1, 2), "basic"), run((2, 1), "none"))) == [
        ("tool:get_plan", "tool_result")
    ]


def test_state_guardrail_and_control_flow(agentrr):
    def state(balance):
        return {
            "kind": "state",
            "name": "cart",
            "output": {"user": {"balance": balance}, "phase": "x"},
        }

    def guard(verdict):
        return {"kind": "guardrail", "name": "pii", "input": "text", "output": verdict}

    first = bisect(agentrr, [state(30)], [state(-5)])["first"]
    assert (first["cause"], first["path"], first["b"]) == ("state", "output.user.balance", -5)
    assert origins(bisect(agentrr, [guard("pass")], [guard("block")])) == [
        ("guardrail:pii", "guardrail")
    ]
    extra = [state(30), tool("notify", {}, "sent")]
    assert origins(bisect(agentrr, [state(30)], extra)) == [("tool:notify", "control_flow")]
    assert origins(bisect(agentrr, extra, [state(30)])) == [("tool:notify", "control_flow")]


def test_a_double_refund_shows(agentrr):
    refund = tool("refund", {"amount": 5}, "ok")
    assert origins(bisect(agentrr, [refund], [refund, refund])) == [
        ("tool:refund#2", "control_flow")
    ]


def test_a_failed_model_call_and_its_retry_are_one_difference(agentrr):
    failed = {"kind": "llm", "model": "m", "input": "Go", "error": "503"}
    assert origins(bisect(agentrr, [llm("Go", "Yes")], [failed, llm("Go", "Yes")])) == [
        ("llm#1", "tool_error")
    ]


def test_hashes_are_compared_where_there_is_no_content(agentrr):
    def run(digest):
        call = {"kind": "tool", "name": "t", "input_hash": "in", "output_hash": digest}
        return [call, {"kind": "llm", "input_hash": f"with {digest}"}]

    assert origins(bisect(agentrr, run("aa"), run("bb"))) == [("tool:t", "tool_result")]


def test_runs_with_no_content_say_how_to_capture_it(agentrr):
    runs = [otlp(f"{name}.jsonl", chat_span(1, None, None)) for name in "ab"]
    assert "CAPTURE_MESSAGE_CONTENT" in agentrr("diff", *runs, code=2).err


def test_a_decision_in_prose_is_not_guessed(agentrr):
    a, b = (
        [llm("Go", "I am glad to lend you the money.")],
        [llm("Go", "I am afraid that we must say no.")],
    )
    assert bisect(agentrr, a, b)["decision_changed"] is None
    assert "prose" in agentrr("diff", "a.jsonl", "b.jsonl", "--level", "decision", code=2).err
    assert (
        "in neither run"
        in agentrr("diff", "a.jsonl", "b.jsonl", "--decision", "verdict", code=2).err
    )


def test_log_probabilities_show_how_close_it_was(agentrr):
    def run(word):
        odds = {"approve": math.log(0.52), "decline": math.log(0.47)}
        top = [{"token": token, "logprob": value} for token, value in odds.items()]
        return log(
            word,
            llm("Go", word, logprobs=[{"token": word, "logprob": odds[word], "top_logprobs": top}]),
        )

    words = agentrr("bisect-divergence", run("approve"), run("decline"), code=1).words
    assert "gave 'decline' 47.0% and 'approve' 52.0%" in words


def test_a_changed_environment_is_shown_beside_a_difference_and_is_none_itself(agentrr):
    def run(version, answer):
        root = span(1, {"service.version": version}, end=99)
        return otlp(
            f"{version}-{answer}.jsonl",
            root,
            chat_span(2, [user("Go")], assistant(answer), parent=1),
        )

    agentrr("diff", run("1.0", "yes"), run("1.1", "yes"))
    assert (
        "service.version 1.0 → 1.1"
        in agentrr("diff", run("1.0", "yes"), run("1.1", "no"), code=1).words
    )


def test_a_change_deep_in_a_long_text_is_shown_with_its_context(agentrr):
    filler = " ".join(f"word{n}" for n in range(2000))
    a, b = (
        [llm(f"{filler} never pay {word} invoices {filler}", "Yes")] for word in ("late", "early")
    )
    out = agentrr("diff", log("a", *a), log("b", *b), code=1)
    assert "never pay [-late-]{+early+} invoices" in out.words and len(out.out) < 1000


def test_sessions_whose_every_model_call_is_a_trace(agentrr):
    for name, score, answer in (("a", 720, "approve"), ("b", 580, "decline")):
        calls = [
            s
            for s in conversation((*SCORE[:3], {"score": score}), answer=answer)
            if s["kind"] == "llm"
        ]
        steps = [
            s | {"run_id": f"{name}{n}", "session_id": name, "time": T + n}
            for n, s in enumerate(calls)
        ]
        agentrr("ingest", log(name, *steps))
    found = agentrr.json("bisect-divergence", "session:a", "session:b", code=1)
    assert origins(found) == [("tool:score", "tool_result")]
