import json
from pathlib import Path

import pytest

from support.driver import write_lines
from support.reading import FORMATS, counts, said, step, stored

CLAUDE = FORMATS / "claude-code" / "session.jsonl"
CODEX = FORMATS / "codex" / "rollout.jsonl"
NEW_SESSION = "5c1d2e3f-aaaa-4bbb-8ccc-000000000002"


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def going_on(lines, session, question, minute=20):
    """Two more lines after the last."""
    asked, answered = (f"{session[:-4]}{number}{minute}0" for number in (1, 2))
    shared = {"sessionId": session, "timestamp": f"2026-03-03T02:{minute}:00Z"}
    reply = {"id": answered, "model": "claude-sonnet-4-5", "content": "Done."}
    return [
        shared
        | {"uuid": asked, "parentUuid": lines[-1]["uuid"], "type": "user"}
        | {"message": {"content": question}},
        shared | {"uuid": answered, "parentUuid": asked, "type": "assistant", "message": reply},
    ]


def test_claude_code_lines_of_one_reply_are_one_call_with_the_last_usage(agentrr):
    assert counts(agentrr.json("ingest", CLAUDE)) == (1, 5, 2, 0)
    run = stored("session")
    call = step(run, "llm#1")
    assert [part.type for part in call.reply] == ["text", "tool_call", "tool_call"]
    assert (call.model, call.input_tokens, call.output_tokens) == ("claude-sonnet-4-5", 31, 40)
    assert step(run, "tool:Bash").error == "1 failed"
    # The two results hang on different lines of the reply, and the next call saw both.
    assert said(step(run, "llm#3"))[-2:] == [("tool", "1 failed"), ("tool", "It is 0.2 in tax.py.")]


@pytest.mark.parametrize("apart", [False, True], ids=["in the same file", "in a file of its own"])
def test_a_sub_agent_runs_inside_its_call_with_its_own_history(agentrr, apart):
    lines = lines_of(CLAUDE)
    side = [line for line in lines if line.get("isSidechain") and apart]
    Path("project").mkdir()
    write_lines("project/session.jsonl", [line for line in lines if line not in side])
    write_lines("project/agent-1.jsonl", side)
    assert counts(agentrr.json("ingest", "project")) == (1, 5, 2, 0)
    run = stored("session")
    call = step(run, "llm#2")
    assert (call.agent, said(call)) == ("Explore", [("user", "Find the tax rate.")])
    assert call.parent_id == step(run, "tool:Task").span_id == "toolu_2"


def test_an_abandoned_branch_stays_but_is_in_no_later_history(agentrr):
    agentrr("ingest", CLAUDE)
    run = stored("session")
    assert [s.step for s in run.steps if s.attributes.get("abandoned")] == ["llm#4"]
    asked = [text for role, text in said(step(run, "llm#5")) if role == "user"]
    assert asked == ["Why do the tests fail?", "No, leave it."]
    assert run.outcome == "Left as it is."


@pytest.mark.parametrize("relabelled", [False, True])
def test_a_resumed_copy_is_counted_once(agentrr, relabelled):
    lines = lines_of(CLAUDE)
    copy = [line | {"sessionId": NEW_SESSION} if relabelled else line for line in lines]
    write_lines("resumed.jsonl", copy + going_on(lines, NEW_SESSION, "Mend it after all."))
    assert counts(agentrr.json("ingest", CLAUDE, "resumed.jsonl")) == (1, 6, 2, 0)
    run = stored(NEW_SESSION)
    assert said(step(run, "llm#6"))[0] == ("user", "Why do the tests fail?")
    assert (run.outcome, run.attributes["resumed_from"]) == ("Done.", [lines[1]["sessionId"]])


def test_two_forks_of_a_session_are_two_runs(agentrr):
    lines = lines_of(CLAUDE)
    for minute in (20, 30):
        session = f"{NEW_SESSION[:-2]}{minute}"
        write_lines(f"{minute}.jsonl", lines + going_on(lines, session, f"Try {minute}.", minute))
    assert counts(agentrr.json("ingest", "20.jsonl", "30.jsonl")) == (2, 12, 4, 0)


def test_a_lost_line_is_a_gap_and_a_compaction_is_not(agentrr):
    lines = lines_of(CLAUDE)
    boundary = lines[1] | {"type": "system", "uuid": "b", "logicalParentUuid": lines[-1]["uuid"]}
    after = going_on([boundary], lines[1]["sessionId"], "A summary.")
    agentrr("ingest", write_lines("compacted.jsonl", [*lines, boundary, *after]))
    run = stored("compacted")
    assert (said(step(run, "llm#6")), run.gaps) == ([("user", "A summary.")], ())
    assert agentrr.json("ingest", write_lines("lost.jsonl", lines[2:]))["gaps"] == {"cut_input": 1}


def test_an_api_error_is_a_failed_call_and_not_an_answer(agentrr):
    lines = lines_of(CLAUDE)
    lines[-1] |= {"isApiErrorMessage": True}
    lines[-1]["message"] |= {"model": "<synthetic>", "content": "API Error: 529"}
    agentrr("ingest", write_lines("failed.jsonl", lines))
    run = stored("failed")
    assert (step(run, "llm#5").error, run.outcome) == ("API Error: 529", None)


