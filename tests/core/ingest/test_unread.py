"""What a source holds and its steps do not show is a gap, and is never called the same."""

import json
from pathlib import Path

import pytest

from agentrr.model.gaps import REDACTION_MARK
from support.driver import write_lines
from support.reading import read, said, stored
from support.traces import assistant, chat_span, llm, otlp, request, span, tool, tool_span, user

pytestmark = pytest.mark.usefixtures("agentrr")  # for its working folder

ASK, ANSWER = "Is bike 12 free on Friday?", "Yes, until noon."
CHAT = [{"role": "user", "content": ASK}, {"role": "assistant", "content": ANSWER}]


def with_draft(name, draft, **more):
    messages = [CHAT[0], CHAT[1] | {"draft": {"text": draft}}]
    return write_lines(f"{name}.json", [{"messages": messages} | more])


def run_of(*records):
    (run,) = read("\n".join(map(json.dumps, records)).encode(), Path("file")).runs
    return run


def codes(document):
    return [gap["code"] for gap in document["gaps"]]


def test_ingest_and_show_name_the_field(agentrr):
    named = "content not read: messages[*].draft.text"
    assert f"{named} (1 run)" in agentrr("ingest", with_draft("a", "No, sorry.")).words
    assert named in agentrr("show", "a").words
    report = agentrr.json("ingest", "a.json")
    assert report["gaps"] == {"unread": 1}
    assert report["sources"][0]["unread"] == ["messages[*].draft.text"]


def test_diff_tells_whether_what_was_not_read_differs(agentrr):
    files = with_draft("a", "No, sorry."), with_draft("b", "No, sorry."), with_draft("c", "Perhaps")
    agentrr("ingest", *files)
    alike = agentrr("diff", "a", "b").words
    assert "do not differ" not in alike and "messages[*].draft.text" in alike
    assert "differ in content that was not read" in agentrr("diff", "a", "c", code=1).words
    assert "what was not read differs" in agentrr("bisect-divergence", "a", "c", code=1).words
    assert "unread_differs" in codes(agentrr.json("diff", "a", "c", "--level", "actions"))


def test_a_joined_session_keeps_the_gap_and_tells_its_turns_apart(agentrr):
    for name, first in (("a", "No, sorry."), ("b", "Perhaps")):
        turns = [
            with_draft(f"{name}{at}", text, session_id=name)
            for at, text in enumerate([first, "Hm"])
        ]
        assert agentrr.json("ingest", *turns, "--run-by", "session")["gaps"] == {"unread": 1}
    assert "unread_differs" in codes(agentrr.json("diff", "a", "b", code=1))


def test_a_redacted_export_has_no_digest_that_would_confirm_a_guess(agentrr):
    agentrr("ingest", with_draft("a", "4417"))
    (digest,) = stored("a").unread.values()
    agentrr("export", "a", "--redact", "-o", "out.zip")
    agentrr("show", "out.zip")
    assert list(stored("out.zip").unread) == ["messages[*].draft.text"]
    assert digest not in json.dumps(stored("out.zip").attributes)


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({"app.prompt": "Rent it out"}, '["app.prompt"]'),
        ({"app.tool.arguments": '{"bike": 13}'}, '["app.tool.arguments"]'),
        ({"note": "the customer said that she would call again"}, "note"),
        ({"gen_ai.input.messages": '[{"role": "user", "content": null, "text": "Hi"}]'}, "text"),
    ],
)
def test_content_on_a_span_that_no_convention_takes(values, field):
    call = chat_span(1, [user(ASK)], assistant(ANSWER), values)
    (name,) = run_of(request(call)).unread
    assert name.endswith(field)


@pytest.mark.parametrize(
    "more",
    [
        {"level": "info", "message": "Asking the model about the bike once more"},
        {"request_id": "r-1", "status": "all is well, as far as we can tell", "input_tokens": 9},
        {"shop": "Wheels & Deals - North Gate (Main Hall)"},
        {"prompt_copy": f"user: {ASK}", "reply": ANSWER[:9] + "..."},
    ],
)
def test_labels_log_text_and_copies_are_no_gap(more):
    assert run_of(llm(ASK, ANSWER, run_id="r") | more).gaps == ()


def test_a_difference_that_is_only_in_a_wrapper_or_a_last_message_is_a_gap(agentrr):
    for name, word in (("a", "north"), ("b", "south")):
        wrapper = {"openinference.span.kind": "CHAIN", "output.value": word}
        call = chat_span(2, [user(ASK)], assistant(ANSWER))
        otlp(f"{name}.jsonl", call, span(3, wrapper))
        write_lines(f"{name}.json", [[*CHAT, {"role": "user", "content": word}]])
    for suffix in ("jsonl", "json"):
        assert "not_compared" in codes(agentrr.json("diff", f"a.{suffix}", f"b.{suffix}"))
        assert codes(agentrr.json("diff", f"a.{suffix}", f"a.{suffix}")) == []


