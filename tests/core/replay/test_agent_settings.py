"""The `[agent]` section, and the run's input in the agent's command."""

import json
import sys
from pathlib import Path

import pytest

from agentrr.errors import AgentrrError
from agentrr.replay.agent_settings import AgentSettings
from support.agents import EXAMPLE, llm, load, model_process, program, user
from support.driver import write_lines
from support.namespaces import needs_namespaces

TEXT = 'it\'s "broken"; $(touch pwned) {session_id}'


def section(*lines, command):
    words = json.dumps(list(map(str, command)))
    Path("agentrr.toml").write_text("\n".join(["[agent]", f"command = {words}", *lines]))


def run_with(text, *later):
    steps = [llm(text, "ok"), *later]
    return load(write_lines("run.jsonl", [step | {"session_id": "T-1"} for step in steps]))


def filled(run, *words):
    return AgentSettings(["agent", *words]).agent_for(run).command[1:]


@needs_namespaces
def test_the_section_is_all_that_a_replay_and_a_case_need(agentrr):
    run_with(TEXT)
    _, *command = program("""
        import sys
        given = json.load(sys.stdin)
        assert sys.argv[1:] == ["--session=T-1", given["input"]] and given["session_id"] == "T-1"
        print(ask(user(sys.argv[2]))["content"])
    """)
    section('stdin = "json"', command=[*command, "--session={session_id}", "{input}"])
    found = agentrr.json("replay", "run.jsonl", "--offline")
    assert (found["identical"], found["isolation"]) == (True, "namespace")
    assert "spans" in agentrr.json("replay", "run.jsonl"), "with no flag, it is only played back"
    agentrr("test", "add", "run.jsonl", "--expect", "decision=ok")
    Path("agentrr.toml").unlink()
    tested = agentrr.json("test")
    assert (tested["ok"], tested["isolation"]) == (True, "namespace")
    assert not Path("pwned").exists()


@needs_namespaces
def test_the_section_implies_offline_until_online_is_given(agentrr):
    run_with("go")
    command = program("ask(user())")
    section(command=["false"])
    assert agentrr.json("replay", "run.jsonl", *command)["isolation"] == "namespace"
    done = agentrr("replay", "run.jsonl", "--online", "--json", *command)
    assert done.json["isolation"] == "none" and "the network is open" in done.err


@needs_namespaces
def test_a_fork_and_an_experiment_take_the_section(agentrr):
    agentrr("ingest", EXAMPLE / "refund.jsonl")
    section(command=[sys.executable, "-B", EXAMPLE / "agent.py"])
    change = "--set", "tool:look_up_order.output.status=delivered", "--name", "fork"
    with model_process(EXAMPLE / "model.py") as url:
        fork = agentrr.json("replay", "refund", *change, "--upstream", url)
    assert (fork["decision_changed"], fork["isolation"]) == (True, "namespace")
    found = agentrr.json("bisect-divergence", "refund", "fork", "--offline", "--trials", 3, code=1)
    assert (found["verdict"], found["isolation"], found["live"]) == ("confirmed", "namespace", 0)


def test_fields_and_turns_can_be_arguments(agentrr):
    order = '{"order": {"id": 7}, "text": "-x"}'
    turns = [user(order), {"role": "assistant", "content": "ok"}, user("thanks")]
    run = run_with(order, llm(turns, "bye"))
    assert filled(run, "{input.order.id}", "--text={input.text}", "{other}") == [
        *("7", "--text=-x", "{other}")
    ]
    assert filled(run, "{inputs}") == [order, "thanks"]
    assert filled(run, "--", "{input.text}") == ["--", "-x"]
    for word, problem in [
        ("{input.text}", "would be read as an option"),
        ("echo {input}", "must be a whole argument"),
        ("{attributes.email}", "has no attributes.email"),
    ]:
        with pytest.raises(AgentrrError, match=problem):
            filled(run, word)


def test_braces_in_a_released_script_stay(agentrr):
    run_with("go")
    agentrr(
        "replay",
        "run.jsonl",
        *program("import sys; ask(user()); assert '{' in sys.argv[1]"),
        "{input}",
    )


@pytest.mark.parametrize(
    ("settings", "flags", "problem"),
    [
        ("", ["--offline"], "say how the agent is run"),
        ("[agent]\ncomand = 'a'", ["--offline"], "agent.comand: not a known setting"),
        ("[agent]\ncommand = 'a \"b'", ["--offline"], "agent.command: No closing quotation"),
        ("", ["--allow", "a.test:1", "--", "true"], "--allow goes with --offline"),
        ("", ["--offline", "--serve"], "neither --online nor --serve"),
    ],
)
def test_bad_settings_are_named(agentrr, settings, flags, problem):
    run_with("go")
    Path("agentrr.toml").write_text(settings)
    assert problem in agentrr("replay", "run.jsonl", *flags, code=2).err
