"""The platforms' exports, in each form that they come in."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.driver import FIXTURES, write_lines
from support.refund import ANSWER, ASK, assert_is_the_refund, ingested

FORMATS = FIXTURES / "formats"


def rows_of(name):
    return [json.loads(line) for line in (FORMATS / name).read_text().splitlines()]


def download():
    return json.loads((FORMATS / "langfuse" / "download.json").read_text())


def generation(**fields):
    row = {"id": "g", "traceId": "t", "type": "GENERATION", "parentObservationId": None}
    return row | {"startTime": "2026-03-03T02:17:00Z"} | fields


@pytest.mark.parametrize(
    ("name", "session"),
    [
        ("langfuse/download.json", "ticket-9"),
        ("langfuse/batch.csv", "ticket-9"),
        ("langfuse/blob.jsonl", "ticket-9"),
        ("langsmith/batches.jsonl", "ticket-9"),
        ("langsmith/runs.jsonl", None),
        ("mlflow/trace.json", "ticket-9"),
        ("mlflow/search-traces.csv", "ticket-9"),
        ("weave/calls.jsonl", None),
        ("openai-agents/export.jsonl", "ticket-9"),
        ("openai-agents/cassette.yaml", "ticket-9"),
    ],
)
def test_content_lands_in_its_fields(agentrr, name, session):
    report, run = ingested(agentrr, FORMATS / name)
    assert (report["rejected"], run.session_id) == (0, session)
    assert_is_the_refund(run)


def test_langfuse_trace_fields_and_scores_are_run_attributes(agentrr):
    _, run = ingested(agentrr, FORMATS / "langfuse" / "download.json")
    assert (run.attributes["user.id"], run.attributes["scores"]) == ("u-17", {"helpful": 1})


def test_langfuse_traces_observations_and_scores_in_three_files_are_one_run(agentrr):
    trace, observations = download().values()
    write_lines("traces.jsonl", [trace | {"observations": [row["id"] for row in observations]}])
    write_lines("observations.json", [{"data": observations, "meta": {"page": 1}}])
    write_lines("scores.jsonl", [trace["scores"][0] | {"id": "s2", "name": "safe", "value": 0}])
    report, run = ingested(agentrr, "traces.jsonl", "observations.json", "scores.jsonl")
    assert run.attributes["scores"] == {"helpful": 1, "safe": 0}
    assert (report["runs"], run.session_id) == (1, "ticket-9")
    assert_is_the_refund(run)


def test_a_langfuse_download_without_content_says_so(agentrr):
    _, run = ingested(agentrr, write_lines("t.json", [download()["trace"]]))
    assert (run.input, run.outcome, len(run.steps)) == (ASK, ANSWER, 3)
    assert {"no_input", "no_output"} <= set(run.gaps)


def test_langfuse_counts_cached_tokens_apart(agentrr):
    usage = {"input": 10, "input_cached_tokens": 90, "output": 5, "total": 105}
    [step] = ingested(agentrr, write_lines("o.json", [generation(usageDetails=usage)]))[1].steps
    assert (step.input_tokens, step.cached_tokens, step.output_tokens) == (100, 90, 5)


def test_shortened_langfuse_metadata_yields_to_the_whole_input(agentrr):
    prompt = "x" * 300
    flat = {"llm.input_messages.0.message.role": "user", "openinference.span.kind": "LLM"}
    flat["llm.input_messages.0.message.content"] = prompt[:200]
    row = generation(input=[{"role": "user", "content": prompt}], metadata={"attributes": flat})
    assert ingested(agentrr, write_lines("o.json", [row]))[1].input == prompt


def test_langfuse_ingestion_events_merge(agentrr):
    start = {"id": "g", "traceId": "t", "startTime": "2026-03-03T02:17:00Z", "input": ASK}
    end = {"id": "g", "traceId": "t", "endTime": "2026-03-03T02:17:01Z", "level": "ERROR"}
    batch = [
        {"type": "generation-update", "body": end | {"statusMessage": "429"}},
        {"type": "generation-create", "body": start},
    ]
    [step] = ingested(agentrr, write_lines("b.json", [{"batch": batch}]))[1].steps
    assert (step.history.message.text, step.error) == (ASK, "429")


def test_a_time_that_could_mean_two_days_is_named(agentrr):
    write_lines("o.json", [generation(startTime="03/04/2026 02:17")])
    assert "which number is the month" in " ".join(agentrr("ingest", "o.json", code=2).err.split())


def test_langsmith_halves_merge_in_any_order_and_without_ids(agentrr):
    halves = []
    for run in rows_of("langsmith/runs.jsonl"):
        end = {key: run.pop(key) for key in ("outputs", "end_time")}
        patch = end | {"dotted_order": run["dotted_order"], "inputs": None}
        halves += [patch, run | {"outputs": {}}]
    assert_is_the_refund(ingested(agentrr, write_lines("runs.jsonl", halves))[1])


def test_langsmith_children_nested_in_their_parent(agentrr):
    runs = {run["id"]: run | {"child_runs": []} for run in rows_of("langsmith/runs.jsonl")}
    roots = []
    for run in runs.values():
        del run["dotted_order"], run["trace_id"]
        parent = run.pop("parent_run_id")
        (runs[parent]["child_runs"] if parent else roots).append(run)
    assert_is_the_refund(ingested(agentrr, write_lines("tree.json", roots))[1])


def test_langsmith_bulk_export_larger_than_what_is_sniffed(agentrr):
    runs = rows_of("langsmith/runs.jsonl")
    plain = ("id", "trace_id", "parent_run_id", "name", "run_type", "dotted_order")
    columns = {key: [run[key] for run in runs] for key in plain}
    columns |= {k: [json.dumps(run[k]) for run in runs] for k in ("inputs", "outputs", "extra")}
    for key in ("start_time", "end_time"):
        columns[key] = pa.array([run[key] for run in runs]).cast(pa.timestamp("us", "UTC"))
    columns["padding"] = [f"{number}\n" * 2**17 for number in range(len(runs))]
    pq.write_table(pa.table(columns), "runs.parquet", compression="none")
    assert Path("runs.parquet").stat().st_size > 1.5 * 2**20
    assert_is_the_refund(ingested(agentrr, "runs.parquet")[1])


def test_parquet_that_is_cut_or_holds_something_else(agentrr):
    Path("cut.parquet").write_bytes((FORMATS / "parquet" / "phoenix.parquet").read_bytes()[:-99])
    assert "damaged or cut short" in " ".join(agentrr("ingest", "cut.parquet", code=2).err.split())
    Path("mixed").mkdir()
    pq.write_table(pa.table({"price": [1]}), "mixed/prices.parquet")
    write_lines("mixed/calls.jsonl", rows_of("weave/calls.jsonl"))
    report = agentrr.json("ingest", "mixed")
    assert (report["runs"], len(report["skipped"])) == (1, 1)


def test_phoenix_dataframe_saved_column_by_column(agentrr):
    rows = rows_of("phoenix/dataframe.jsonl")
    columns = {key: {str(at): row[key] for at, row in enumerate(rows)} for key in rows[0]}
    assert_is_the_refund(ingested(agentrr, write_lines("spans.json", [columns]))[1])


def test_phoenix_messages_without_the_apis_bodies(agentrr):
    rows = rows_of("phoenix/dataframe.jsonl")
    for row in rows:
        if row["span_kind"] == "LLM":
            del row["attributes.input.value"], row["attributes.output.value"]
    assert_is_the_refund(ingested(agentrr, write_lines("spans.jsonl", rows))[1])


def test_phoenix_conversions_do_not_replace_the_genai_attributes(agentrr):
    def says(text):
        return json.dumps([{"role": "user", "parts": [{"type": "text", "content": text}]}])

    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.response.model": "m-0613",
        "gen_ai.input.messages": says("Loan 7?"),
        "llm.model_name": "m",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "",
        "output.value": '{"model": "m-0613"}',
    }
    row = {"name": "chat", "span_kind": "LLM", "attributes": attributes}
    row["context"] = {"trace_id": "ab" * 16, "span_id": "cd" * 8}
    agentrr("ingest", write_lines("spans.json", [{"data": [row]}]))
    step = agentrr.json("show", "spans", "--step", "llm#1")
    assert step["response_model"] == "m-0613" and "Loan 7?" in json.dumps(step["messages"])


def test_mlflow_schema_2(agentrr):
    trace = json.loads((FORMATS / "mlflow" / "trace.json").read_text())
    spans = [
        {
            "name": span["name"],
            "context": {"span_id": f"0x{number + 1:016x}", "trace_id": "0x" + "c" * 32},
            "parent_id": f"0x{1:016x}" if number else None,
            "start_time": span["start_time_unix_nano"],
            "end_time": span["end_time_unix_nano"],
            "status_code": "OK",
            "attributes": span["attributes"],
        }
        for number, span in enumerate(trace["data"]["spans"])
    ]
    old = {"info": {"request_id": "c" * 32, "request_metadata": {}}, "data": {"spans": spans}}
    assert_is_the_refund(ingested(agentrr, write_lines("old.json", [old]))[1])


def test_a_weave_reference_is_a_gap_and_an_exception_an_error(agentrr):
    call = rows_of("weave/calls.jsonl")[1]
    call["inputs"]["messages"] = "weave:///acme/refunds/object/prompt:d1"
    call |= {"output": None, "exception": '{"type": "RateLimitError", "message": "slow down"}'}
    [step] = ingested(agentrr, write_lines("calls.jsonl", [call]))[1].steps
    assert (step.history, step.error_type, step.error) == (None, "RateLimitError", "slow down")
    assert "no_input" in step.gaps


def test_an_agents_sdk_response_span_alone_has_no_content(agentrr):
    span = {"object": "trace.span", "trace_id": "trace_1", "started_at": "2026-03-03T02:17:00Z"}
    data = [
        span | {"id": "a", "span_data": {"type": "response", "response_id": "resp_1"}},
        span | {"id": "b", "span_data": {"type": "guardrail", "name": "pii", "triggered": True}},
    ]
    _, run = ingested(agentrr, write_lines("export.json", [{"data": data}]))
    steps = {step.step: step for step in run.steps}
    assert (steps["llm#1"].response_id, steps["llm#1"].gaps) == (
        "resp_1",
        ("no_input", "no_output"),
    )
    assert steps["guardrail:pii"].output == '{"triggered":true}'


def test_a_cassette_gives_the_exports_spans_their_exact_bodies(agentrr):
    _, run = ingested(agentrr, FORMATS / "openai-agents" / "cassette.yaml")
    wire = json.loads(run.steps[0].wire)
    assert json.loads(wire["request"])["instructions"] == "You handle refunds."
    assert run.steps[0].agent == "refunds"


@pytest.mark.parametrize(
    "name", ["phoenix/dataframe.csv", "langfuse/batch.csv", "mlflow/search-traces.csv"]
)
def test_csv_as_a_spreadsheet_saves_it(agentrr, name):
    with (FORMATS / name).open(newline="") as file:
        header, *rows = csv.reader(file)
    with open("saved.csv", "w", newline="", encoding="utf-16") as file:
        table = [["Export of 3 March"], [], [cell.upper() for cell in header], *rows, ["Total"]]
        csv.writer(file, delimiter=";").writerows(table)
    report, run = ingested(agentrr, "saved.csv")
    assert (report["runs"], report["rejected"]) == (1, 1)
    assert_is_the_refund(run)


def test_a_generation_may_be_an_embedding_or_answer_in_bare_blocks(agentrr):
    call = {"type": "tool_use", "id": "c", "name": "pay", "input": {}, "partial_json": '{"n":1}'}
    rows = [
        generation(id="a", model="text-embedding-3-small", input="refunds"),
        generation(id="b", input=ASK, output=[{"type": "text", "text": "Paying."}, call]),
    ]
    [step] = ingested(agentrr, write_lines("o.jsonl", rows))[1].steps
    assert [part.content for part in step.reply] == ["Paying.", '{"n":1}']


def test_a_response_that_a_processor_kept_gives_the_whole_request(agentrr):
    reply = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "No."}],
    }
    response = {
        "id": "resp_1",
        "object": "response",
        "instructions": "Be brief.",
        "output": [reply],
    }
    response |= {"temperature": 0.2, "top_p": 1.0, "prompt_cache_key": "agents-sdk:run:1"}
    data = {"type": "response", "input": [{"role": "user", "content": ASK}], "response": response}
    span = {"object": "trace.span", "id": "a", "trace_id": "trace_1", "span_data": data}
    _, run = ingested(agentrr, write_lines("spans.jsonl", [span]))
    assert [message.text for message in run.steps[0].history.messages()] == ["Be brief.", ASK]
    assert (run.steps[0].params, run.outcome) == ({"temperature": 0.2}, "No.")


def test_langfuse_scores_that_name_a_subject(agentrr):
    score = {"projectId": "p", "source": "API", "dataType": "NUMERIC", "environment": "default"}
    score["timestamp"] = "2026-03-03T02:18:00Z"
    subjects = {
        "helpful": {"kind": "trace", "id": "a" * 32},
        "polite": {"kind": "observation", "id": "g", "traceId": "a" * 32},
        "solved": {"kind": "session", "id": "s"},
    }
    rows = [score | {"id": n, "name": n, "value": 0.5, "subject": s} for n, s in subjects.items()]
    write_lines("scores.json", [{"data": rows, "meta": {}}])
    write_lines("o.json", [generation(traceId="a" * 32)])
    report, run = ingested(agentrr, "o.json", "scores.json")
    assert (report["runs"], report["rejected"]) == (1, 1)  # a session's score is of no run
    assert run.attributes["scores"] == {"helpful": 0.5, "polite": 0.5}


def test_a_short_langfuse_id_joins_files_within_its_project_only(agentrr):
    score = {"id": "s", "name": "safe", "value": 1, "source": "API", "dataType": "NUMERIC"}
    write_lines("scores.json", [score | {"projectId": "p", "traceId": "t"}])
    for project in "pq":
        write_lines(f"{project}.json", [generation(projectId=project, name=project)])
    assert agentrr.json("ingest", "p.json", "q.json", "scores.json", "--strict")["runs"] == 2
    scores = "SELECT s.name, r.attributes->>'$.scores.safe' FROM steps s JOIN runs r USING (run_id)"
    assert sorted(agentrr.sql(scores)) == [("p", "1"), ("q", None)]


def test_langfuse_text_in_escapes_is_the_same_text(agentrr):
    for name, is_ascii in (("escaped", True), ("plain", False)):
        answer = json.dumps({"a": "はい"}, ensure_ascii=is_ascii)
        write_lines(f"{name}.json", [generation(type="TOOL", input=answer, output=answer)])
    agentrr("diff", "escaped.json", "plain.json")
    assert "はい" in agentrr("show", "escaped.json").out


def test_langsmith_rows_of_its_newer_api(agentrr):
    runs = rows_of("langsmith/runs.jsonl")
    for run in runs:
        *ancestors, _ = (level[-36:] for level in run.pop("dotted_order").split("."))
        del run["parent_run_id"]
        run |= {"parent_run_ids": ancestors, "run_type": run["run_type"].upper()}
        run |= {"thread_id": "chat-9", "status": "SUCCESS" if ancestors else "ERROR"}
    _, run = ingested(agentrr, write_lines("runs.json", [{"items": runs}]))
    assert_is_the_refund(run)
    assert (run.session_id, run.error) == ("chat-9", "error")
    assert sum(span.parent_id is None for span in run.spans) == 1


@pytest.mark.parametrize("with_raw_copy", [False, True])
def test_a_call_that_langchain_could_not_parse_stays_visible(agentrr, with_raw_copy):
    call = {"type": "invalid_tool_call", "id": "c1", "name": "check_bike", "args": '{"bike": 1'}
    message = {"type": "ai", "content": "", "tool_calls": [], "invalid_tool_calls": [call]}
    raw = {"id": "c1", "function": {"name": "check_bike", "arguments": call["args"]}}
    message["additional_kwargs"] = {"tool_calls": [raw]} if with_raw_copy else {}
    row = {"id": "r", "run_type": "llm", "inputs": {"messages": [ASK]}}
    row["outputs"] = {"generations": [[{"text": "", "message": message}]]}
    [step] = ingested(agentrr, write_lines("runs.jsonl", [row]))[1].steps
    assert [(part.name, part.content) for part in step.calls] == [("check_bike", '{"bike": 1')]
    agentrr("triage", "--fail-on", "invalid_output", code=1)
