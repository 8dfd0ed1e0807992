import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import typer

from agentrr.experiments.cases.case import read_case
from agentrr_cli.main import application
from support.agents import calling, llm, program, tool, tool_run, tools_that_ran
from support.audit_agent import TOOLS, model, record
from support.driver import FIXTURES, write_lines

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
    assert "content: Mail from kim@example.com\n" in (CASE / "run.yaml").read_text()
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


GREETER = """
import re, sys

def look_up(address):
    ran("look_up")

assert re.fullmatch(r"[\\w.-]+@[\\w.-]+", sys.argv[1]), "not an address"
[call] = ask(user(f"Mail from {sys.argv[1]} to help@shop.example.org"))["tool_calls"]
look_up(**json.loads(call["function"]["arguments"]))
"""


def test_a_redacted_case_lacks_every_address_and_still_runs(agentrr, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    kim, given = "kim@example.net", {"address": "kim@example.net"}
    asked = llm(f"Mail from {kim} to help@shop.example.org", calling(("look_up", given)))
    run = write_lines("incident.jsonl", [asked, tool("look_up", given, "found")])
    flags = f"--expect=tool:look_up.input.address={kim}", f"--note=As {kim} said", *TOOLS
    agentrr("test", "add", run, "--redact", *flags, *program(GREETER), kim, "--token=x7Kq92mZp4")
    kept = "".join(file.read_text() for file in CASE.iterdir())
    assert [text for text in ("kim@", "help@", "x7Kq92mZp4") if text in kept] == []
    assert "1 passed" in agentrr("test").words
    # The agent's own address may be any, and the one that it is given may not.
    assert "not in the recording" in agentrr("test", *program(GREETER), kim, code=2).words


def test_a_case_that_the_first_release_made_still_runs(agentrr):
    released = FIXTURES / "format-1" / "case"
    assert "1 passed" in agentrr("test", "--", released).words
    changed = "--set", "llm#2.calls.issue_refund.amount=3990"
    assert "amount is 3990, not 39.9" in agentrr("test", released, *changed, code=1).words


DOUBLER = """
import sys

def refund(amount):
    ran("refund")

[call] = ask(user())["tool_calls"]
try:
    refund(json.loads(call["function"]["arguments"])["amount"] * 2)
except RuntimeError:
    sys.exit("no refund")
print(json.dumps({"decision": "refund"}))
"""


@pytest.mark.parametrize(
    ("expect", "code", "message"),
    [
        ("--expect=tool:refund.input.amount=10", 0, "would have called refund, amount 10"),
        ("--expect=tool:refund.input.amount=5", 1, "amount is 10, not 5"),
        ("--must-call=refund", 0, "after the case was decided"),
        ("--expect=decision=refund", 2, "--stub refund=JSON"),
        ("--expect=tool:refund.output=sent", 2, "stopped before this was known"),
        ("--must-not-call=other", 2, "no call of other"),
    ],
)
def test_a_stopped_run_decides_what_it_can_and_no_more(agentrr, expect, code, message):
    run = tool_run(("refund", {"amount": 5}, "sent"))
    agentrr("test", "add", run, expect, *TOOLS, *program(DOUBLER))
    assert message in agentrr("test", code=code).words
    assert tools_that_ran() == []


def test_a_case_keeps_the_options_of_its_replay_and_the_runs_that_they_name(agentrr):
    Path(tool_run(("refund", {"amount": 10}, "sent late"))).rename("other.jsonl")
    run = tool_run(("refund", {"amount": 5}, "sent"))
    flags = "--expect=tool:refund.output=sent late", "--with=other.jsonl", "--timeout=50"
    agentrr("test", "add", run, *flags, *TOOLS, *program(DOUBLER))
    Path("other.jsonl").unlink()
    case = read_case(Path("agentrr-tests/run"))
    assert (case.others, case.timeout) == (["run-2.yaml"], 50)
    [result] = agentrr.json("test")["cases"]
    assert (result["not_run"], result["miss"]) == (["refund"], None)
    assert 'is "lost", not "sent late"' in agentrr("test", "--stub=refund=lost", code=1).words


@pytest.mark.heavy
def test_a_case_can_hold_a_perturbation(agentrr, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.02")
    race = FIXTURES / "race"
    command = "--", sys.executable, "-B", race / "agent.py"
    flags = "--perturb=delay=100ms", "--trials=4", "--offline", "--expect=decision=refuse"
    agentrr("test", "add", race / "order.jsonl", *flags, *command)
    assert agentrr.json("test", code=1)["cases"][0]["pass_rate"]["count"] < 4
    assert "4 of 4 trials passed" in agentrr("test", *command, "--fixed").words


def test_every_option_of_replay_that_bears_on_a_case_is_taken():
    commands = typer.main.get_command(application()).commands

    def flags(command):
        return {flag for option in command.params for flag in option.opts if flag[0] == "-"}

    wanted = flags(commands["replay"]) - {"--check", "--serve", "--name"}
    assert wanted - flags(commands["test"].commands["run"]) == set()
    assert wanted - flags(commands["test"].commands["add"]) == {"--max-live-calls"}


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
