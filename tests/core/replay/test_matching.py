"""Which recorded answer a request gets, and what a miss says."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentrr.diff.ignores import Ignores
from agentrr.model.paths import format_path, parse_path
from support.agents import calling, chat, llm, load, post, serve, user
from support.driver import STACKS, write_lines
from support.stacks import PARCELS, trace

pytestmark = pytest.mark.usefixtures("agentrr")


def run_of(*steps):
    return load(write_lines("run.jsonl", steps))


def result(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": json.dumps(content)}


def changes(verdict):
    return [(format_path(c.path), c.a, c.b) for c in verdict.misses[0].changes]


def test_a_request_recorded_twice_gets_each_answer_and_then_a_miss():
    run = run_of(llm("same", "A"), llm("same", "B"))
    answers, verdict = serve(run, lambda url: [chat(url, "same") for _ in range(3)])
    assert answers == ["A", "B", 400]
    assert [(miss.reason, miss.nearest.label) for miss in verdict.misses] == [
        ("exhausted", "llm#2")
    ]
    assert not verdict.identical


def test_requests_match_in_any_order_and_at_once():
    run = run_of(*(llm(f"question {n}", f"answer {n}") for n in range(40)))

    def client(url):
        with ThreadPoolExecutor(20) as pool:
            return list(pool.map(lambda n: chat(url, f"question {n}"), range(39, -1, -1)))

    answers, verdict = serve(run, client)
    assert answers == [f"answer {n}" for n in range(39, -1, -1)]
    assert verdict.identical and verdict.recorded_hash == verdict.replayed_hash


def test_an_unused_step_is_not_identical():
    _, verdict = serve(run_of(llm("P", "1"), llm("Q", "2")), lambda url: chat(url, "Q"))
    assert [step.label for step in verdict.unused] == ["llm#1"]
    assert verdict.recorded_hash != verdict.replayed_hash


def test_noise_is_masked_and_data_is_not():
    def history(request_id, score):
        return [
            user(),
            calling(("f", {})),
            result("c0", {"score": score, "request_id": request_id}),
        ]

    run = run_of(llm(history("a1", 720), "fine"))
    answers, verdict = serve(
        run, lambda url: [chat(url, history("b2", 580)), chat(url, history("b2", 720))]
    )
    assert answers == [400, "fine"]
    assert changes(verdict) == [("messages[2].score", 720, 580)]


def test_parallel_results_match_in_any_order_but_not_swapped():
    start = [user(), calling(("f", {}), ("g", {}))]
    run = run_of(llm([*start, result("c0", 1), result("c1", 2)], "fine"))
    swapped, turned = [result("c1", 1), result("c0", 2)], [result("c1", 2), result("c0", 1)]
    answers, _ = serve(run, lambda url: [chat(url, start + swapped), chat(url, start + turned)])
    assert answers == [400, "fine"]


def test_call_ids_tell_twin_conversations_apart():
    def history(call_id):
        return [user(), result(call_id, "ok")]

    run = run_of(llm(history("call_1"), "first"), llm(history("call_2"), "second"))
    assert serve(run, lambda url: chat(url, history("call_2")))[0] == "second"


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ({"temperature": 0.7}, [("params.temperature", 0, 0.7)]),
        ({"temperature": None}, [("params.temperature", 0, None)]),
        ({"model": "n"}, [("model", "m", "n")]),
        ({"tools": []}, [("tools.f", {"name": "f"}, None)]),
    ],
)
def test_a_miss_names_the_field(sent, expected):
    usual = {"temperature": 0, "tools": [{"type": "function", "function": {"name": "f"}}]}
    run = run_of(llm("go", "A", params={"temperature": 0}, tools=usual["tools"]))
    answer, verdict = serve(run, lambda url: chat(url, "go", **usual | sent))
    assert (answer, changes(verdict)) == (400, expected)


def test_what_the_trace_lacks_is_named_and_not_compared():
    run = run_of(llm("go", "A"), llm(None, "B"), llm("card __REDACTED__ please", "C"))

    def client(url):
        return [chat(url, "go", top_p=0.5), chat(url, "anything"), chat(url, "card 4111 please")]

    answers, verdict = serve(run, client)
    assert answers == ["A", "B", "C"] and verdict.identical
    assert {"top_p", "messages"} <= set(verdict.unchecked)


def test_ignore_makes_a_field_noise():
    run = run_of(llm([{"role": "system", "content": "on host a"}, user()], "A"))
    sent = [{"role": "system", "content": "on host b"}, user()]
    assert serve(run, lambda url: chat(url, sent))[0] == 400
    answer, verdict = serve(
        run, lambda url: chat(url, sent), ignores=Ignores.of([parse_path("system")])
    )
    assert answer == "A" and verdict.identical


def test_a_redacted_answer_is_not_served():
    run = run_of(llm("P", "__REDACTED__"), llm("Q", "A"))
    answer, verdict = serve(run, lambda url: chat(url, "P"))
    assert (answer, verdict.misses[0].message) == (400, "llm#1 cannot be served: content redacted")


def test_a_cut_emoji_and_a_long_number_come_back_unchanged():
    text = 'x\ud83d {"id": 18446744073709551617}'
    assert serve(run_of(llm(text, text)), lambda url: chat(url, text))[0] == text


def test_bad_requests_are_misses_and_web_pages_are_refused():
    def client(url):
        good = {"model": "m", "messages": [user()]}
        return [
            post(f"{url}/v1/chat/completions", b"{not json")[0],
            post(f"{url}/v1/embeddings", {"input": "x"})[0],
            post(f"{url}/v1/chat/completions", good, {"Origin": "null"})[0],
            post(f"{url}/discard/v1/traces", b"spans")[0],
        ]

    statuses, verdict = serve(run_of(llm("go", "A")), client)
    assert statuses == [400, 400, 403, 200]
    assert (
        len(verdict.misses) == 2 and verdict.misses[1].message == "the run has no POST /embeddings"
    )


def test_the_served_steps_make_a_run():
    run = run_of(llm("P", "1"), llm("Q", "2"))
    _, verdict = serve(run, lambda url: [chat(url, "Q"), chat(url, "P")])
    new = verdict.execution.as_run(verdict.run)
    steps = [(step.history.message.text, step.provenance) for step in new.steps]
    assert steps == [("Q", "recorded"), ("P", "recorded")]
    assert (new.origin, new.parent_run, new.outcome) == ("forked", run.hash.hex(), "1")


@pytest.mark.parametrize("stack", STACKS)
def test_real_requests_match_another_runs_export_up_to_a_planted_change(stack):
    requests = json.loads(gzip.decompress((PARCELS / stack / "requests.json.gz").read_bytes()))
    sent = [(request["path"], request["body"].encode()) for request in requests]

    def verdict_for(variant):
        run = load(trace(stack, variant))
        return serve(run, lambda url: [post(url + path, body) for path, body in sent])[1]

    assert verdict_for("rerun").identical
    changed = verdict_for("tool-result")
    assert changed.misses[0].nearest.label == "llm#3"
    assert [(c.path[-1], c.a, c.b) for c in changed.misses[0].changes] == [("hours_late", 12, 96)]
