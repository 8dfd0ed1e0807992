"""The conversations that frameworks save."""

import json
from pathlib import Path

import pytest

from support.bike_rental import ANSWER, assert_is_the_booking, labels, result_of, run_of, sample
from support.reading import FORMATS, read, said, step

pytestmark = pytest.mark.usefixtures("agentrr")


@pytest.mark.parametrize(
    "name",
    [
        *("adk/session.json", "adk/confirmed.json", "adk/events-table.csv", "atif/trajectory.json"),
        *("pydantic-ai/messages.json", "langgraph/state.json", "langgraph/history.json"),
        "langgraph/local.json",
    ],
)
def test_each_sample_is_the_booking(name):
    (run,) = read((FORMATS / name).read_bytes(), Path("export")).runs
    assert_is_the_booking(run)
    assert run.session_id


def event(author, text=None, invocation="i", **fields):
    content = text and {"role": "user" if author == "user" else "model", "parts": [{"text": text}]}
    return {"author": author, "invocationId": invocation, "content": content} | fields


def test_adk_events_without_their_session():
    events = sample("adk/confirmed.json")["events"]
    assert_is_the_booking(run_of(events))
    named = [e | {"name": f"projects/p/sessions/42/events/{e['id']}"} for e in events]
    run = run_of({"sessionEvents": named[::-1]})
    assert_is_the_booking(run)
    assert (run.session_id, run.steps[0].agent) == ("42", "desk")


def test_adk_state_and_confirmation():
    session = sample("adk/confirmed.json")
    run = run_of(session)
    assert step(run, "tool:book_bike").error is None
    assert step(run, "guardrail:adk_request_confirmation#2").output == '{"confirmed":true}'
    assert step(run, "state:state").output == '{"booked":12}'
    waiting = run_of(session | {"events": session["events"][:6]})
    assert step(waiting, "tool:book_bike").gaps == ("paused",)


def test_adk_streams_errors_and_rewinds():
    run = run_of(
        event("user", "Book 7", "first"),
        event("desk", "Ta", "first", partial=True),
        event("desk", "Taken", "first", actions={"stateDelta": {"answer": "Taken"}}),
        event("user", actions={"rewindBeforeInvocationId": "first"}),
        event("user", "Book 12"),
        event("desk", errorCode="RESOURCE_EXHAUSTED", errorMessage="Quota"),
        event("desk", "Boo", partial=True),
        event("desk", "ked", partial=True),
    )
    first, failed, cut = run.steps
    assert [part.content for part in first.reply] == ["Taken"]
    assert (failed.error, said(cut)) == ("Quota", [("user", "Book 12")])
    assert ([part.content for part in cut.reply], cut.gaps) == (["Boo", "ked"], ("cut_output",))


def test_a_listed_adk_session_says_what_it_lacks():
    assert "fetch it" in result_of(sample("adk/session.json") | {"events": []}).rejects[0]


def test_pydantic_ai_lists_in_every_framing():
    messages = sample("pydantic-ai/messages.json")
    row = {"id": "ticket-9", "shop": "quay", "blob": json.dumps(messages)}
    for documents in (messages, [[messages]], [row]):
        assert_is_the_booking(run := run_of(*documents))
    assert (run.name, run.attributes["shop"]) == ("ticket-9", "quay")
    assert [len(run.steps) for run in result_of(messages, messages[:2]).runs] == [5, 2]


def test_pydantic_ai_sends_only_the_latest_instructions():
    messages = sample("pydantic-ai/messages.json")
    messages[4]["instructions"] = "Now confirm."
    run = run_of(messages)
    assert said(step(run, "llm#2"))[0] == ("system", messages[0]["instructions"])
    assert [m for m in said(step(run, "llm#3")) if m[0] == "system"] == [("system", "Now confirm.")]


@pytest.mark.parametrize("failure", [{"part_kind": "retry-prompt"}, {"outcome": "retried"}])
def test_pydantic_ai_retries_and_structured_answers(failure):
    messages = sample("pydantic-ai/messages.json")[:5]
    messages[2]["parts"][0] |= failure | {"content": "No such bike"}
    messages[3]["parts"][0]["tool_name"] = "Booking"
    messages[4]["parts"][0] |= {"tool_name": "Booking", "content": "Final result processed."}
    run = run_of(messages)
    assert labels(run) == ["llm#1", "tool:check_bike", "llm#2"]
    assert (run.steps[1].error, run.outcome) == ("No such bike", '{"bike": 12}')


