from pathlib import Path

import pytest

from support.driver import FIXTURES
from support.traces import log, tool

SCORES = """
    SELECT r.name, (s.output->>'score')::INT AS score
    FROM steps s JOIN runs r USING (run_id) WHERE s.name = 'credit_score' ORDER BY 1"""


@pytest.fixture(autouse=True)
def bundle(agentrr):
    agentrr("ingest", FIXTURES / "run-a.jsonl")
    return agentrr.json("ingest", FIXTURES / "run-b.jsonl")["bundle"]


def test_table_csv_and_json_over_all_bundles(agentrr):
    assert agentrr("query", SCORES).out == "name   score\nrun-a    720\nrun-b    580\n"
    assert agentrr("query", SCORES, "--format", "csv").out == "name,score\nrun-a,720\nrun-b,580\n"
    assert agentrr.json("query", SCORES) == [
        {"name": "run-a", "score": 720},
        {"name": "run-b", "score": 580},
    ]


def test_alone_it_lists_the_views(agentrr):
    columns = {(row["view"], row["column"]) for row in agentrr.json("query")}
    assert {
        ("runs", "outcome"),
        ("spans", "span_id"),
        ("steps", "seq"),
        ("messages", "role"),
    } <= columns


def test_a_field_of_prose_is_null_and_no_error(agentrr):
    agentrr("ingest", log("prose", tool("credit_score", {}, "No score today.")))
    assert agentrr.sql(SCORES)[0] == ("prose", None)


def test_a_model_calls_input_is_its_last_message(agentrr):
    assert agentrr.sql(
        "SELECT DISTINCT input->>'$[0].content' FROM steps WHERE step = 'llm#1'"
    ) == [("Decide application L-7.",)]


@pytest.mark.parametrize(
    "statement",
    [
        "COPY (SELECT 1) TO '{file}'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{file}'",
        "SELECT 1; COPY (SELECT 1) TO '{file}'",
        "SELECT * FROM query('SELECT 1')",
        "SELECT * FROM enable_logging(storage = 'file', storage_path = '{file}')",
        "ATTACH 'new.db'",
        "INSTALL httpfs",
        "SET autoinstall_known_extensions = true",
        "DROP VIEW runs",
        "",
    ],
)
def test_only_one_reading_statement(agentrr, bundle, statement):
    agentrr("query", statement.format(file=f"{bundle}/runs/00000.parquet"), code=2)
    agentrr("verify")
    assert not Path("new.db").exists()


def test_extensions_are_never_installed(agentrr):
    settings = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert agentrr.sql(settings) == [("false",)] * 2


def test_a_store_path_is_not_sql_or_a_pattern(agentrr):
    store = "it's [odd] *"
    agentrr("--store", store, "ingest", FIXTURES / "run-a.jsonl")
    assert agentrr.json("query", "SELECT name FROM runs", "--store", store) == [{"name": "run-a"}]


def test_a_damaged_bundle_is_named_and_the_answer_is_not_passed_as_whole(agentrr, bundle):
    Path(bundle, "spans/00000.parquet").write_bytes(b"junk")
    done = agentrr("query", SCORES, "--json", code=2)
    assert done.json == [{"name": "run-a", "score": 720}] and bundle in done.err
