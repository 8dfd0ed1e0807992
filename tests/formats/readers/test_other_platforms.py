"""Braintrust, Logfire and Latitude."""

import csv
import json
from pathlib import Path

import pytest

from agentrr.model.cost import COST
from support.bike_rental import ANSWER, assert_is_the_booking, labels, result_of, run_of, sample
from support.reading import read, said, step

pytestmark = pytest.mark.usefixtures("agentrr")

ROWS = {
    "braintrust": lambda: sample("braintrust/logs.jsonl"),
    "logfire": lambda: sample("logfire/records.json")["rows"],
    "latitude": lambda: sample("latitude/spans.jsonl"),
}


@pytest.mark.parametrize(
    ("name", "holder"), [("braintrust", "events"), ("logfire", "data"), ("latitude", "items")]
)
def test_the_booking_as_lines_as_a_page_and_as_a_table(name, holder):
    rows = ROWS[name]()
    with Path("rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, {key: None for row in rows for key in row})
        writer.writeheader()
        for row in rows:
            writer.writerow(
                row | {k: json.dumps(v) for k, v in row.items() if type(v) in (dict, list)}
            )
    table = read(Path("rows.csv").read_bytes(), Path("copy.csv"))
    for result in (result_of(*rows), result_of({holder: rows[::-1]}), table):
        assert (result.format, result.rejects) == (name, [])
        assert_is_the_booking(*result.runs)
        assert "check_bike" in result.runs[0].steps[0].tools


def test_braintrusts_scorers_are_not_the_agent():
    rows = ROWS["braintrust"]()
    root, call = rows[0], rows[1]
    scorer = root | {"id": "s", "span_id": "s", "span_parents": [root["span_id"]], "output": 1}
    scorer["span_attributes"] = {"name": "judge", "type": "score"}
    run = run_of(*rows, scorer, call | {"id": "j", "span_id": "j", "span_parents": ["s"]})
    assert_is_the_booking(run)
    assert run.attributes["scores"] == {"booked": 1}


def test_braintrusts_anthropic_calls_and_edited_rows():
    row = ROWS["braintrust"]()[1] | {"span_parents": None, "_xact_id": "1"}
    row["input"].reverse()
    row["metadata"] |= {"provider": "anthropic", "session_id": "ticket-9"}
    row["output"] = {"role": "assistant", "content": [{"type": "text", "text": "A first draft"}]}
    run = run_of(row | {"_xact_id": "2", "output": {"role": "assistant", "content": "Yes"}}, row)
    assert [role for role, _ in said(run.steps[0])] == ["system", "user"]
    assert (run.outcome, run.session_id) == ("Yes", "ticket-9")


def test_braintrusts_spans_of_pydantic_ai():
    *asked, reply = sample("pydantic-ai/messages.json")
    row = ROWS["braintrust"]()[1] | {"span_parents": None, "metadata": {}, "output": reply}
    run = run_of(row | {"input": {"messages": asked, "model_settings": {"max_tokens": 9}}})
    (call,) = run.steps
    assert [role for role, _ in said(call)] == ["system", "user", *["assistant", "tool"] * 2]
    assert (run.outcome, call.params, call.input_tokens) == (ANSWER, {"max_tokens": 9}, 120)


CALL = {"type": "tool-call", "toolCallId": "c", "toolName": "check_bike", "input": {"bike": 12}}


@pytest.mark.parametrize(
    "result",
    [
        {"text": "", "toolCalls": [CALL]},
        {"steps": [{"content": [CALL]}]},
        {"response": {"messages": [{"role": "assistant", "content": [CALL]}]}},
    ],
)
def test_braintrusts_spans_of_the_vercel_sdk(result):
    row = ROWS["braintrust"]()[1] | {"output": result | {"finishReason": "tool-calls"}}
    (call,) = run_of(row).steps
    assert [(part.name, part.content) for part in call.reply] == [("check_bike", '{"bike":12}')]
    assert call.finish_reason == "tool_calls"


def test_logfires_answer_by_column_and_its_exceptions():
    rows = ROWS["logfire"]()
    columns = [{"name": name, "values": [row[name] for row in rows]} for name in rows[0]]
    assert_is_the_booking(run_of({"columns": columns}))
    tool = next(row for row in rows if "book_bike" in row["span_name"])
    tool["attributes"]["gen_ai.tool.call.result"] = [{"text": "BK-7012"}]  # as Strands has it
    assert step(run_of(*rows), "tool:book_bike").output == "BK-7012"
    tool |= {"otel_status_code": "ERROR", "exception_type": "KeyError", "exception_message": "12"}
    failed = step(run_of(*rows), "tool:book_bike")
    assert (failed.error_type, failed.error) == ("KeyError", "12")


def test_logfires_genai_events_belong_to_their_span():
    call = ROWS["logfire"]()[0] | {"parent_span_id": None}
    del call["attributes"]["gen_ai.input.messages"]
    log = call | {"kind": "log", "span_id": "0" * 15 + "1", "parent_span_id": call["span_id"]}
    log |= {"attributes": {"event.name": "gen_ai.user.message"}, "log_body": '{"content": "Hi"}'}
    assert run_of(call, log).input == "Hi"


def test_latitudes_cost_and_tokens():
    rows = ROWS["latitude"]()
    rows[0] |= {"tokensCacheRead": 100, "tokensReasoning": 5}
    run = run_of(*rows)
    call = run.steps[0]
    assert (call.input_tokens, call.cached_tokens, call.output_tokens) == (140, 100, 15)
    assert (run.attributes[COST], run.session_id) == (0.0006, "rental-12")


def test_a_latitude_trace_alone_is_partial_and_its_totals_are_refused():
    rows = ROWS["latitude"]()
    last = [row for row in rows if row["operation"] == "chat"][-1]
    totals = {key: last[key] for key in ("traceId", "tokensInput", "costTotalMicrocents")}
    totals["spanCount"] = len(rows)
    run = run_of(totals | {"conversation": last["inputMessages"] + last["outputMessages"]})
    assert (len(labels(run)), run.outcome, run.gaps) == (5, ANSWER, ("partial",))
    assert_is_the_booking(run_of(totals, *rows))
    assert "partial" in run_of(totals, *rows[1:]).gaps
    assert "fetch its spans" in result_of(totals).rejects[0]
