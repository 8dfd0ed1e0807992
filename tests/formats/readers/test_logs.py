import tomllib
from pathlib import Path

import pytest

from agentrr.model.times import format_time
from agentrr_formats.parsing.dates import AmbiguousTime, read_time
from agentrr_formats.readers.logs.key_value import read_pairs
from support.driver import FIXTURES, write_lines
from support.reading import FORMATS, counts, read, said, step, stored

OWN_KEYS, MAPPING = (FIXTURES / "mapped" / f"own-keys.{suffix}" for suffix in ("jsonl", "toml"))
TABLE = FORMATS / "csv-log" / "claims.csv"


def test_key_value_lines_give_tools_and_a_decision_and_say_what_was_assumed(agentrr):
    result = agentrr("ingest", FORMATS / "key-value" / "claims.log")
    assert "trace_id is taken as the run id" in result.words
    one, two = stored("c-1"), stored("c-2")
    tool = step(one, "tool:track")
    assert (tool.input, tool.output) == ('{"parcel":"P-7"}', '{"days_late":3}')
    assert format_time(tool.start_ns) == "2026-03-03T02:17:01.120Z"
    assert tool.attributes["note"] == 'Ask the "main" depot'
    assert step(two, "tool:track").output == '{"days_late":0}'
    assert one.outcome == '{"decision":"Refund in full"}'


@pytest.mark.parametrize(
    ("line", "pairs"),
    [
        ('a="x b=1" c=2', {"a": "x b=1", "c": 2}),
        ('a={"t": "} b=1"} c=[1, 2]', {"a": {"t": "} b=1"}, "c": [1, 2]}),
        ("a=007, b=1e5; c=None d=", {"a": "007", "b": "1e5", "c": None, "d": ""}),
        ("[run_id=r1] Calling tool=f", {"run_id": "r1", "tool": "f", "message": "Calling"}),
        ("\x1b[36ma\x1b[0m='it\\'s'", {"a": "it's"}),
        ('INFO app: {"a": "b=1"}', {"a": "b=1", "logger": "INFO app"}),
        ("url=/x?a=1&b=2", {"url": "/x?a=1&b=2"}),
        ("Started.", {}),
    ],
)
def test_pairs_as_loggers_write_them(line, pairs):
    assert read_pairs(line) == pairs


def test_other_lines_and_cut_values_are_counted_with_their_places(agentrr):
    good = 'run_id=r tool=f result={"a": 1}'
    write_lines("app.log", ["Started.", good, "port=80 host=a", good, good[:-2]])
    report = agentrr.json("ingest", "app.log")
    assert counts(report) == (1, 0, 2, 3)
    assert [(r["line"], r["reason"]) for r in report["first_rejected"]] == [
        (1, "no key=value pair"),
        (3, "no run id in run_id"),
        (5, "the value of result is cut off"),
    ]


def test_a_step_is_found_in_a_flood_of_other_lines_which_is_listed_in_stretches(agentrr):
    good = "run_id=r tool=f result=1"
    write_lines("app.log", ["GET /health"] * 30_000 + [good])
    assert counts(agentrr.json("ingest", "app.log")) == (1, 0, 1, 10_001)


def test_a_rejected_proposal_is_a_failed_guardrail_and_the_state_falls_back(agentrr):
    agentrr("ingest", FORMATS / "json-log" / "state-refused.jsonl")
    run = stored("state-refused")
    assert [(s.step, s.input, s.output, s.error) for s in run.steps[3:]] == [
        (
            "state:transition#2",
            '{"stock":4,"phase":"picking"}',
            '{"stock":-3,"phase":"sent"}',
            None,
        ),
        ("guardrail:RuleViolation", "-3", "rejected", "stock >= 0"),
        ("state:fallback", '{"stock":-3,"phase":"sent"}', '{"stock":4,"phase":"open"}', None),
    ]
    assert (step(run, "llm#2").model, step(run, "llm#2").params) == ("gpt-4o", {"seed": 7})
    assert (run.input, run.outcome) == ("Send three", '{"stock":4,"phase":"open"}')


