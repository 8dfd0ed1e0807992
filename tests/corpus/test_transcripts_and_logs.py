"""Other people's transcripts and logs: their counts, their content, and the answers they give."""

from itertools import combinations

import pytest

from support.corpus import CORPUS, PUBLIC, public_files
from support.reading import counts, said, step, stored

LOGS = CORPUS / "logs"
REFUSED = {"inspect": "Inspect", "swe-agent": "SWE-agent"}


def listed(*formats):
    return [pytest.param(row, id=row["file"]) for row in public_files(*formats)]


@pytest.mark.parametrize("row", listed("tau-bench", "tau2-bench", "claude-code", "codex", "atif"))
def test_counts(agentrr, row):
    if row["file"].endswith(".labels.json"):
        assert "no known shape" in agentrr("ingest", PUBLIC / row["file"], code=2).err
        return
    report = agentrr.json("ingest", PUBLIC / row["file"])
    assert report["sources"][0]["format"] == row["format"]
    if row["runs"]:
        assert counts(report) == (*(int(row[k]) for k in ("runs", "llm_calls", "tool_calls")), 0)
    else:  # spliced to show record types, with many of the times blanked out
        assert all("is not a time" in record["reason"] for record in report["first_rejected"])


@pytest.mark.parametrize("row", listed(*REFUSED))
def test_refused_by_name(agentrr, row):
    assert (
        REFUSED[row["format"]]
        in agentrr("ingest", PUBLIC / row["file"], code=2).err.split(": ")[-1]
    )


def test_tau_bench_content(agentrr):
    agentrr("ingest", PUBLIC / "tau-bench" / "gpt-4o-airline-tasks-0-33.json")
    run = stored("task-0-trial-0")
    assert said(step(run, "llm#1"))[0][1].startswith("# Airline Agent Policy")
    assert run.input.startswith("Hi! I'm looking to book a flight from New York to Seattle")
    tool = step(run, "tool:get_user_details")
    assert tool.input == '{"user_id":"mia_li_3668"}'
    assert tool.output.startswith('{"name": {"first_name": "Mia"')
    assert (step(run, "llm#1").model, step(run, "llm#1").input_tokens) == (None, None)
    assert run.outcome.startswith("Your flight from New York (JFK) to Seattle (SEA)")
    assert run.attributes["reward"] == 0


def test_tau2_bench_content(agentrr):
    agentrr("ingest", PUBLIC / "tau2-bench" / "airline-gpt-4.1-1trial.json")
    run = stored("airline-task-13-trial-0")
    call, tool = step(run, "llm#1"), step(run, "tool:get_user_details")
    assert said(call)[1] == ("assistant", "Hi! How can I help you today?")
    assert (call.model, call.input_tokens, call.output_tokens) == ("gpt-4.1", 3346, 57)
    assert tool.input == '{"user_id":"james_lee_6136"}'
    assert tool.output.startswith('{"user_id": "james_lee_6136", "name"')
    assert run.outcome.startswith("Thank you for your confirmation.")
    assert run.attributes["reward"] == 1


def test_claude_code_content(agentrr):
    agentrr("ingest", PUBLIC / "claude-code")
    run = stored("agtrace")
    call, tool = step(run, "llm#1"), step(run, "tool:Bash#3")
    assert said(call)[0][1].startswith("add myapp directory")
    assert call.model == "claude-sonnet-4-5-20250929"
    assert (call.input_tokens, call.output_tokens) == (10 + 3893 + 12135, 436)
    assert "cd myapp && python3 hoge.py" in tool.input and tool.output == "2"
    assert run.outcome.startswith("Perfect! The script executed")
    delegating = stored("viewer-fe5e1c67")
    assert len({span.parent_id for span in delegating.steps if span.agent} - {None}) == 5
    assert delegating.outcome.startswith("CLAUDE.md has been created")


def test_codex_content(agentrr):
    agentrr("ingest", PUBLIC / "codex" / "agtrace-0.66.jsonl")
    run = stored("agtrace-0.66")
    call, tool = step(run, "llm#1"), step(run, "tool:shell_command#4")
    assert said(call)[-1][1].startswith("add myapp directory")
    assert (call.model, call.input_tokens, call.output_tokens) == ("gpt-5.1-codex-max", 3505, 101)
    assert "python3 hoge.py" in tool.input and tool.output.endswith("\n2\n")
    assert run.outcome.startswith("Ran the script with `python3`")
    assert agentrr.sql("select sum(input_tokens), sum(output_tokens) from steps") == [(26740, 408)]


@pytest.mark.parametrize(
    ("a", "b", "label", "cause"),
    [
        ("0x1a2b3c4d", "0x5e6f7a8b", "tool:credit_api", "tool_result"),
        ("snapshots-a", "snapshots-b", "llm#2", "sampling"),
        ("monday", "tuesday", "tool:step-2", "tool_result"),
        ("req-81", "req-82", "tool:search_kb", "tool_result"),
    ],
)
def test_application_logs_give_their_known_causes(agentrr, tmp_path, a, b, label, cause):
    error = agentrr("ingest", LOGS / "home-grown.jsonl", code=2).err
    starter = tmp_path / "map.toml"
    starter.write_text("\n".join(line for line in error.splitlines() if line.startswith("    ")))
    assert counts(agentrr.json("ingest", LOGS, "--map", starter)) == (8, 12, 10, 1)
    answer = agentrr.json("bisect-divergence", a, b, code=1)
    assert (answer["first"]["step"], answer["first"]["cause"]) == (label, cause)
    if a != "monday":  # its log has no outcome
        assert answer["decisive"]["step"] == label


def test_most_telecom_trials_differ_in_nothing_but_their_seed(agentrr):
    agentrr("ingest", PUBLIC / "tau2-bench" / "telecom-no-user-4trials.json")
    tasks = {}
    for (name,) in agentrr.sql("select name from runs"):
        tasks.setdefault(name.rpartition("-trial-")[0], []).append(name)
    pairs = [pair for trials in tasks.values() for pair in combinations(trials, 2)]
    codes = [agentrr("diff", *pair, "--ignore", "params.seed", code=None).code for pair in pairs]
    assert (len(pairs), codes.count(0), codes.count(1)) == (30, 26, 4)
    first = agentrr.json("bisect-divergence", *pairs[codes.index(0)], code=1)["first"]
    assert first["cause"] == "params" and first["path"].endswith("seed")
