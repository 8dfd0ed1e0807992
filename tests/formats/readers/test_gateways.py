"""Logs of single model calls, and how their calls become runs."""

import copy
import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agentrr.model.cost import COST
from support.bike_rental import QUESTION, assert_is_the_booking, labels, result_of, run_of, sample
from support.driver import write_lines
from support.reading import FORMATS, counts, read, said, step, stored

pytestmark = pytest.mark.usefixtures("agentrr")


def booking():
    return [row for row in sample("bedrock/invocations.jsonl") if QUESTION in str(row)]


def invocation(model, request, response, **fields):
    bodies = {"input": {"inputBodyJson": request}, "output": {"outputBodyJson": response}}
    return booking()[0] | {"modelId": model, "operation": "InvokeModel"} | bodies | fields


def helicone():
    return sample("helicone/query.json")["data"][::-1]


@pytest.mark.parametrize(
    ("name", "runs", "cost"),
    [
        ("bedrock/invocations.jsonl", 2, None),
        ("litellm/spend-logs.csv", 2, 0.0009),
        ("litellm/callback.jsonl", 1, 0.0009),
        ("helicone/query.json", 1, 0.0006),
    ],
)
def test_each_sample_has_the_booking(name, runs, cost):
    found = read((FORMATS / name).read_bytes(), Path("export")).runs
    (run,) = [run for run in found if run.input == QUESTION]
    assert_is_the_booking(run)
    assert (len(found), run.attributes.get(COST)) == (runs, cost)
    assert run.steps[0].params == {"temperature": 0} and "check_bike" in run.steps[0].tools


def test_a_conversation_is_joined_over_files_that_overlap_in_any_order(agentrr):
    first, second, third = booking()
    files = write_lines("a.jsonl", [third, second]), write_lines("b.jsonl", [second, first])
    assert counts(agentrr.json("ingest", *files)) == (1, 3, 2, 0)


def test_two_conversations_that_open_alike_are_told_apart_by_their_results():
    other = json.loads(json.dumps(booking()).replace("north gate", "south gate"))
    for row in other:
        row["requestId"] += "-other"
    runs = result_of(*booking(), *other).runs
    assert [len(run.steps) for run in runs] == [5, 5]
    for run in runs:
        assert step(run, "tool:check_bike").output == said(run.steps[-1])[3][1]


def test_callers_share_no_conversation_but_a_roles_sessions_do():
    first, second, third = booking()
    second["identity"]["arn"] += "-renewed"
    third["identity"]["arn"] = "arn:aws:iam::000000000000:user/someone"
    assert sorted(len(run.steps) for run in result_of(first, second, third).runs) == [1, 3]


def test_a_new_system_prompt_or_an_unlogged_reply_does_not_end_the_run():
    first, second, third = booking()
    first["output"] = {"outputBodyS3Path": "s3://logs/data/1_output.json.gz"}
    third["input"]["inputBodyJson"]["system"] = [{"text": "You confirm bookings."}]
    run = run_of(first, second, third)
    assert labels(run) == ["llm#1", "llm#2", "tool:book_bike", "llm#3"]
    assert run.steps[0].gaps == ("no_output",)


@pytest.mark.parametrize(("time", "runs"), [("09:59:58", 1), ("09:00:00", 2)])
def test_only_a_prompt_retry_follows_its_failure(time, runs):
    failure = booking()[0] | {"requestId": "failed", "errorCode": "ThrottlingException"}
    failure |= {"output": {}, "timestamp": f"2026-05-04T{time}Z"}
    found = result_of(failure, *booking()).runs
    assert (len(found), found[0].steps[0].error) == (runs, "ThrottlingException")


def test_a_session_is_one_run_whatever_its_calls_say():
    stated = {"requestMetadata": {"sessionId": "ticket-9", "shop": "quay"}}
    run = run_of(*(row | stated for row in sample("bedrock/invocations.jsonl")))
    assert (run.name, run.session_id, run.attributes["shop"]) == ("ticket-9", "ticket-9", "quay")
    assert sum(span.kind == "llm" for span in run.steps) == 5


def test_bedrocks_large_bodies_are_read_from_their_own_files(agentrr):
    rows, data = booking(), Path("logs/data")
    data.mkdir(parents=True)
    for row, side in ((rows[1], "input"), (rows[1], "output"), (rows[2], "input")):
        name = f"{row['requestId']}_{side}.json.gz"
        (data / name).write_bytes(
            gzip.compress(json.dumps(row[side].pop(f"{side}BodyJson")).encode())
        )
        row[side][f"{side}BodyS3Path"] = f"s3://bucket/logs/data/{name}"
    write_lines("logs/calls.json", rows)
    report = agentrr.json("ingest", "logs")
    assert (counts(report), len(report["sources"])) == ((1, 3, 2, 0), 4)
    assert_is_the_booking(stored("calls"))
    assert counts(agentrr.json("ingest", report["bundle"])) == (1, 3, 2, 0)

    (data / name).write_text('{"messages": [')
    write_lines("logs/calls.json", [rows[0], rows[2]])
    report = agentrr.json("ingest", "logs")
    reasons = sorted(record["reason"][:18] for record in report["first_rejected"])
    assert reasons == ["the body of a reco", "the body of a reco", "the file with this"]
    assert "no_input" in report["gaps"]


