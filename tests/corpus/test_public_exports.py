"""Other people's real exports: their counts, and what one of each kind says."""

import pytest

from support.corpus import PUBLIC, public_files
from support.refund import ingested

FORMATS = {
    *("otlp", "jaeger", "tempo", "zipkin", "span-dumps", "phoenix"),
    *("langfuse", "langsmith", "mlflow", "openai-agents"),
}
COUNTS = ("runs", "spans", "llm_calls", "tool_calls")


def counted(*formats):
    return [row for row in public_files(*formats) if row["runs"]]


def test_the_list_has_its_otlp_files():
    assert len(counted("otlp")) >= 8


@pytest.mark.parametrize("row", counted(*FORMATS), ids=lambda row: row["file"])
def test_counts(agentrr, row):
    report = agentrr.json("ingest", PUBLIC / row["file"])
    expected = {key: int(row[key]) for key in COUNTS if row[key]}
    assert {key: report[key] for key in expected} == expected
    # The cassettes hold model calls for which the export has no span.
    assert report["rejected"] == 0 or row["format"] == "openai-agents"


@pytest.mark.parametrize(
    ("name", "prompt", "tool", "model", "tokens", "outcome"),
    [
        (
            "jaeger/kagent-helm.json",
            "list all Helm releases",
            ("helm_list_releases", "{}", "kagent-crds"),
            *("gpt-4.1-mini-2025-04-14", (1956, 117), "There are two Helm releases installed"),
        ),
        (
            "tempo/kagent-batches.json",
            "list all helm releases",
            ("helm_list_releases", "{}", "NAMESPACE"),
            *("gpt-4.1-mini-2025-04-14", (2392, 116), "There are two Helm releases currently"),
        ),
        (
            "otlp/vercel-ai-v4-success.json",
            "How long does shipping take?",
            ("search_knowledgebase", '{"query":"shipping times"}', "1-year limited warranty"),
            *("gpt-4o-2024-08-06", (241, 30), "Standard shipping for your order"),
        ),
        (
            "otlp/vercel-ai-v5-success.json",
            "How long does shipping take?",
            ("search_knowledgebase", '{"query":"shipping duration"}', "1-year limited warranty"),
            *("gpt-4o-2024-08-06", (240, 32), "Shipping usually takes"),
        ),
        (
            "span-dumps/pydantic-ai-live.json",
            "weather like in Seattle",
            ("get_weather", '{"city":"Seattle"}', "62°F, cloudy with light rain"),
            *("claude-sonnet-4-5", (663, 25), "The current weather in Seattle"),
        ),
        (
            "span-dumps/clickhouse-rows-openllmetry.json",
            "31st president",
            ("tavily_search_results_json", '{"query":"31st president', "Herbert Hoover"),
            *("gpt-3.5-turbo-0125", (198, 6), '{"next":"__end__"}'),
        ),
        (
            "langfuse/api-strands.json",
            "What is the status of my package",
            ("check_package_status", '"Bob"', "ready for pickup"),
            *("claude-sonnet-4", (653, 27), "Your package is ready for pickup"),
        ),
        (
            "langfuse/ui-langgraph-python-2025-08-22.json",
            "Search the web for 'example'",
            ("Web-Search", '{"query":"example"}', "https://example.com"),
            *("gpt-4o-2024-08-06", (108, 51), 'The search for "example"'),
        ),
        (
            "langfuse/ui-google-adk-2025-08-28.json",
            "Always greet using the say_hello tool.",
            ("say_hello", "{}", "Hello Langfuse"),
            *("gemini-2.0-flash", (39, 6), "Hello Langfuse"),
        ),
        (
            "langsmith/sql-agent-albums_tracks.jsonl",
            "Which albums have the most tracks?",
            ("get_database_schema", "{}", "Album"),
            *("gpt-4o-mini-2024-07-18", (4883, 267), "The query has returned the albums"),
        ),
        (
            "mlflow/langgraph-f082801e.json",
            "How many years older is Python than JavaScript?",
            ("knowledge_lookup", '{"topic":"python"}', "Guido van Rossum"),
            *("Azure/gpt-4.1-mini", (321, 37), '{"answer":"Python is 4 years older'),
        ),
        (
            "openai-agents/cassette-tool-call.yaml",
            "Tell me about London",
            ("get_city_info", '{"city_name":"London"}', "Population: 9000000"),
            *("gpt-4o-2024-08-06", (72, 17), None),  # the export stops before the answer
        ),
    ],
    ids=lambda value: value if str(value).endswith(("json", "jsonl", "yaml")) else "",
)
def test_content(agentrr, name, prompt, tool, model, tokens, outcome):
    _, run = ingested(agentrr, PUBLIC / name)
    calls = [step for step in run.steps if step.kind == "llm"]
    assert any(prompt in message.text for message in calls[0].history.messages())
    step = next(step for step in run.steps if step.step == f"tool:{tool[0]}")
    assert tool[1] in step.input and tool[2] in step.output and step.caller is not None
    assert model in (calls[-1].response_model or calls[-1].model)
    assert (calls[-1].input_tokens, calls[-1].output_tokens) == tokens
    assert run.outcome is None if outcome is None else run.outcome.startswith(outcome)


def test_phoenix_csv_content(agentrr):
    _, run = ingested(agentrr, PUBLIC / "phoenix" / "spans-dataframe.csv")
    first = run.steps[0]
    assert first.history.messages()[0].text == "You must respond only in JSON format."
    assert (first.input_tokens, first.output_tokens) == (491, 14)
    assert run.input.startswith("Show a chart with pallet counts")
    assert "Buffer zone 2 pallet coun" in run.outcome


def test_crewai_tools_have_their_arguments(agentrr):
    agentrr("ingest", PUBLIC / "otlp" / "openinference-crewai-wrapped.jsonl")
    rows = agentrr.sql("SELECT DISTINCT input FROM steps WHERE name = 'temperature_forecast'")
    assert ('{"city":"New York City","days":3}',) in rows


def test_cloudwatch_records_without_their_spans(agentrr):
    _, run = ingested(agentrr, PUBLIC / "span-dumps" / "cloudwatch-log-records-strands.json")
    assert [step.step for step in run.steps] == ["llm#1", "tool:code_interpreter", "llm#2"]
    assert "AccessDeniedException" in run.steps[1].error
    assert run.outcome.startswith("It looks like I'm currently unable")
    assert {"missing_span", "dropped_attributes"} <= set(run.gaps)