def test_streamed_output_is_read_with_its_missing_prompt_as_a_gap(agentrr):
    lines = [
        {"type": line["type"], "message": line["message"], "session_id": "s"}
        | {"parent_tool_use_id": "toolu_2" if line["isSidechain"] else None}
        for line in lines_of(CLAUDE)[2:10]
    ]
    write_lines("stream.jsonl", [{"type": "system", "subtype": "init"}, *lines])
    assert counts(agentrr.json("ingest", "stream.jsonl")) == (1, 3, 2, 0)
    run = stored("stream")
    assert (run.outcome, run.gaps) == ("The rate changed. Shall I mend it?", ("cut_input",))
    assert step(run, "llm#2").parent_id == step(run, "tool:Task").span_id


def test_a_long_claude_code_session_stores_each_message_once(agentrr):
    lines = [
        {"sessionId": "s", "uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None}
        | {"type": ("user", "assistant")[n % 2], "message": {"content": f"turn {n}"}}
        for n in range(10_000)
    ]
    assert agentrr.json("ingest", write_lines("long.jsonl", lines))["llm_calls"] == 5000
    assert agentrr.sql("select count(*) from messages") == [(9999,)]


@pytest.mark.parametrize("count_first", [False, True])
def test_codex_requests_end_at_each_new_token_count(agentrr, count_first):
    lines = lines_of(CODEX)
    if count_first:
        lines = [lines[at] for at in (0, 1, 2, 4, 8, 6, 7, 9, 12, 11, 13, 15, 14)]
    assert counts(agentrr.json("ingest", write_lines("codex.jsonl", lines))) == (1, 3, 2, 0)
    run = stored("codex")
    calls = [span for span in run.steps if span.kind == "llm"]
    assert [(c.input_tokens, c.output_tokens) for c in calls] == [(31, 9), (50, 10), (70, 10)]
    assert (calls[0].model, calls[0].params) == ("gpt-5.1-codex", {"reasoning_effort": "medium"})
    assert [role for role, _ in said(calls[0])] == ["system", "system", "user"]
    assert step(run, "tool:shell_command").error == "exit code 1"
    assert step(run, "tool:apply_patch").input == "*** Begin Patch\n*** End Patch"
    assert run.input == "Why do the tests fail?"
    assert run.outcome == "The rate had changed; it is mended."


@pytest.mark.parametrize(
    ("kind", "payload", "before"),
    [
        ("event_msg", {"type": "thread_rolled_back", "num_turns": 1}, "<environment_context>"),
        ("compacted", {"message": "A summary."}, "A summary."),
    ],
)
def test_codex_history_follows_a_rollback_or_a_compaction(agentrr, kind, payload, before):
    turn = [{"type": "message", "role": role, "content": role} for role in ("user", "assistant")]
    more = [{"type": "response_item", "payload": item} for item in turn]
    write_lines("later.jsonl", [*lines_of(CODEX), {"type": kind, "payload": payload}, *more])
    assert counts(agentrr.json("ingest", "later.jsonl", CODEX)) == (1, 4, 2, 0)
    history = said(step(stored("later"), "llm#4"))
    assert len(history) == 3 and history[1][1].startswith(before)


def test_a_result_that_claude_code_moved_to_a_file_is_read_or_marked_as_cut(agentrr):
    saved = Path("project/s1/tool-results/toolu_1.txt")
    preview = f"<persisted-output>\nToo large. Full output saved to: /home/{saved}\n\nrow 1 ok"
    saved.parent.mkdir(parents=True)
    saved.write_text("row 1 ok\nrow 2 BROKEN")
    log = CLAUDE.read_text().replace('"1 failed"', json.dumps(preview))
    for path in ("alone.jsonl", "project/session.jsonl"):
        Path(path).write_text(log)
    agentrr("ingest", "alone.jsonl")
    tool = step(stored("alone"), "tool:Bash")
    assert (tool.output, tool.gaps) == (preview, ("cut_output",))
    agentrr("ingest", "project", "--strict")
    run = stored("session")
    assert (step(run, "tool:Bash").output, run.gaps) == (saved.read_text(), ())
    assert ("tool", preview) in said(step(run, "llm#3"))
    agentrr("verify", "--reread")


def codex_line(millisecond, kind, **payload):
    return {"timestamp": 1_790_000_000_000 + millisecond, "type": kind, "payload": payload}


def codex_turn(asked, answered, tokens, start, took, turn_id):
    usage = {"last_token_usage": {"input_tokens": tokens}, "total_token_usage": tokens}
    return [
        codex_line(start, "response_item", role="user", content=asked),
        codex_line(start, "turn_context", model="m", turn_id=turn_id),
        codex_line(start + took, "response_item", role="assistant", content=answered),
        codex_line(start + took, "event_msg", type="token_count", info=usage),
    ]


@pytest.mark.parametrize("has_turn_ids", [False, True])
def test_a_codex_fork_has_its_parents_calls_only_as_history(agentrr, has_turn_ids):
    parent, old, fork, new = (f"019b0000-000{n}-7bbb-8ccc-000000000000" for n in range(4))
    old, new = (old, new) if has_turn_ids else (None, None)
    lines = [
        codex_line(0, "session_meta", id=fork, forked_from_id=parent),
        codex_line(1, "session_meta", id=parent),
        *codex_turn("Bikes?", "Nine.", 100, 2, 1, old),
        # A sub-agent's prompt follows the copy at once.
        *codex_turn("Locks?", "Six.", 300, 4, 1 if has_turn_ids else 900, new),
    ]
    agentrr("ingest", write_lines("fork.jsonl", lines))
    run = stored("fork")
    [call] = run.steps
    assert (run.input, run.outcome, call.input_tokens) == ("Locks?", "Six.", 300)
    assert [text for _, text in said(call)] == ["Bikes?", "Nine.", "Locks?"]
    assert counts(agentrr.json("ingest", write_lines("unused.jsonl", lines[:6])))[:2] == (1, 0)