def test_bedrocks_streams_and_text_models():
    events = [
        {"type": "message_start", "message": {"type": "message", "role": "assistant"}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Yes"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    asked = {"messages": [{"role": "user", "content": "Free?"}]}
    rows = [
        invocation("anthropic.claude", asked, events),
        invocation("meta.llama3", {"prompt": "Free?"}, {"generation": "Yes"}),
        invocation("amazon.titan", {"inputText": "Free?"}, {"results": [{"outputText": "Yes"}]}),
    ]
    for run in map(run_of, rows):
        assert (run.input, run.outcome, run.gaps) == ("Free?", "Yes", ())
    assert "cut_output" in run_of(invocation("anthropic.claude", asked, events[:3])).gaps
    assert not run_of(
        invocation("amazon.titan-embed", {"inputText": "a"}, {"embedding": [1]})
    ).steps


def test_litellm_without_prompts_has_gaps_and_keeps_the_rest():
    row = sample("litellm/callback.jsonl")[0] | {"messages": {}, "response": "{}"}
    (call,) = run_of({"data": [row]}).steps
    assert (call.gaps, call.model, call.input_tokens) == (("no_input", "no_output"), "gpt-4o", 40)


@pytest.mark.parametrize(
    ("text", "gap"),
    [
        ("Please... (litellm_truncated skipped 900 chars. Truncation) ...Friday.", "cut_input"),
        ("redacted-by-litellm", "redacted"),
    ],
)
def test_what_litellm_cut_or_redacted_is_a_gap(text, gap):
    row = sample("litellm/callback.jsonl")[0] | {"messages": [{"role": "user", "content": text}]}
    assert gap in run_of(row).gaps


def test_redacted_calls_are_not_taken_for_one_conversation():
    hidden = {"messages": [{"role": "user", "content": "redacted-by-litellm"}]}
    assert len(result_of(*(row | hidden for row in sample("litellm/callback.jsonl"))).runs) == 3


def test_litellm_failures_and_mcp_calls():
    first, second, third = (row | {"session_id": "s-1"} for row in sample("litellm/callback.jsonl"))
    failure = third | {"status": "failure", "response": {}, "error_str": "Rate limit reached"}
    called = {"name": "check_bike", "arguments": {"bike": 12}, "result": {"free": True}}
    mcp = first | {"id": "m", "call_type": "call_mcp_tool", "startTime": first["endTime"]}
    run = run_of(first, mcp | {"metadata": {"mcp_tool_call_metadata": called}}, second, failure)
    tool = step(run, "tool:check_bike")
    assert (tool.derived, tool.output) == (False, '{"free":true}')
    assert step(run, "llm#3").error == "Rate limit reached"


def test_a_tables_total_is_no_call():
    result = read((FORMATS / "litellm/spend-logs.csv").read_bytes() + b"Total,\n", Path("a.csv"))
    assert (len(result.runs), result.rejects) == (2, ["not a LiteLLM log row: it has no time"])


def test_parquet_with_json_in_strings():
    rows = [
        {key: json.dumps(v) if isinstance(v, dict | list) else v for key, v in row.items()}
        for row in sample("litellm/callback.jsonl")
    ]
    pq.write_table(pa.Table.from_pylist(rows), "logs.parquet")
    assert_is_the_booking(*read(Path("logs.parquet").read_bytes(), Path("copy")).runs)


def test_helicones_other_forms():
    note = {"helicone_message": "fetching body from signed_url..."}
    fetched, shown = [], []
    for row in helicone():
        bodies = {"request": row["request_body"], "response": row["response_body"]}
        fetched.append(row | {"request_body": note, "response_body": note})
        fetched[-1]["signed_body_content"] = bodies
        facts = {"requestId": row["request_id"], "createdAt": row["request_created_at"]}
        shown.append({"raw": bodies, "heliconeMetadata": facts | {"status": {"code": 200}}})
    assert_is_the_booking(run_of(*fetched))
    assert_is_the_booking(run_of(*shown))
    twice = json.dumps(helicone()[0]["request_body"]).replace('"', '""')
    assert run_of(helicone()[0] | {"request_body": twice}).input == QUESTION
    unfetched = run_of(*(row | {"signed_body_content": None} for row in fetched))
    assert [call.gaps for call in unfetched.steps] == [("no_input", "no_output")] * 3


def test_helicones_streams_errors_and_logged_tools():
    first, second, third = helicone()
    choice = copy.deepcopy(first["response_body"]["choices"][0])
    choice["delta"] = choice.pop("message")
    choice["delta"]["tool_calls"][0]["index"] = 0
    done = {"data": None, "error": {"msg": "Error parsing line", "line": "data: [DONE]"}}
    first["response_body"] = {"streamed_data": [{"choices": [choice]}, done]}
    tool = first | {"request_id": "t", "request_created_at": "2026-05-04 10:00:00.500"}
    tool["request_body"] = {"_type": "tool", "toolName": "check_bike", "input": {"bike": 12}}
    tool["response_body"] = {"_type": "tool", "free": True}
    third |= {"response_status": 429, "response_body": {"error": {"message": "Slow down"}}}
    run = run_of(first, tool, second, third)
    assert labels(run) == ["llm#1", "tool:check_bike", "llm#2", "tool:book_bike", "llm#3"]
    assert (run.steps[0].calls[0].name, run.steps[0].gaps) == ("check_bike", ())
    assert (run.steps[1].output, run.steps[-1].error) == ('{"free":true}', "429 Slow down")
