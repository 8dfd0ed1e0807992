"""Answers, hand-offs and pauses, which traces record much as they do calls and failures."""

import json

import pytest

from support.driver import write_lines
from support.refund import ingested
from support.traces import assistant, chat_span, otlp, result, span, tool_span, user

ANSWER = {"verdict": "cover", "payout": 80}
ASK = [user("Is my bike covered?")]


def run_of(agentrr, *spans):
    return ingested(agentrr, otlp("trace.jsonl", *spans))[1]


def ending_in(agentrr, name, returned):
    root = span(1, {"output.value": json.dumps(returned)} if returned else {}, end=99)
    return run_of(agentrr, root, chat_span(2, ASK, assistant(None, ("c", name, ANSWER)), parent=1))


@pytest.mark.parametrize(
    "returned",
    [
        ANSWER,
        {"tier": "gold", "final_response": ANSWER | {"note": None}},
        {"tier": "gold", "structured_response": ANSWER | {"payout": 80.0, "currency": "EUR"}},
    ],
)
def test_a_call_whose_arguments_the_program_returned_is_the_answer(agentrr, returned):
    run = ending_in(agentrr, "Ruling", returned)
    assert (json.loads(run.outcome), run.gaps, run.steps[0].calls) == (ANSWER, (), [])


@pytest.mark.parametrize(
    "returned",
    [
        None,
        "Paid.",
        ANSWER | {"status": "paid"},
        {"output": ANSWER | {"status": "paid"}},
        {"pending": ANSWER},
        {"structured_response": ANSWER | {"payout": 0}},
    ],
)
def test_a_last_call_whose_result_was_lost_is_not(agentrr, returned):
    [step] = ending_in(agentrr, "PayClaim", returned).steps
    assert (step.gaps, len(step.calls)) == (("unanswered_call",), 1)


def test_a_tool_that_ran_and_echoed_its_arguments_stays_a_tool(agentrr):
    text = json.dumps(ANSWER)
    run = run_of(
        agentrr,
        span(1, {"output.value": text}, end=99),
        chat_span(2, ASK, assistant(None, ("c", "pay", ANSWER)), parent=1),
        tool_span(3, "pay", text, text, parent=1),
    )
    assert [step.step for step in run.steps] == ["llm#1", "tool:pay"]


def test_a_frameworks_receipt_marks_the_answer(agentrr):
    reply = assistant(None, ("c", "Ruling", ANSWER))
    receipt = "Successfully validated Ruling structured output"
    run = run_of(agentrr, chat_span(1, ASK, reply), tool_span(2, "Ruling", "{}", receipt))
    assert (json.loads(run.outcome), len(run.steps), run.gaps) == (ANSWER, 1, ())

    messages = [*ASK, reply, result("c", "Returning structured response: verdict='cover'")]
    agentrr("ingest", write_lines("thread.json", [{"messages": messages}]))
    shown = agentrr.json("show", "thread")
    assert (json.loads(shown["outcome"]), shown["gaps"]) == (ANSWER, [])


@pytest.mark.parametrize("name", ["transfer_to_claims", "ask_an_expert"])
def test_a_handoff_is_one_step(agentrr, name):
    reply = assistant(None, ("c", name, {}))
    handoff = {"openinference.span.kind": "TOOL", "input.value": "Desk", "output.value": "Claims"}
    run = run_of(
        agentrr,
        chat_span(1, ASK, reply),
        span(2, handoff, name="handoff to Claims"),
        chat_span(3, [*ASK, reply, result("c", {"assistant": "Claims"})], assistant("Yes.")),
    )
    _, step, _ = run.steps
    assert (step.step, step.input, step.caller) == (f"tool:{name}", "{}", 0)
    assert (step.output, step.attributes["to_agent"]) == ('{"assistant": "Claims"}', "Claims")


def test_results_with_no_ids_answer_the_calls_in_order(agentrr):
    reply = assistant(None, ("a", "policy", {}), ("b", "claims", {}))
    results = [{"role": "tool", "content": text} for text in ("active", "none")]
    run = run_of(
        agentrr, chat_span(1, ASK, reply), chat_span(2, [*ASK, reply, *results], assistant("Yes."))
    )
    assert [(s.title, s.output) for s in run.steps[1:3]] == [
        ("policy", "active"),
        ("claims", "none"),
    ]


def test_litellms_results_keep_their_ids(agentrr):
    reply = assistant(None, ("a", "policy", {}), ("b", "claims", {}))
    body = {"messages": [*ASK, reply, result("b", "none"), result("a", "active")]}
    values = {"openinference.span.kind": "LLM", "input.value": json.dumps(body)}
    flattened = {"llm.input_messages.0.message.role": "tool"}
    run = run_of(agentrr, chat_span(1, ASK, reply), span(2, values | flattened))
    assert [step.output for step in run.steps[1:3]] == ["active", "none"]


@pytest.mark.parametrize(
    ("status", "raised", "is_pause"),
    [
        ({"code": 2, "message": "GraphInterrupt((Interrupt(value='Pay?'),))"}, None, True),
        ({"code": 2, "message": "(Interrupt(value='Pay?'),)"}, None, True),
        ({"code": 1}, "langgraph.errors.GraphInterrupt", True),
        ({"code": 2}, "pydantic_ai.exceptions.ApprovalRequired", True),
        ({"code": 2}, "KeyboardInterrupt", False),
        ({"code": 2, "message": "Interrupted system call"}, None, False),
    ],
)
def test_a_pause_is_no_failure(agentrr, status, raised, is_pause):
    kind = [{"key": "exception.type", "value": {"stringValue": raised}}]
    ended = {"status": status, "events": [{"name": "exception", "attributes": kind}] * bool(raised)}
    tool = {"gen_ai.tool.name": "pay", "gen_ai.tool.call.arguments": "{}"}
    run = run_of(agentrr, span(1, end=99, **ended), span(2, tool, parent=1, **ended))
    [step] = run.steps
    assert (run.error is None, step.error is None) == (is_pause, is_pause)
    assert step.gaps == (("paused",) if is_pause else ())
