"""Other people's Bedrock logs, ADK sessions and Braintrust rows."""

import json

import pytest

from support.corpus import CORPUS, table
from support.reading import counts, said, stored

MORE = CORPUS / "more"
READERS = {"bedrock-invocation-log": "bedrock", "google-adk": "adk", "braintrust": "braintrust"}
LISTED = table(MORE / "SOURCES.tsv") if MORE.is_dir() else []


def ingested(agentrr, name):
    agentrr("ingest", MORE / name, "--name", "run")
    return stored("run")


@pytest.mark.parametrize(
    "row", [pytest.param(r, id=r["file"]) for r in LISTED if r["file"].split("/")[0] in READERS]
)
def test_counts(agentrr, row):
    report = agentrr.json("ingest", MORE / row["file"])
    assert report["sources"][0]["format"] == READERS[row["file"].split("/")[0]]
    assert counts(report) == (*(int(row[key]) for key in ("runs", "llm_calls", "tool_calls")), 0)


def test_a_bedrock_tool_loop(agentrr):
    run = ingested(agentrr, "bedrock-invocation-log/invoke-model-tool-loop.json")
    _, tool, last = run.steps
    assert (json.loads(tool.output)["file_count"], last.input_tokens, run.gaps) == (27, 3946, ())
    assert run.outcome.endswith("27 files in total")


def test_every_text_of_an_adk_session_is_in_its_last_call(agentrr):
    name = "google-adk/customer-service.session.json"
    run, events = ingested(agentrr, name), json.loads((MORE / name).read_text())["events"]
    texts = [part["text"] for e in events for part in e["content"]["parts"] if "text" in part]
    sent = "".join(text for _, text in said(run.steps[-1]))
    assert all(text in sent for text in texts[:-1]) and run.outcome == texts[-1]
    assert all(span.input and span.output for span in run.steps if span.kind == "tool")


def test_a_long_braintrust_call(agentrr):
    (call,) = ingested(agentrr, "braintrust/lingua-chat-tools.json").steps
    assert (call.input_tokens, call.params["max_tokens"], len(call.calls)) == (143966, 64000, 2)
    assert said(call)[0] == ("user", "anon_4") and "anon_87" in call.tools