def test_hashes_stand_in_for_content(agentrr):
    assert counts(agentrr.json("ingest", FORMATS / "json-log" / "hashes.jsonl")) == (2, 4, 2, 0)
    run = stored("after")
    assert [(s.step, s.input_digest, s.output_digest) for s in run.steps] == [
        ("llm#1", "a1f0", None),
        ("tool:step-1", None, "90d4"),
        ("llm#2", "c3d2", None),
    ]
    assert all(s.history is None and s.output is None for s in run.steps)


def test_a_call_and_its_result_on_two_lines_are_one_step(agentrr):
    assert counts(agentrr.json("ingest", FORMATS / "json-log" / "events.jsonl")) == (1, 1, 1, 0)
    run = stored("events")
    call, tool = run.steps
    assert (call.model, call.input_tokens, call.calls[0].name) == ("gpt-4o", 31, "track")
    assert (tool.input, tool.output) == ('{"parcel":"P-7"}', '{"days_late":3}')
    assert tool.end_ns - tool.start_ns == 10**9


def test_empty_columns_do_not_hide_that_two_records_are_one_call(agentrr):
    rows = [("tool_start", "a", None), ("tool_start", "b", None), ("tool_end", None, "A")]
    rows += [("tool_end", None, None), ("tool_call", "c", None), ("tool_call", "c", "C")]
    keys = ("event", "input", "output")
    write_lines("log.jsonl", [dict(zip(keys, row, strict=True), tool="f") for row in rows])
    agentrr("ingest", "log.jsonl")
    steps = [(s.input, s.output) for s in stored("log").steps]
    assert steps == [("a", "A"), ("b", "null"), ("c", "null"), ("c", "C")]


def test_two_equal_lines_are_two_calls_and_one_name_in_two_files_is_two_runs(agentrr):
    refund = {"run_id": "r1", "tool": "refund", "args": {"amount": 5}, "result": "ok"}
    files = [write_lines(name, [refund, refund]) for name in ("a.jsonl", "b.jsonl")]
    assert counts(agentrr.json("ingest", *files)) == (2, 0, 4, 0)


def test_a_document_that_lists_its_steps(agentrr):
    steps = [{"action": "search", "action_input": "fees", "observation": o} for o in (None, "-")]
    write_lines("run.json", [{"question": "Fees?", "steps": steps, "final_answer": "None."}])
    agentrr("ingest", "run.json")
    run = stored("run")
    assert (run.input, step(run, "tool:search").output, run.outcome) == ("Fees?", "null", "None.")


def test_unknown_keys_get_a_starter_mapping_that_works_once_edited(agentrr):
    error = agentrr("ingest", OWN_KEYS, code=2).err
    assert "Keys seen: at, who.case, who.shop, op, body.fn, body.sent, body.got" in error
    starter = "\n".join(line for line in error.splitlines() if line.startswith("    "))
    assert tomllib.loads(starter)["run_id"] == "who.case"
    edited = starter.replace('lookup = "other"', 'lookup = "tool"')
    Path("map.toml").write_text(edited.replace('think = "other"', 'think = "llm"'))
    assert counts(agentrr.json("ingest", OWN_KEYS, "--map", "map.toml")) == (2, 2, 2, 0)


def test_a_possible_run_id_under_a_strange_name_is_not_guessed(agentrr):
    write_lines("log.jsonl", [{"ticket": t, "tool": "f", "result": 1} for t in "aabb"])
    assert "ticket may be the run id" in agentrr("ingest", "log.jsonl", code=2).err
    Path("map.toml").write_text("run_id = false")
    assert agentrr.json("ingest", "log.jsonl", "--map", "map.toml")["runs"] == 1


