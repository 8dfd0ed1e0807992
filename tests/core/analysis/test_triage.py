"""The triage command: ranks, lists, gates and a team's own patterns."""

import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from agentrr_formats.readers.logs import step_log
from support.traffic import START, ingest, many, run, tool

OWN = """
[[triage.patterns]]
name = "big_loan"
description = "lent over 100"
sql = '''SELECT run_id, step, input->>'currency' AS detail FROM steps
    WHERE name = 'lend' AND (input->>'amount')::INT > 100 -- the limit'''

[[triage.patterns]]
name = "declined"
where = "outcome->>'decision' = 'decline'"
"""


@pytest.fixture
def day(agentrr):
    ingest(
        agentrr,
        many(4, "good", tool("policies", ["a"]), at=0, region="us"),
        *(run(f"empty-{n}", tool("policies", []), at=60 * n, region="eu") for n in range(1, 5)),
        run("busy", tool("lend", error="busy", amount=1), outcome="decline", at=9, region="us"),
        run("big", tool("lend", "ok", amount=500, currency="EUR"), at=10, region="us"),
    )
    return agentrr


def test_groups_are_ranked_with_their_share_times_and_examples(day):
    report = day.json("triage")
    assert (report["runs"], report["failed_runs"]) == (10, 5)
    empty, busy = report["failures"]
    assert (empty["pattern"], empty["runs"], empty["share"]) == ("empty_result", 4, 0.4)
    assert (empty["first_ns"], empty["last_ns"]) == ((START + 60) * 10**9, (START + 240) * 10**9)
    assert [hit["name"] for hit in empty["examples"]] == ["empty-4", "empty-3", "empty-2"]
    assert (busy["message"], busy["recovered"], empty["recovered"]) == ("busy", 0, None)
    result = day("triage", "--limit", "1")
    assert "5 of 10 runs (50%) show a failure" in result.words
    assert "policies came back empty, and the agent answered anyway" in result.words
    assert "1 more group of at most 1 run" in result.words
    assert "tool:policies" in day(*shlex.split(result.out.split("Next: ")[1])[1:]).out


def test_the_printed_command_lists_the_group_within_the_same_choice_of_runs(day):
    # Among these runs alone the tool is always empty: what is usual comes from the store.
    [group] = day.json("triage", "--where", "name > 'empty-1' AND name < 'f'")["failures"]
    listed = day.json(*shlex.split(group["command"])[1:])["runs"]
    assert [(hit["name"], hit["step"]) for hit in listed] == [
        (f"empty-{n}", "tool:policies") for n in (2, 3, 4)
    ]
    assert len(day("triage", "--list", "any").out.splitlines()) == 1 + 5


def test_fail_on(day):
    assert day.json("triage", "--fail-on", "loop,tool-error", code=1)["failed_on"] == ["tool_error"]
    day("triage", "--fail-on", "tool_error", "--where", "attributes->>'region' = 'eu'")
    assert "lop is not a pattern" in day("triage", "--fail-on", "lop", code=2).err
    assert "no run matches" in day("triage", "--fail-on", "any", "--where", "false", code=2).err
    assert "--where: " in day("triage", "--where", "nonsense = 1", code=2).err


def test_an_empty_store_passes_no_gate(agentrr):
    assert "holds no runs" in agentrr("triage", "--fail-on", "any", code=2).err


def test_custom_patterns(day):
    Path("agentrr.toml").write_text(OWN)
    report = day.json("triage", "--fail-on", "big_loan", code=1)
    own = {g["pattern"]: (g["title"], g["examples"][0]["name"]) for g in report["failures"]}
    assert own["big_loan"] == ("lent over 100: EUR", "big")
    assert own["declined"] == ("declined", "busy")
    assert (report["settings"], report["failed_runs"]) == ("agentrr.toml", 6)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('name = "x"\nsql = "SELECT 1"', "pattern x: its SELECT must have a run_id"),
        ('name = "x"\nsql = "DROP VIEW runs"', "pattern x: queries are read-only"),
        ('name = "loop"\nwhere = "true"', "that name is taken"),
        ('name = "x"', "give either sql"),
    ],
)
def test_a_wrong_pattern_is_named(day, body, message):
    Path("agentrr.toml").write_text(f"[[triage.patterns]]\n{body}")
    assert message in day("triage", code=2).err


def test_text_from_a_trace_stays_text(agentrr):
    name = "x'); DROP\x1b[2J[/b]\ud83d"
    deep = "[" * 100_000 + "]" * 100_000
    ingest(
        agentrr,
        run("r", *[tool(name, error="cut \ud83d \x1b[31m")] * 3, tool("t", deep), outcome=name),
        run("s", tool(name, {"documents": [], "\ud83d": float("nan")}), outcome=name),
    )
    groups = agentrr.json("triage")["failures"]
    assert {g["pattern"]: g["subject"] for g in groups}["loop"] == name
    for command in ("triage", "drift"):
        out = agentrr(command).out
        assert "\x1b" not in out and "DROP\\x1b[2J[/b]\\ud83d" in out


def test_forks_are_left_out_unless_asked_for(day, monkeypatch):
    read = step_log.draft_of
    monkeypatch.setattr(
        step_log, "draft_of", lambda *given: replace(read(*given), origin="forked", parent_run="p")
    )
    ingest(day, run("what-if", tool("lend", error="on purpose")), file="what-if.jsonl")
    for command in ("triage", "drift"):
        report = day.json(command, "--where", "name <> 'origin'")
        assert (report["runs"], report["forks_left_out"]) == (10, 1)
        assert day.json(command, "--include-forks")["runs"] == 11
    assert day.json("triage", "--where", "origin = 'forked'")["failed_runs"] == 1
    assert "--include-forks" in day("triage", "--where", "name = 'what-if'", code=2).err
    sides = "--baseline", "origin <> 'forked'", "--candidate", "origin = 'forked'"
    assert day.json("drift", *sides)["comparison"]["candidate"]["runs"] == 1