def test_a_rejected_record_is_a_gap_of_its_own_run_only(agentrr):
    steps = [llm(ASK, ANSWER, run_id=name) for name in ("r1", "r2")]
    cut = json.dumps(tool("rent", {"bike": 12}, "Rented to Imogen until six", run_id="r2"))
    cut = json.dumps({"run_id": "r2"} | json.loads(cut))
    agentrr("ingest", write_lines("log.jsonl", [*steps, cut[: cut.index(" until six")]]))
    assert (stored("r1").gaps, list(stored("r2").unread)) == ((), ["output"])


def test_a_file_that_is_mostly_unread_is_refused_or_skipped_unless_forced(agentrr):
    Path("day").mkdir()
    with_draft("day/odd", "Let me think about whether the brakes were mended. " * 3)
    write_lines("day/plain.json", [CHAT])
    refusal = agentrr("ingest", "day/odd.json", code=2).err
    assert "only looks like messages" in refusal and "messages[*].draft.text" in refusal
    report = agentrr.json("ingest", "day")
    assert (report["runs"], [each["path"] for each in report["skipped"]]) == (1, ["day/odd.json"])
    agentrr("verify", report["bundle"], "--reread")
    assert agentrr.json("ingest", "day/odd.json", "--format", "messages")["gaps"] == {"unread": 1}


@pytest.mark.parametrize(
    "marker", ["redacted-by-litellm", "[REDACTED]", "<redacted>", "[Scrubbed due to 'auth']", "***"]
)
def test_another_tools_marker_is_no_content(marker):
    run = run_of(request(chat_span(1, [user(marker)], assistant(marker))))
    assert (said(run.steps[0]), run.outcome) == ([("user", REDACTION_MARK)], None)
    assert "redacted" in run.steps[0].gaps and run.attributes["agentrr.markers"] == [marker]


def test_a_redacted_run_does_not_differ_from_a_plain_one(agentrr):
    otlp("a.jsonl", chat_span(1, [user(ASK)], assistant(ANSWER)))
    otlp("b.jsonl", chat_span(1, [user("[REDACTED]")], assistant("[REDACTED]")))
    assert "redacted" in codes(agentrr.json("diff", "a.jsonl", "b.jsonl"))
    agentrr("diff", "b.jsonl", "b.jsonl", "--fail-on-gaps", code=1)


@pytest.mark.parametrize(
    ("text", "gaps"),
    [
        ('{"card": "[REDACTED]"}', ("redacted",)),
        ("Dear... (litellm_truncated skipped 90 chars) ...yours", ("cut_output",)),
        ("The redacted pages were omitted, and the list filtered.", ()),
    ],
)
def test_a_marker_within_a_text_stays(text, gaps):
    (step,) = run_of(request(tool_span(1, "look", "{}", text))).steps
    assert (step.output, step.gaps) == (text, gaps)


def test_empty_placeholders_are_not_recorded_content():
    hidden = run_of(llm("{}", "{}", run_id="r"), tool("look", {}, {}, run_id="r"))
    assert [step.gaps for step in hidden.steps] == [("no_input", "no_output")] * 2
    real = run_of(llm(ASK, "{}", run_id="r"), tool("look", {}, {}, run_id="r"))
    assert [step.gaps for step in real.steps] == [(), ()]


def page(number, **marks):
    row = {"id": f"o{number}", "traceId": "ab" * 16, "type": "GENERATION", "projectId": "p"}
    row |= {"startTime": f"2026-05-04T10:00:0{number}Z", "input": ASK, "output": ANSWER}
    return json.dumps({"data": [row]} | marks)


def numbered(number):
    return page(number, meta={"page": number, "totalPages": 3})


@pytest.mark.parametrize(
    ("files", "is_partial"),
    [
        ([page(1, meta={"cursor": "bW9yZQ=="})], True),
        ([page(1, next_cursor="x")], True),
        ([page(1, has_more=True)], True),
        ([page(1, status="PARTIAL")], True),
        ([numbered(1), numbered(3)], True),
        ([numbered(1), numbered(2), numbered(3)], False),
        ([page(1, next_cursor=None)], False),
        ([page(1, meta={"cursor": "bW9yZQ=="}), page(2, meta={})], False),
        ([page(1, next_cursor="x") + page(2, next_cursor=None)], False),
        ([page(1, next_cursor="x") + "\n" + page(2, next_cursor="y")], True),
    ],
)
def test_a_page_is_a_gap_unless_the_rest_is_there_too(agentrr, files, is_partial):
    paths = [write_lines(f"{at}.json", [text]) for at, text in enumerate(files)]
    assert ("partial" in agentrr.json("ingest", *paths)["gaps"]) == is_partial
