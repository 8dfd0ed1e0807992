import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from agentrr.experiments.cases.case import read_case
from support.agents import calling, llm, program, tool, tools_that_ran
from support.audit_agent import TOOLS, model, record
from support.driver import write_lines

REFUNDER = """
def refund(amount):
    ran("refund")

[call] = ask(user("Mail from kim@example.com"))["tool_calls"]
amount = json.loads(call["function"]["arguments"])["amount"]
if amount > LIMIT:
    print(json.dumps({"decision": "escalate"}))
else:
    refund(amount)
    print(json.dumps({"decision": "refund"}))
"""
CASE = Path("agentrr-tests/incident")


def refunder(limit):
    return program(REFUNDER.replace("LIMIT", str(limit)))


@pytest.fixture
def incident(agentrr):
    """The model asked for a huge refund, and the agent's code let it through."""
    asked = llm("Mail from kim@example.com", calling(("refund", {"amount": 9000})))
    ended = {"run_id": "r", "kind": "outcome", "output": {"decision": "refund"}}
    agentrr(
        "ingest",
        write_lines("incident.jsonl", [asked, tool("refund", {"amount": 9000}, "sent"), ended]),
    )
    expect = ["--expect", "decision=escalate", "--expect", "llm#1.calls.refund.amount=9000"]
    flags = ["--must-not-call", "refund", "--note", 'A "huge" refund\x1b went out', *TOOLS]
    return ["test", "add", "incident", *expect, *flags, *refunder(10**6)]


def test_a_case_fails_on_the_broken_agent_and_passes_on_the_fixed_one(agentrr, incident):
    assert "holds production data" in agentrr(*incident).err
    assert not (CASE / "run" / "sources").exists()
    shutil.rmtree(".agentrr")
    words = agentrr("test", code=1).words
    assert "STILL OPEN incident" in words and "it called refund" in words
    assert 'decision is "refund", not "escalate"' in words
    agentrr("test", "--allow-open")
    refunder(500)
    assert "1 passed, 0 failed" in agentrr("test").words

    file = CASE / "case.toml"
    file.write_text(file.read_text().replace('status = "open"', 'status = "fixed"'))
    refunder(10**6)
    [case] = agentrr.json("test", CASE, "--allow-open", "--junit", "out.xml", code=1)["cases"]
    assert (case["status"], case["regression"]) == ("failed", True)
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert suite.find("testcase/failure").get("type") == "regression"
    assert tools_that_ran() == []


def test_expected_values_survive_the_case_file(agentrr, incident):
    value = {"a.b": [1.5, {"c": 'é"\n\x7f'}], "": 2**70}
    agentrr(*incident[:3], "--expect", f"nested={json.dumps(value)}", *incident[3:])
    case = read_case(CASE)
    assert (case.expect.equal["nested"], case.note) == (value, 'A "huge" refund\x1b went out')
    null = "--name", "other", "--expect", "reason=null"
    assert "no null" in agentrr(*incident[:3], *null, *incident[3:], code=2).err


def test_a_case_runs_from_any_folder(agentrr, incident, monkeypatch):
    agentrr(*incident)
    refunder(500)
    monkeypatch.chdir(CASE)
    agentrr("test", "case.toml")


def test_a_redacted_case_lacks_the_address(agentrr, incident, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("HOME", str(tmp_path))
    agentrr(*incident[:3], "--redact", *incident[3:])
    shown = agentrr("show", CASE / "run", "--step", "llm#1").out
    assert "Mail from" in shown and "kim@example.com" not in shown
    agentrr("verify", CASE / "run")


def test_what_cannot_be_decided_is_never_a_pass(agentrr, incident):
    assert "no case" in agentrr("test", code=2).err
    assert "--expect" in agentrr("test", "add", "incident", "--", "true", code=2).err
    agentrr(*incident)
    Path("agent.py").write_text(Path("agent.py").read_text().replace("Mail from", "Note from"))
    assert "--upstream" in agentrr("test", code=2).words
    (CASE / "case.toml").write_text('command = ["true"]\n[expect]\ncall = ["x"]\n')
    assert "expect.call: not a known setting" in agentrr("test", code=2).words


def test_against_a_live_model_with_a_threshold(agentrr):
    answers = iter([True, *[False, False, False, True] * 2])
    with model(lambda *_: next(answers), 1) as (url, _):
        command = record(agentrr, url, "run")
        expect = "--expect", "decision=accept", "--must-call", "balance"
        agentrr("test", "add", "run", *expect, *TOOLS, *command)
        live = "test", "--upstream", url, "--trials", 4
        found = agentrr.json(*live, code=1)
        assert (found["cases"][0]["pass_rate"]["count"], found["live"]) == (3, 8)
        assert "3 of 4 trials passed" in agentrr(*live, "--min-pass-rate", 0.75).words
    assert tools_that_ran() == []


PAYER = """
def pay():
    ran("pay")

ask(user())
ENDING
"""


@pytest.mark.parametrize(
    ("ending", "flags", "code", "message"),
    [
        ("print('APPROVED')", TOOLS, 0, "passed"),
        ("print('DECLINED')", TOOLS, 1, 'decision is "DECLINED"'),
        ("exec('try: pay()\\nexcept RuntimeError: pass')", TOOLS, 1, "it called pay"),
        ("print('Done')", [], 2, "pay has no stand-in"),
    ],
)
def test_what_the_agents_own_code_does_counts(agentrr, ending, flags, code, message):
    run = write_lines("run.jsonl", [llm("go", '{"decision": "approve"}')])
    expect = "--expect", "decision=approve", "--must-not-call", "pay"
    agentrr("test", "add", run, *expect, *flags, *program(PAYER.replace("ENDING", ending)))
    assert message in agentrr("test", code=code).words
    assert tools_that_ran() == []
