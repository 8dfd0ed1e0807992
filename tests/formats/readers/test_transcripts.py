import json
from pathlib import Path

import pytest

from support.driver import write_lines
from support.reading import FORMATS, counts, said, step, stored

ASK = "Parcel P-7 is late. Do I get a refund?"
ANSWER = "Yes: 12 € is on its way."
CHAT = json.loads((FORMATS / "messages" / "openai.json").read_text(encoding="utf-8"))


def test_an_openai_list_is_one_run_whose_calls_saw_what_came_before(agentrr):
    assert counts(agentrr.json("ingest", FORMATS / "messages" / "openai.json")) == (1, 2, 1, 0)
    run = stored("openai")
    assert (run.input, run.outcome) == (ASK, ANSWER)
    tool = step(run, "tool:track")
    assert (tool.input, tool.output) == ('{"parcel": "P-7"}', '{"days_late": 3}')
    assert [role for role, _ in said(step(run, "llm#2"))] == ["system", "user", "assistant", "tool"]


def test_an_anthropic_request_gives_its_settings_to_every_call(agentrr):
    assert counts(agentrr.json("ingest", FORMATS / "messages" / "anthropic.jsonl")) == (2, 4, 2, 0)
    run = stored("on-time")
    call = step(run, "llm#1")
    assert (call.model, call.params) == ("claude-sonnet-4-5", {"temperature": 0})
    assert (call.input_tokens, call.cached_tokens, call.output_tokens) == (31, 20, 9)
    assert json.loads(call.tools)[0]["name"] == "track"
    assert said(call) == [("system", "You handle parcel claims."), ("user", ASK)]
    assert step(run, "tool:track").output == '{"days_late": 0}'
    assert (run.outcome, run.attributes) == ("No: it came on time.", {"team": "claims"})


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("\n".join(map(json.dumps, CHAT)), 1),
        (json.dumps({"messages": CHAT}), 1),
        (json.dumps([CHAT, CHAT]), 2),
        (json.dumps([{"messages": CHAT}] * 2), 2),
        (f"{json.dumps(CHAT)}\n" * 2, 2),
        (f"{json.dumps({'conversation': CHAT})}\n" * 2, 2),
    ],
    ids=["a message a line", "object", "lists", "objects", "a list a line", "an object a line"],
)
def test_every_framing_gives_the_same_run(agentrr, text, runs):
    Path("chats.json").write_text(text)
    assert counts(agentrr.json("ingest", "chats.json")) == (runs, 2 * runs, runs, 0)
    agentrr("ingest", FORMATS / "messages" / "openai.json")
    assert stored("chats" if runs == 1 else "chats-2").hash == stored("openai").hash


def test_items_of_the_responses_api_make_one_reply(agentrr):
    calls = [{"type": "function_call", "call_id": i, "name": "f", "arguments": i} for i in "ab"]
    results = [{"type": "function_call_output", "call_id": i, "output": i * 2} for i in "ba"]
    write_lines("items.jsonl", [CHAT[1], {"type": "reasoning", "summary": []}, *calls, *results])
    assert counts(agentrr.json("ingest", "items.jsonl")) == (1, 1, 2, 0)
    rows = agentrr.sql("select input, output from steps where kind = 'tool' order by seq")
    assert rows == [("a", "aa"), ("b", "bb")]


def test_a_strange_role_is_pointed_out(agentrr):
    write_lines("chat.jsonl", [CHAT[1], {"role": "concierge", "content": "Hello."}])
    assert "not as the model's: concierge" in agentrr("ingest", "chat.jsonl").words


def test_a_long_transcript_stores_each_message_once(agentrr):
    turns = [{"role": r, "content": f"{r} {n}"} for n in range(5000) for r in ("user", "assistant")]
    report = agentrr.json("ingest", write_lines("long.jsonl", [{"messages": turns}]))
    assert report["llm_calls"] == 5000
    assert agentrr.sql("select count(*) from messages") == [(9999,)]


def test_tau_bench_pairs_results_with_repeated_ids_and_keeps_the_reward(agentrr):
    assert counts(agentrr.json("ingest", FORMATS / "tau-bench" / "claims.json")) == (2, 6, 4, 0)
    run = stored("task-4-trial-1")
    assert [run.attributes[key] for key in ("task_id", "trial", "reward")] == [4, 1, 0.0]
    assert [(s.input, s.output) for s in run.steps if s.kind == "tool"] == [
        ('{"parcel": "P-7"}', '{"days_late": 3}'),
        ('{"amount": 120}', "done"),
    ]
    assert run.spans[-1].input == "Thanks. ###STOP###"


def test_tau2_bench_counts_only_the_agents_own_calls(agentrr):
    assert counts(agentrr.json("ingest", FORMATS / "tau2-bench" / "claims.json")) == (2, 6, 2, 0)
    run = stored("post-task-4-trial-1")
    call = step(run, "llm#3")
    assert (call.model, call.params) == ("gpt-4o", {"temperature": 0.0, "seed": 12})
    assert (call.input_tokens, run.attributes["reward"], run.outcome) == (60, 1.0, ANSWER)
    assert said(call)[-2:] == [
        ("assistant", "Please look in your mailbox."),
        ("user", "Nothing there."),
    ]


def test_a_tau2_result_that_is_cut_short_gives_its_whole_simulations(agentrr):
    Path("cut.json").write_bytes((FORMATS / "tau2-bench" / "claims.json").read_bytes()[:-300])
    report = agentrr.json("ingest", "cut.json")
    assert report["runs"] == 1 and report["rejected"] > 0
    assert step(stored("cut"), "llm#1").model == "gpt-4o"


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("Inspect", {"eval": {"task": "sums"}, "samples": [{"messages": CHAT}]}),
        ("SWE-agent", {"trajectory": [{"action": "ls", "observation": "a"}], "history": CHAT}),
    ],
)
def test_formats_that_are_not_read_are_refused_by_name(agentrr, name, document):
    assert name in agentrr("ingest", write_lines("log.json", [document]), code=2).err
