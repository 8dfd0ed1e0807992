"""grep."""

import json
import re

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrr.bundle.escape import escape
from agentrr.errors import AgentrrError
from agentrr.model.times import Window, parse_time
from agentrr.query.pattern import Pattern
from support.traces import (
    assistant,
    chat_span,
    llm,
    log,
    otlp,
    outcome,
    result,
    span,
    tool,
    tool_span,
    user,
)


def places(agentrr, *words):
    runs = agentrr.json("grep", *words)["runs"]
    return [(match["step"], match["field"]) for run in runs for match in run["matches"]]


def test_a_text_is_found_once_where_it_entered(agentrr):
    asked, call = user("Where is ORD-7? I am ann@example.com"), ("c1", "track", {"order": "ORD-7"})
    history = [asked, assistant(None, call), result("c1", {"depot": "Lyon"})]
    later = [*history, assistant("On its way."), user("So ORD-7 comes today?")]
    spans = [
        span(1, {"state": json.dumps(later), "app.ticket": "T-99"}, end=90),
        chat_span(2, history[:1], history[1], parent=1),
        tool_span(3, "track", '{"order": "ORD-7"}', '{"depot": "Lyon"}', parent=1),
        chat_span(4, history, later[3], parent=1),
        chat_span(5, later, assistant("Yes."), parent=1),
    ]
    agentrr("ingest", otlp("chat.jsonl", *spans))
    assert places(agentrr, "ann@example.com") == [("llm#1", "user")]
    assert places(agentrr, "Lyon") == [("tool:track", "output")]
    assert places(agentrr, "ORD-7") == [
        ("llm#1", "user"),
        ("tool:track", "input"),
        ("llm#3", "user"),
    ]
    assert places(agentrr, "T-99") == [(None, "attributes.app.ticket")]
    assert 'tool:track output {"depot": "«Lyon»"}' in agentrr("grep", "Lyon").words
    agentrr("grep", "tool_result", code=1)  # how messages are stored is no part of them


def test_escapes_hide_nothing_and_match_nothing(agentrr):
    body = json.dumps({"name": 'Zoë "Z" Müller\u2019s 🙂', "path": "C:\\new\\table", "a": "x\ny"})
    hidden = '{"to": "\\u0061nn\\u0040example.com", "url": "a\\/b"}'
    steps = tool("crm", hidden, {"body": body}), tool("pay", {}, None, error="card 4242 declined")
    agentrr("ingest", log("run", *steps))
    for words in (['Zoë "Z"'], ["-i", "MÜLLER"], ["🙂"], ["C:\\new\\table"], ["-E", '^y"']):
        assert places(agentrr, *words) == [("tool:crm", "output")], words
    for words in (["ann@example.com"], ["a/b"], ["-E", r"[[:alpha:]]+@\w+\.com"]):
        assert places(agentrr, *words) == [("tool:crm", "input")], words
    assert places(agentrr, "4242") == [("tool:pay", "error")]
    for text in ("2019", "müller", "ann.example", "%", "' OR 1=1 --"):
        assert agentrr.json("grep", text, code=1)["runs"] == []
    assert "not a regular expression" in agentrr("grep", "-E", "(", code=2).err


def test_runs_are_chosen_and_output_is_bounded(agentrr):
    for day in (1, 2, 3):
        calls = [tool("get", {"n": n}, "needle", time=f"2026-03-0{day}T10:00:00Z") for n in (1, 2)]
        log(f"day{day}", *calls, outcome(f"end {day}"))
    log("undated", llm("needle \x1b[2J", "ok"))
    agentrr("ingest", ".")
    assert agentrr("grep", "-l", "needle").out.split() == ["undated", "day1", "day2", "day3"]
    chosen = agentrr("grep", "-l", "needle", "--since", "2026-03-02", "--until", "2026-03-03")
    assert chosen.out == "day2\n" and "1 run with no recorded time" in chosen.err
    assert agentrr("grep", "-l", "needle", "--where", "outcome = 'end 1'").out == "day1\n"
    found = agentrr.json("grep", "needle", "--limit", 2, "-m", 1)
    assert [(r["name"], len(r["matches"]), r["matches_left_out"]) for r in found["runs"]] == [
        ("day2", 1, 1),
        ("day3", 1, 1),
    ]
    assert found["more"] and not agentrr.json("grep", "needle", "--limit", 4)["more"]
    assert "\\x1b[2J" in agentrr("grep", "needle").out
    assert "--where" in agentrr("grep", "needle", "--where", "no_such", code=2).err


def test_not_found_names_what_was_not_searched(agentrr):
    assert "is empty" in agentrr("grep", "needle", code=2).err
    with open(log("torn", tool("get", {}, 1), tool("get", {}, 2)), "a") as file:
        file.write('{"run_id": "torn", "output": "needle')
    agentrr("ingest", "torn.jsonl")
    assert "did not search 1 record" in agentrr("grep", "needle", code=1).err


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        yield connection


@settings(max_examples=60)
@given(
    text=st.text("aB1 _/\\\"'\né🙂İßſ.\ud800", min_size=1, max_size=6),
    quotings=st.lists(st.booleans(), max_size=3),
    shape=st.sampled_from(["{}", "^{}", r"(x|{})\b", r"\w*{}.", r"[^x]{{2}}{}", r"({})+\s?\1?"]),
    ignore_case=st.booleans(),
)
def test_sql_passes_over_no_match(database, text, quotings, shape, ignore_case):
    text += "-123" * (len(text) % 2)  # enough plain characters for SQL to look for them first
    stored = f"é\n{text} "
    for is_ascii in quotings:
        stored = json.dumps({"k": stored}, ensure_ascii=is_ascii)
    wanted = text.swapcase() if ignore_case else text
    for pattern in (
        Pattern(wanted, ignore_case),
        Pattern(shape.format(re.escape(wanted)), ignore_case, is_regex=True),
    ):
        query = f"SELECT {pattern.may_match('c')} FROM (SELECT ? AS c)"
        [(is_picked,)] = database.execute(query, [escape(stored)]).fetchall()
        assert is_picked or not any(pattern.find(stored))


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("90m", "2026-03-10T10:30"),
        ("1d12h", "2026-03-09T00:00"),
        ("2 hours ago", "2026-03-10T10:00"),
        ("yesterday", "2026-03-09T00:00"),
        ("2026-03-01", "2026-03-01T00:00"),
        ("2026-03-01 14:00+02:00", "2026-03-01T12:00"),
        ("1772496000", "2026-03-03T00:00"),
    ],
)
def test_times_as_people_write_them(text, time):
    assert Window.parse(text, None, parse_time("2026-03-10T12:00")) == (parse_time(time), None)


@pytest.mark.parametrize("times", [("24", None), ("3mo", None), ("2026-02-30", None), ("1h", "2h")])
def test_a_doubtful_time_is_refused(times):
    with pytest.raises(AgentrrError, match="--since"):
        Window.parse(*times)
