"""HAR files and vcrpy cassettes."""

import base64
import gzip
import json
from pathlib import Path

import pytest
import yaml

from agentrr.replay.server.exchange import Wire
from support.agents import load, user
from support.driver import FIXTURES

HAR, CASSETTE = FIXTURES / "wire" / "chat.har", FIXTURES / "wire" / "messages.yaml"
ASKED = json.dumps({"model": "m", "messages": [user()]})
ANSWER = json.dumps({"choices": [{"message": {"role": "assistant", "content": "Zoë"}}]}).encode()
URL = "https://models.example/v1/chat/completions?key=secret"


def har_of(*contents, url=URL, asked=ASKED):
    request = {"method": "POST", "url": url, "postData": {"text": asked}}
    entries = [{"request": request, "response": {"status": 200, "content": c}} for c in contents]
    Path("x.har").write_text(json.dumps({"log": {"entries": entries}}, indent=1))
    return "x.har"


def encoded(data):
    return base64.b64encode(data).decode()


def test_a_har_file_is_one_run_with_its_tools_derived(agentrr):
    run = load(HAR)
    assert [(step.label, step.derived) for step in run.steps] == [
        ("llm#1", False),
        ("tool:tide", True),
        ("tool:tide#2", True),
        ("llm#2", False),
    ]
    assert [step.input for step in run.steps[1:3]] == ['{"port": "Brest"}', '{"port": "Cork"}']
    assert (run.outcome, run.steps[0].input_tokens) == ("High tide comes first at Brest.", 41)
    assert run.steps[0].end_ns - run.steps[0].start_ns == 412_500_000


def test_a_cassette_keeps_errors_and_signed_thinking(agentrr):
    refused, answered = load(CASSETTE).steps
    assert (refused.error, refused.error_type) == ("529 Overloaded", "overloaded_error")
    thought, text = answered.reply
    assert (thought.content, thought.signature) == ("17 has no divisor up to 4.", "c2lnbmVkIDE3")
    assert (text.content, answered.input_tokens, answered.output_tokens) == ("Yes.", 25, 19)


@pytest.mark.parametrize(
    "content",
    [
        {"text": ANSWER.decode()},
        {"text": encoded(ANSWER), "encoding": "base64"},
        {"text": encoded(gzip.compress(ANSWER)), "encoding": "base64"},
        {"text": json.dumps([encoded(ANSWER[:7]), encoded(ANSWER[7:])]), "encoding": "base64"},
    ],
    ids=["text", "base64", "gzip", "chunks"],
)
def test_har_bodies_in_each_encoding(agentrr, content):
    wire = Wire.of(load(har_of(content)).steps[0])
    assert (wire.response, wire.path) == (ANSWER.decode(), "/v1/chat/completions")


@pytest.mark.parametrize(
    ("response", "dump"),
    [
        ({"status": {"code": 200}, "body": {"string": gzip.compress(ANSWER)}}, yaml.dump),
        ({"status": {"code": 200}, "parsed_body": json.loads(ANSWER)}, yaml.dump),
        ({"status_code": 200, "content": ANSWER.decode()}, yaml.dump),
        ({"status": {"code": 200}, "body": {"string": ANSWER.decode()}}, json.dumps),
    ],
    ids=["binary", "parsed", "httpx", "json"],
)
def test_cassettes_of_each_serializer(agentrr, response, dump):
    request = {"method": "POST", "uri": URL, "body": ASKED}
    Path("x").write_text(dump({"interactions": [{"request": request, "response": response}]}))
    assert load("x").outcome == "Zoë"


def test_a_bad_entry_is_rejected_and_a_missing_body_is_a_gap(agentrr):
    path = har_of({"text": ANSWER.decode()}, {"text": "H4sIAAAAAAAAAwcH", "encoding": "base64"}, {})
    report = agentrr.json("ingest", path)
    assert (report["llm_calls"], report["gaps"]["no_output"]) == (2, 1)
    (rejected,) = report["first_rejected"]
    assert rejected["reason"].startswith("entry 2: a compressed body is damaged")
    assert '"request"' in Path(path).read_text().splitlines()[rejected["line"] - 1]


@pytest.mark.parametrize(("path", "lost"), [(HAR, 300), (CASSETTE, 300)])
def test_a_file_that_was_cut_off_gives_what_is_whole(agentrr, path, lost):
    Path("cut").write_bytes(path.read_bytes()[:-lost])
    report = agentrr.json("ingest", "cut")
    assert report["llm_calls"] >= 1 and (report["rejected"] or "no_output" in report["gaps"])


def test_traffic_without_a_model_call_is_refused(agentrr):
    refused = agentrr("ingest", har_of({}, url="https://site.example/login"), code=2)
    assert "is a call to OpenAI Chat Completions" in refused.err


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("!!python/object/apply:builtins.open [made.txt, w]", "not JSON"),
        ("[" * 50_000 + "]" * 50_000, "nest"),
        (
            "[&a0 [x, x], "
            + ", ".join(f"&a{n + 1} [*a{n}, *a{n}, *a{n}]" for n in range(40))
            + "]",
            "aliases",
        ),
    ],
    ids=["python tag", "deep", "aliases"],
)
def test_hostile_yaml_is_only_data(agentrr, body, reason):
    item = f"- request:\n    method: POST\n    uri: {URL}\n    body: {body}\n"
    Path("x.yaml").write_text(f"interactions:\n{item}")
    assert reason in agentrr("ingest", "x.yaml", code=2).err
    assert not Path("made.txt").exists()
