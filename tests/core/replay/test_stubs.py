"""Stubs, and the call that an agent would have made, on the example agent."""

import json
from pathlib import Path

import pytest

from support.agents import AGENT, EXAMPLE, llm, model_process, program, tools_that_ran
from support.driver import write_lines
from support.namespaces import needs_namespaces

RUN = ["--tools", "shop", "--", *AGENT]
BROKEN = "--set", "tool:look_up_order.output.status=arrived broken"
REFUND = {"tool": "issue_refund", "arguments": {"order_id": "A-17", "amount": 39.9}}


@pytest.fixture(scope="module")
def live():
    with model_process(EXAMPLE / "model.py") as url:
        yield "--upstream", url


@pytest.fixture
def refused(agentrr, live):
    """A run that never called issue_refund, beside the example's, which did."""
    agentrr("ingest", EXAMPLE / "refund.jsonl")
    edit = "--set", "tool:look_up_order.output.status=delivered"
    agentrr("replay", "refund", *edit, "--name", "refused", *live, *RUN)
    yield "refused"
    assert not Path("ledger.txt").exists()


def test_with_no_stub_the_attempted_call_is_the_result(agentrr, refused, live):
    words = agentrr("replay", refused, *BROKEN, *live, *RUN, code=1).words
    assert "refused would have called issue_refund, order_id A-17, amount 39.9." in words
    assert "--stub issue_refund=JSON" in words
    fork = agentrr.json("replay", refused, *BROKEN, *live, *RUN, code=1)
    assert (fork["attempted"], fork["decision_changed"]) == ([REFUND], True)


def test_a_live_reply_that_is_held_back_shows_its_call_too(agentrr, refused, live):
    one_tool = "--tool", "look_up_order=shop:look_up_order", "--", *AGENT
    fork = agentrr.json("replay", refused, *BROKEN, *live, *one_tool, code=1)
    assert (fork["misses"][0]["reason"], fork["attempted"]) == ("no_stand_in", [REFUND])


def test_a_stub_lets_a_fork_go_on_past_a_new_write(agentrr, refused, live):
    stub = "--stub", 'issue_refund={"refunded": true}'
    fork = agentrr.json("replay", refused, *BROKEN, *stub, *live, *RUN)
    assert (fork["decision_changed"], fork["stubbed"], fork["attempted"]) == (True, 1, [])
    assert json.loads(fork["outcome"])["decision"] == "refund"
    [step] = [s for s in agentrr.json("show", "refused-fork")["steps"] if "issue" in s["step"]]
    assert step["provenance"] == "stubbed"


def test_steps_that_only_the_other_run_has_can_be_taken(agentrr, refused):
    labels = "llm#2", "tool:issue_refund", "llm#3"
    fork = agentrr.json("replay", refused, *(f"--take={label}=refund" for label in labels), *RUN)
    assert (fork["decision_changed"], fork["borrowed"], fork["live"]) == (True, 3, 0)
    never_asked = agentrr.json("replay", refused, "--take=tool:issue_refund=refund", *RUN, code=2)
    assert never_asked["unapplied"] == ["tool:issue_refund"]


def test_a_stub_wins_over_the_recording_and_the_replay_says_so(agentrr):
    stub = "--stub", 'look_up_order={"status": "lost"}'
    found = agentrr.json("replay", EXAMPLE / "refund.jsonl", *stub, "--", *AGENT, code=1)
    assert (found["identical"], found["stubbed"]) == (False, 1)
    assert found["misses"][0]["step"] == "tool:look_up_order"


def test_a_function_that_the_run_never_called_can_have_a_stub(agentrr):
    run = write_lines("run.jsonl", [llm("go", "done")])
    command = program("def pay(amount):\n    ran('pay')\nask(user())\nprint(pay(5))")
    done = agentrr("replay", run, "--stub", "pay=paid", *command, code=1)
    assert "only a stub could answer" in done.words and "Stubbed 1 (pay)" in done.words
    assert tools_that_ran() == []


@needs_namespaces
def test_an_http_stub_answers_its_method_and_path_only(agentrr, capfd):
    run = write_lines("run.jsonl", [llm("go", "done")])
    command = program("""
        ask(user())
        print(json.load(urllib.request.urlopen("https://mail.test/emails", b"to=you"))["id"])
        try:
            urllib.request.urlopen("https://mail.test/emails")
        except OSError as error:
            print(error.code)
    """)
    stub = "--stub", 'POST mail.test/emails={"id": "a=1"}'
    found = agentrr.json("replay", run, "--offline", *stub, *command)
    assert capfd.readouterr().err.split() == ["a=1", "403"]
    methods = [[entry["method"] for entry in found[key]] for key in ("stubbed_requests", "blocked")]
    assert (methods, found["live"]) == ([["POST"], ["GET"]], 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--stub", "issue_refund"], "TOOL=JSON"),
        (["--stub", "issue_refund={ok: true}"], "is not JSON"),
        (["--stub", "isue_refund={}"], "the run's are issue_refund, look_up_order"),
        (["--stub", "POST mail.test/emails={}"], "needs --offline"),
        (["--stub", "issue_refund={}", "--live-tools", "issue_refund"], "named by both"),
    ],
)
def test_a_stub_that_cannot_work_is_refused(agentrr, flags, message):
    assert message in agentrr("replay", EXAMPLE / "refund.jsonl", *flags, *RUN, code=2).err
