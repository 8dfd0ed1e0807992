"""Inputs that have broken other trace tools."""

import base64
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrr.bundle.escape import escape, unescape
from support.driver import FIXTURES, write_lines
from support.traces import (
    TRACE,
    assistant,
    chat_span,
    llm,
    log,
    otlp,
    outcome,
    request,
    result,
    span,
    tool,
    tool_span,
    user,
)

GOOD = json.dumps({"run_id": "r", **tool("t", {}, "fine")})
HOSTILE = "[/path] a[i] :smile: \x1b[2J </script> =1+1"


def test_a_cut_emoji_works_everywhere(agentrr):
    cut = "x\ud83d"
    for name, end in (("a", ""), ("b", "!")):
        log(name, llm(cut, cut), tool(cut, {cut: 1}, {"text": cut + end}), outcome(cut))
    otlp("c.jsonl", tool_span(1, "t", json.dumps({"q": cut}), cut))
    assert agentrr.json("ingest", "a.jsonl", "b.jsonl", "c.jsonl")["rejected"] == 0
    for command in (
        ["show", "a"],
        ["show", "a", "--step", "llm#1"],
        ["replay", "a"],
        ["show", "c", "--step", "t"],
    ):
        assert "x\\ud83d" in agentrr(*command).out
    assert agentrr.json("show", "a")["outcome"] == cut
    assert agentrr.json("bisect-divergence", "a", "b", code=1)["first"]["b"] == cut + "!"
    texts = agentrr.sql(
        "SELECT json_extract_string(output, '$.text') FROM steps WHERE output LIKE '{%'"
    )
    assert len(texts) == 2
    agentrr("verify")


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(["\\", "u", "d83d", "DE00", "\ud83d", "\udc00", "\ufdd0", "0", "1", "x"])
    )
)
def test_the_surrogate_escape_is_reversible(pieces):
    text = "".join(pieces)
    assert unescape(escape(text).encode().decode()) == text


def test_nan_is_read_and_is_not_null(agentrr):
    values = {"nan": float("nan"), "again": float("nan"), "inf": float("inf"), "null": None}
    for name, value in values.items():
        log(name, tool("t", {}, {"v": value}))
    agentrr("diff", "nan.jsonl", "again.jsonl")
    for other, spelled in (("inf", "Infinity"), ("null", None)):
        first = agentrr.json("bisect-divergence", "nan.jsonl", f"{other}.jsonl", code=1)["first"]
        assert (first["a"], first["b"]) == ("NaN", spelled)
    agentrr("ingest", otlp("span.jsonl", span(1, {"ratio": float("nan")})))
    assert agentrr.sql("SELECT attributes, 'nan'::DOUBLE FROM spans") == [('{"ratio":NaN}', "NaN")]


def test_numbers_keep_every_digit(agentrr):
    for name, number in (("a", 2**64), ("b", 2**64 + 1)):
        log(name, tool("t", {"id": 107505301260286111}, {"n": number}))
    agentrr("ingest", "a.jsonl", "b.jsonl")
    assert f"{2**64} → {2**64 + 1}" in agentrr("diff", "a", "b", code=1).out
    assert agentrr.json("bisect-divergence", "a", "b", code=1)["first"]["b"] == 2**64 + 1
    assert "107505301260286111" in agentrr("show", "a", "--step", "tool:t").out
    rows = agentrr.sql("SELECT input->>'id', output->>'n' FROM steps ORDER BY 2")
    assert rows[1] == ("107505301260286111", str(2**64 + 1))
    for name, digit in (("c", 1), ("d", 2)):
        write_lines(f"{name}.jsonl", [GOOD.replace('"fine"', f"0.1000000000000000000{digit}")])
    assert "0.10000000000000000002" in agentrr("diff", "c.jsonl", "d.jsonl", code=1).out