def test_langgraph_threads_snapshots_and_checkpoints():
    values = sample("langgraph/state.json")["values"]
    config = {"configurable": {"thread_id": "t-1", "checkpoint_id": "c"}}
    channels = values | {"branch:to:agent": None}
    assert_is_the_booking(run_of({"channel_values": channels, "channel_versions": {}}))
    for document in (
        [{"thread_id": "t-1", "status": "idle", "values": values}],
        {"values": values, "next": [], "tasks": [], "config": config},
    ):
        assert_is_the_booking(run := run_of(document))
        assert run.name == run.session_id == "t-1"


def test_langgraphs_other_keys_are_in_the_outcome_and_their_changes_are_steps():
    history = sample("langgraph/history.json")
    for state in history[:2]:
        state["values"]["deposit"] = 50
    run = run_of(history)
    assert json.loads(run.outcome) == {"deposit": 50, "message": ANSWER}
    assert [span.output for span in run.steps if span.kind == "state"] == ['{"deposit":50}']


def test_langgraph_history_keeps_what_was_trimmed_and_each_branch():
    history = sample("langgraph/history.json")
    for state in history[:2]:
        del state["values"]["messages"][1:3]
    run = run_of(history)
    assert labels(run) == ["llm#1", "tool:check_bike", "llm#2", "tool:book_bike", "llm#3"]
    assert [role for role, _ in said(run.steps[-1])] == ["user", "assistant", "tool"]
    assert json.loads(step(run, "tool:book_bike").output) == {"booking": "BK-7012"}
    fork = json.loads(json.dumps(history[0]).replace(ANSWER, "Sorry."))
    fork["checkpoint"]["checkpoint_id"] = "fork"
    assert {run.outcome for run in result_of([fork, *history]).runs} == {ANSWER, "Sorry."}


def test_a_langgraph_thread_that_waits_or_failed():
    state = sample("langgraph/history.json")[2] | {"interrupts": [{"value": "Book it?"}]}
    assert step(run_of(state), "tool:book_bike").gaps == ("paused",)
    state["tasks"][0]["error"] = "KeyError('bike')"
    assert run_of(state).error == "KeyError('bike')"
    assert run_of(state | {"tasks": [["id", "tools", [], "timeout"]]}).error == "timeout"


def test_langgraph_messages_saved_as_reprs_are_refused():
    state = sample("langgraph/state.json")
    state["values"]["messages"] = ["content='Hi' additional_kwargs={} response_metadata={}"]
    assert "model_dump" in result_of(state).rejects[0]


def test_atif_sub_agents_embedded_and_elsewhere():
    outer, inner = sample("atif/trajectory.json"), sample("atif/trajectory.json")
    inner |= {"trajectory_id": "inner", "agent": {"name": "rack"}}
    inner["steps"] = [{"source": "user", "message": "12?"}, {"source": "agent", "message": "Free"}]
    result = outer["steps"][2]["observation"]["results"][0]
    result["subagent_trajectory_ref"] = [{"trajectory_id": "inner", "trajectory_path": "in.json"}]
    run = run_of(outer | {"subagent_trajectories": [inner]})
    assert [span.agent for span in run.steps if span.kind == "llm"] == [
        "desk",
        "rack",
        *["desk"] * 2,
    ]
    assert (run.outcome, run.gaps) == (ANSWER, ())
    alone = run_of(outer)
    assert (alone.gaps, alone.attributes["other_files"]) == (("partial",), ["in.json"])


def test_atif_copied_context_and_dispatches_are_no_model_calls():
    trajectory = sample("atif/trajectory.json")
    trajectory["steps"][2]["is_copied_context"] = True
    trajectory["steps"][3]["llm_call_count"] = 0
    del trajectory["steps"][3]["observation"]["results"][0]["source_call_id"]
    tool, call = run_of(trajectory).steps
    assert (tool.title, tool.output) == ("book_bike", '{"booking": "BK-7012"}')
    assert "north gate" in said(call)[3][1]