def test_a_mapping_reads_its_files_and_is_repeated_when_the_bundle_is_read_again(agentrr):
    Path("map.toml").write_text(MAPPING.read_text(), encoding="utf-16")
    report = agentrr.json("ingest", OWN_KEYS, TABLE, "--map", "map.toml", "-o", "bundle")
    assert counts(report) == (4, 4, 4, 0)
    assert counts(agentrr.json("ingest", "bundle")) == (4, 4, 4, 0)
    agentrr("ingest", OWN_KEYS, "--map", MAPPING, "--store", "alone")
    run = next(r for r in agentrr.json("ls", "--store", "alone")["runs"] if r["name"] == "c-2")
    run = stored(run["id"])
    assert step(run, "tool:track").output == '{"days_late":0}'
    assert said(step(run, "llm#1")) == [("user", "Late by 0 days. Refund?")]
    assert (run.outcome, run.attributes["who"]) == ("No.", {"shop": "north"})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("input =", "inptu =", "unknown field, inptu; did you mean input?"),
        ('"tool"', '"tol"', "unknown kind, tol; did you mean tool?"),
        ("who.case", "who.cas", "run_id = who.cas matches nothing"),
        ('"at"', "at", "not TOML"),
        ('"at"', '"op"', "op: 'lookup' is not a time"),
    ],
)
def test_a_wrong_mapping_names_the_error(agentrr, old, new, message):
    Path("map.toml").write_text(MAPPING.read_text().replace(old, new))
    assert message in agentrr("ingest", OWN_KEYS, "--map", "map.toml", code=2).err


def test_a_mapping_that_fits_no_file_is_not_ignored(agentrr):
    result = agentrr("ingest", FORMATS / "tau-bench", "--map", MAPPING, code=2)
    assert "the mapping finds no step" in result.err


@pytest.mark.parametrize(
    "save",
    [
        lambda text: f"Claims, March\n\n{text}\n,,,,,,,\n".encode(),
        lambda text: f"Claims,,,,,,,\n{text}".replace("\n", "\r").encode("cp1252"),
        lambda text: ("sep=;\n" + text.replace(",", ";").replace("; so", ", so")).encode(),
        lambda text: text.replace(",", "\t").replace("\t so", ", so").encode("utf-16"),
        lambda text: text.replace("2026-03-03", "03.03.2026").encode(),
        lambda text: text.replace("run_id,type", "Run ID,Type").encode(),
    ],
    ids=["title", "Excel", "semicolons", "tabs", "dotted dates", "headings"],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, save):
    clean = read(TABLE.read_bytes(), tmp_path / "clean.csv")
    assert {step(run, "tool:track").error for run in clean.runs} == {None, "depot timed out"}
    saved = read(save(TABLE.read_text(encoding="utf-8")), tmp_path / "saved.csv")
    assert (saved.hashes, saved.rejects) == (clean.hashes, [])


def test_an_ambiguous_date_stops_the_ingest_until_the_mapping_settles_it(agentrr):
    Path("log.csv").write_bytes(TABLE.read_bytes().replace(b"2026-03-03", b"01/02/2026"))
    error = agentrr("ingest", "log.csv", code=2).err
    assert "'01/02/2026 02:17:01' does not say which number is the month" in error
    Path("map.toml").write_text(next(line for line in error.splitlines() if "time_format" in line))
    agentrr("ingest", "log.csv", "--map", "map.toml")
    assert format_time(stored("c-1").start_ns) == "2026-02-01T02:17:01Z"


def test_a_duration_under_the_key_time_does_not_reorder_the_steps(agentrr):
    write_lines("app.log", ["tool=slow result=1 time=2.5", "tool=quick result=2 time=0.1"])
    assert "time is kept as an attribute" in agentrr("ingest", "app.log").words
    assert [s.step for s in stored("app").steps] == ["tool:slow", "tool:quick"]


@pytest.mark.parametrize(
    "text",
    [
        *("Wed, 25 Mar 2026 14:17:01 GMT", "25/Mar/2026:15:17:01 +0100", "25.03.2026 14:17:01"),
        *("March 25, 2026 at 2:17:01 PM", "Wed Mar 25 14:17:01 UTC 2026", "3/25/2026 2:17:01 pm"),
        *("25/03/2026 14:17:01", "20260325T141701Z", "20260325141701", "2026/3/25 14:17:01"),
        "2026-03-25 09:17:01 -0500 EST",
    ],
)
def test_other_spellings_of_a_time(text):
    assert format_time(read_time(text)) == "2026-03-25T14:17:01Z"


@pytest.mark.parametrize("text", ["03/04/2026 10:00", "25/03/26 10:00", "2026-03-25 10:00 CST"])
def test_a_time_with_two_meanings_is_refused(text):
    with pytest.raises(AmbiguousTime):
        read_time(text)