def test_times_keep_nanoseconds_and_default_to_utc(agentrr):
    log("a", tool("t", {}, 1, time="2026-03-03T02:17:00.123456789"))
    agentrr.process("ingest", "a.jsonl", env={"TZ": "Asia/Tokyo"})
    assert "2026-03-03T02:17:00.123456789Z" in agentrr("show", "a").out
    assert agentrr.sql("SELECT start_ns, start_time FROM steps") == [
        (1772504220123456789, "2026-03-03 02:17:00.123456789")
    ]


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        (f"{GOOD}\n{GOOD}\n{GOOD[:30]}", 3, "cut off"),
        (f"{GOOD}\n\0\0\0\0{GOOD}\n", 2, "NUL"),
        (f"Starting up...\n{GOOD}\n{GOOD}\n", 1, "not a JSON record"),
        (f"{GOOD}\n[INFO] ready\n{GOOD}\n", 2, "not a JSON record"),
        (f"{GOOD}\n{GOOD[:30]}{GOOD}\n", 2, ""),
        (f'{GOOD}\n{{"kind": "tool"}}\n{GOOD}\n', 2, "run_id"),
        (f'{GOOD}\n{{"run_id": "r", "kind": "tool", "time": "soon"}}\n{GOOD}\n', 2, "not a time"),
        (f"{GOOD}\n{GOOD[:-7]}{'[' * 100_000}{']' * 100_000}}}\n{GOOD}\n", 2, "deeper than 2,000"),
    ],
    ids=["cut", "nul", "print", "bracket", "stump", "no-run", "bad-time", "deep"],
)
def test_a_bad_record_is_located_and_the_rest_is_read(agentrr, text, line, reason):
    Path("x.jsonl").write_text(text)
    done = agentrr("ingest", "x.jsonl", "--json")
    assert (done.json["tool_calls"], done.json["rejected"]) == (2, 1)
    assert f"x.jsonl:{line}: " in done.err and reason in done.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_windows_files_give_the_same_hashes(agentrr, encoding):
    text = (FIXTURES / "run-a.jsonl").read_text() + "\n"
    Path("saved.jsonl").write_bytes(text.replace("\n", "\r\n\r\n").encode(encoding))
    clean, saved = (
        agentrr.json("show", path)["hash"] for path in (FIXTURES / "run-a.jsonl", "saved.jsonl")
    )
    assert clean == saved


def test_a_huge_document_is_read_and_shown_abridged(agentrr):
    image = {"type": "blob", "mime_type": "image/png", "content": "iVBO" * 5_000_000}
    asked = [{"role": "user", "parts": [image, {"type": "text", "content": "What is it?"}]}]
    spans = chat_span(1, asked, assistant("A cat.")), tool_span(2, "t", "{}", "word " * 4_000_000)
    Path("big.json").write_text(json.dumps(request(*spans), indent=1))
    assert agentrr.json("ingest", "big.json")["spans"] == 2
    for label in ("llm#1", "tool:t"):
        shown = agentrr("show", "big", "--step", label).out
        assert len(shown) < 10_000 and "more characters" in shown


def test_deep_nesting(agentrr):
    for name, leaf in (("a", 1), ("b", 2)):
        value = leaf
        for _ in range(300):
            value = {"k": value}
        log(name, tool("t", {}, value))
    assert agentrr.json("bisect-divergence", "a.jsonl", "b.jsonl", code=1)["first"]["b"] == 2
    for name, leaf in (("c", 1), ("d", 2)):
        otlp(f"{name}.jsonl", tool_span(1, "t", "{}", f"{'[' * 100_000}{leaf}{']' * 100_000}"))
    assert len(agentrr.json("show", "c.jsonl")["steps"][0]["output"]) == 200_001
    agentrr("diff", "c.jsonl", "d.jsonl", code=1)


def test_cut_json_is_kept_and_marked(agentrr):
    whole = json.dumps({"score": 720, "notes": "long " * 40})
    otlp("whole.jsonl", tool_span(1, "t", "{}", whole))
    otlp("cut.jsonl", tool_span(1, "t", "{}", whole[:64]))
    otlp("other.jsonl", tool_span(1, "t", "{}", whole[:64].replace("720", "580")))
    step = agentrr.json("show", "cut.jsonl", "--step", "tool:t")
    assert (step["output"], step["gaps"]) == (whole[:64], ["cut_output"])
    assert "cut_output" in [
        gap["code"] for gap in agentrr.json("diff", "whole.jsonl", "cut.jsonl")["gaps"]
    ]
    assert "720 → 580" in agentrr("diff", "whole.jsonl", "other.jsonl", code=1).out


@pytest.mark.parametrize(
    ("lacking", "code"),
    [
        (tool_span(2, "t", "{}", "1", droppedAttributesCount=3), "dropped_attributes"),
        (tool_span(2, "t", "{}", "__REDACTED__"), "redacted"),
        (span(2, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "t"}), "no_output"),
    ],
)
def test_what_was_not_recorded_is_neither_equal_nor_different(agentrr, lacking, code):
    chat = chat_span(3, [user("Hi")], assistant("Yes"))
    otlp("a.jsonl", tool_span(2, "t", "{}", "1"), chat)
    otlp("b.jsonl", lacking, chat)
    for first in ("a.jsonl", "b.jsonl"):
        found = agentrr.json("diff", first, "b.jsonl")
        assert code in [gap["code"] for gap in found["gaps"]]
        assert "as far as they were recorded" in agentrr("diff", first, "b.jsonl").words
        agentrr("diff", first, "b.jsonl", "--fail-on-gaps", code=1)


def test_ids_in_any_spelling_link_up(agentrr):
    root, child, grandchild = span(0xAB), span(0xCD, parent=0xAB), span(0xEF, parent=0xCD)
    for key in ("traceId", "spanId", "parentSpanId"):
        child[key] = child[key].upper()
        grandchild[key] = base64.b64encode(bytes.fromhex(grandchild[key])).decode()
    run = agentrr.json("show", otlp("x.jsonl", root, child, grandchild))
    assert run["trace_id"] == TRACE and "missing_parent" not in run["gaps"]
    assert [s["parent_id"] for s in run["spans"]] == [None, root["spanId"], f"{0xCD:016x}"]


def test_broken_trees_keep_every_span(agentrr):
    spans = span(1, parent=1), span(2, parent=99), span(3, parent=4), span(4, parent=3)
    twins = span(5, name="one"), span(5, name="other")
    report = agentrr.json("ingest", otlp("x.jsonl", *spans, *twins))
    assert report["spans"] == 6
    assert {"parent_cycle", "missing_parent", "duplicate_id"} <= report["gaps"].keys()
    assert agentrr("show", "x").out.count("work") == 4


def test_a_span_exported_twice_counts_once(agentrr):
    otlp("x.jsonl", span(1), span(2), span(2))
    otlp("y.jsonl", span(2), span(3))
    assert agentrr.json("ingest", "x.jsonl", "y.jsonl")["spans"] == 3


def test_a_reused_call_id_pairs_with_the_latest_unanswered_call(agentrr):
    history, spans = [user("Go")], []
    for number, name in enumerate(["first", "second"], 1):
        reply = assistant(None, ("same", name, {}))
        spans.append(chat_span(number, history, reply))
        history = [*history, reply, result("same", f"from {name}")]
    agentrr("ingest", otlp("x.jsonl", *spans, chat_span(3, history, assistant("Done"))))
    rows = agentrr.sql("SELECT name, output FROM steps WHERE kind = 'tool' ORDER BY seq")
    assert rows == [("first", "from first"), ("second", "from second")]


def test_cached_tokens_give_one_total(agentrr):
    apart = {"input_tokens": 20, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 10}
    within = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.cache_read.input_tokens": 70}
    agentrr(
        "ingest",
        log("a", llm("Hi", "Yes", usage=apart)),
        otlp("b.jsonl", chat_span(1, None, None, within)),
    )
    assert agentrr.sql("SELECT input_tokens, cached_tokens FROM steps") == [(100, 70)] * 2


def test_hostile_text_is_shown_as_characters(agentrr):
    log("a", llm(HOSTILE, HOSTILE), tool(HOSTILE, {}, "plain"), outcome("=1+1"))
    log("b", llm(HOSTILE, HOSTILE), tool(HOSTILE, {}, HOSTILE), outcome(HOSTILE))
    agentrr("ingest", "a.jsonl", "b.jsonl")
    for command in (
        ["show", "b"],
        ["show", "b", "--step", "llm#1"],
        ["replay", "b"],
        ["diff", "a", "b"],
        ["bisect-divergence", "a", "b"],
        ["query", "SELECT name FROM steps"],
        ["query", "SELECT name FROM steps", "--csv"],
    ):
        done = agentrr(*command, code=None)
        assert "\x1b" not in done.out + done.err
        assert "[/path] a[i] :smile: \\x1b[2J </script> =1+1" in done.words, command
    assert "\n'=1+1\n" in agentrr("query", "SELECT outcome FROM runs", "--csv").out


def test_an_integer_of_5000_digits_keeps_every_digit(agentrr):
    for name, last in (("a", "1"), ("b", "2")):
        value = '{"n":%s}' % ("9" * 4999 + last)
        step = json.dumps({"run_id": name, **tool("t", "VALUE", "VALUE")})
        write_lines(f"{name}.jsonl", [step.replace('"VALUE"', value)])
    spans = json.dumps(request(tool_span(1, "t", value, value), span(2, {"n": 7})))
    write_lines("c.jsonl", [spans.replace('"intValue": "7"', f'"intValue": "{"9" * 5000}"')])
    assert agentrr.json("ingest", "a.jsonl", "b.jsonl", "c.jsonl")["rejected"] == 0
    assert agentrr.sql("SELECT length(output) FROM steps") == [(5006,)] * 3
    agentrr("diff", "a", "b", code=1)
    assert "9" * 4999 + "2" in agentrr("bisect-divergence", "a", "b", "--json", code=1).out
    for command in (["show", "c", "--json"], ["show", "a"], ["triage"], ["verify", "--reread"]):
        agentrr(*command)
