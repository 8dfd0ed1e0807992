"""Each provider's calls go live where they would have gone, and what came back is read."""

import base64
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from msgspec.structs import replace

from agentrr.model import text_in
from agentrr.text.jsontext import dumps
from agentrr_formats.protocols import routing, steps
from agentrr_formats.protocols.aws_event_stream import (
    EVENT_STREAM_TYPE,
    decode_events,
    encode_events,
)
from agentrr_formats.protocols.registry import PROVIDERS
from support.agents import load, post, running, serve, user
from support.cloud_sdks import ARN, ASKED, converse

pytestmark = pytest.mark.usefixtures("agentrr")


def delta(index, **change):
    return {"contentBlockDelta": {"contentBlockIndex": index, "delta": change, "p": "abc"}}


CONVERSE = encode_events(
    [
        {"messageStart": {"role": "assistant"}},
        *(delta(0, text=piece) for piece in ("Check", "ing.")),
        {
            "contentBlockStart": {
                "contentBlockIndex": 1,
                "start": {"toolUse": {"toolUseId": "t", "name": "weather"}},
            }
        },
        *(delta(1, toolUse={"input": piece}) for piece in ('{"city"', ':"Oslo"}')),
        {"messageStop": {"stopReason": "tool_use"}},
        {"metadata": {"usage": {"inputTokens": 5, "outputTokens": 2}, "metrics": {}}},
    ]
)
GEMINI = [
    {"candidates": [{"content": {"role": "model", "parts": [{"text": piece}]}, **ending}]}
    for piece, ending in (("Check", {}), ("ing.", {"finishReason": "STOP"}))
]
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "go"}]}]}


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch):
    for provider in PROVIDERS:
        for name in (*provider.url_variables, *provider.token_variables):
            monkeypatch.delenv(name, raising=False)
    for name in ("ENDPOINT_URL", "PROFILE", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")


@pytest.mark.parametrize(
    ("path", "upstream", "url"),
    [
        ("/v1/responses", None, "https://api.openai.com/v1/responses"),
        ("/v1/responses", "http://a.test/llm", "http://a.test/llm/responses"),
        ("/llm/v1/responses", "http://a.test/llm/v1", "http://a.test/llm/v1/responses"),
        ("/llm/v1/models/m:embed", "http://a.test/llm", "http://a.test/llm/v1/models/m:embed"),
        ("/v1/messages", "http://a.test/v1", "http://a.test/v1/messages"),
        ("/openai/v1/responses", "http://a.test", "http://a.test/openai/v1/responses"),
        ("/model/m/invoke", None, "https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/invoke"),
        (
            "/for.googleapis.com/models/m:generateContent",
            None,
            "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
        ),
        (
            "/for.googleapis.com/v1beta/models/m:countTokens",
            "http://a.test/v1",
            "http://a.test/v1beta/models/m:countTokens",
        ),
        (
            "/for.googleapis.com/projects/p/locations/us-east5/x:rawPredict",
            None,
            "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/x:rawPredict",
        ),
    ],
)
def test_the_url_that_a_request_would_go_to(path, upstream, url):
    assert routing.upstream_url(steps.read_request("POST", path, b"{}"), upstream) == url


@pytest.fixture
def aws():
    """A Bedrock that checks each signature against the request as it arrived."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            _, names, signature = self.headers["Authorization"].split(", ")
            signed = {name: self.headers[name] for name in names.partition("=")[2].split(";")}
            request = AWSRequest("POST", url + self.path, signed, body)
            request.context["timestamp"] = self.headers["X-Amz-Date"]
            auth = SigV4Auth(Credentials("id", "secret"), "bedrock", "eu-west-1")
            text = auth.string_to_sign(request, auth.canonical_request(request))
            is_valid = (
                "host" in signed and signature == f"Signature={auth.signature(text, request)}"
            )
            seen.append((self.path, json.loads(body), is_valid))
            self.send_response(200)
            self.send_header("Content-Type", EVENT_STREAM_TYPE)
            self.end_headers()
            self.wfile.write(CONVERSE)

        def log_message(self, *_):
            pass

    seen = []
    Path("agent.py").write_text(BOTO_AGENT)
    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as url:
        yield url, seen


BOTO_AGENT = f"""
import os, sys, boto3
sys.excepthook = lambda kind, error, stack: print(error, file=sys.stderr)
assert os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"].startswith("http://127.0.0.1:")
session = boto3.Session("own-id", "own-secret", region_name="eu-west-1")
client = session.client("bedrock-runtime")
print(len(list(client.converse_stream(modelId={ARN!r}, messages={ASKED})["stream"])))
"""


def test_a_bedrock_request_is_signed_again_and_its_stream_replays(agentrr, aws, monkeypatch):
    url, seen = aws
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    agentrr.process("record", "--name", "r", "--temperature", 0, "--", sys.executable, "agent.py")
    ((path, body, is_valid),) = seen
    assert is_valid and path.endswith("inference-profile%2Feu.claude-v1%3A0/converse-stream")
    assert body["inferenceConfig"] == {"temperature": 0}
    run = load("r")
    assert (run.steps[0].model, run.steps[0].input_tokens) == (ARN, 5)
    call = {"toolUseId": "t", "name": "weather", "input": {"city": "Oslo"}}
    reply, _ = serve(run, lambda at: converse(at, False, ARN))
    assert reply == ([{"text": "Checking."}, {"toolUse": call}], "tool_use")
    assert serve(run, lambda at: post(at + path, {"messages": ASKED}))[0][1] == CONVERSE


def test_without_credentials_it_says_what_is_needed(agentrr, aws):
    url, seen = aws
    command = "--", sys.executable, "agent.py"
    done = agentrr.process("record", "--name", "r", "--upstream", url, *command, code=1)
    assert "Give agentrr itself AWS credentials" in done.err and not seen


def test_a_cut_or_damaged_stream_gives_the_events_before_the_damage():
    whole = decode_events(CONVERSE)
    for size in range(0, len(CONVERSE), 7):
        for stream in (CONVERSE[:size], CONVERSE[:size] + b"\xfe\xfe" + CONVERSE[size + 2 :]):
            events = decode_events(stream)
            assert len(events) < len(whole) and events == whole[: len(events)]


def chunks(*events):
    wrapped = (base64.b64encode(json.dumps(event).encode()).decode() for event in events)
    return encode_events({"chunk": {"bytes": text}} for text in wrapped)


CHAT = {"model": "m", "messages": [user()]}
SAID = {"role": "assistant", "content": "Checking."}
MIXED = [
    ("/v1/chat/completions", CHAT, {"choices": [{"message": SAID}]}),
    ("/v1/messages", CHAT, SAID | {"stop_reason": "end_turn"}),
    ("/model/m/converse-stream", {"messages": ASKED}, CONVERSE),
    (
        "/model/meta.llama3/invoke-with-response-stream",
        {"prompt": "go"},
        chunks({"generation": "Check"}, {"generation": "ing.", "stop_reason": "stop"}),
    ),
    ("/v1beta/models/m:streamGenerateContent?key=SECRET", CONTENTS, GEMINI),
    (
        "/v1/projects/p/locations/eu/publishers/google/models/m:streamGenerateContent?alt=sse",
        CONTENTS,
        "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in GEMINI).encode(),
    ),
    ("/api/chat", CHAT, {"model": "m", "message": SAID}),  # Ollama's, which is not served
]


def write_cassette(exchanges):
    interactions = [
        {
            "request": {"method": "POST", "uri": f"https://a.test{path}", "body": json.dumps(sent)},
            "response": {"status": {"code": 200}, "body": {"string": got}},
        }
        for path, sent, got in exchanges
    ]
    Path("calls.yaml").write_text(yaml.safe_dump({"interactions": interactions}))
    return "calls.yaml"


def write_har(exchanges, name="calls.har"):
    entries = [
        {
            "request": {
                "method": "POST",
                "url": f"https://a.test{path}",
                "postData": {"text": json.dumps(sent)},
            },
            "response": {
                "status": 200,
                "content": {"encoding": "base64", "text": base64.b64encode(got).decode()},
            },
        }
        for path, sent, got in exchanges
    ]
    Path(name).write_text(json.dumps({"log": {"entries": entries}}))
    return name


def as_bytes(exchanges):
    return [
        (p, s, got if type(got) is bytes else json.dumps(got).encode()) for p, s, got in exchanges
    ]


@pytest.mark.parametrize("write", [write_cassette, write_har])
def test_a_recording_that_mixes_providers_loses_no_call(write):
    run = load(write(as_bytes(MIXED)))
    calls = [step for step in run.steps if step.kind == "llm"]
    assert [text_in(call.reply) for call in calls] == ["Checking."] * len(MIXED)
    assert [call.history.message.text for call in calls] == ["go"] * len(MIXED)
    assert not any("cut_output" in call.gaps or "SECRET" in (call.wire or "") for call in calls)
    served = as_bytes(MIXED[:-1])
    replies, _ = serve(run, lambda url: [post(url + path, sent)[1] for path, sent, _ in served])
    assert replies == [got for _, _, got in served]


def mcp(label, tool):
    return {"type": "mcp", "server_label": label, "allowed_tools": [tool]}


@pytest.mark.parametrize(
    "tools",
    [
        lambda word: [{"type": "web_search_1", "name": "web_search", "allowed_domains": [word]}],
        lambda word: [{"type": "namespace", "name": "crm", "tools": [{"name": word}]}],
        lambda word: [mcp("bank", word), mcp("wiki", "search")],
        lambda word: [{"type": "function", "function": {"name": "f", "strict": word == "read"}}],
        lambda word: [{"name": "f", "annotations": {"readOnlyHint": word == "read"}}],
    ],
)
def test_all_of_a_tools_definition_counts(agentrr, tools):
    path, _, reply = MIXED[0]
    for word in ("read", "delete"):
        write_har(as_bytes([(path, CHAT | {"tools": tools(word)}, reply)]), f"{word}.har")
    assert "tools" in agentrr("diff", "read.har", "delete.har", "--level", "exact", code=1).words
    _, verdict = serve(load("read.har"), lambda url: post(url + path, CHAT | {"tools": tools("x")}))
    assert [miss.reason for miss in verdict.misses] == ["differs"]


def test_a_recording_whose_reader_kept_less_of_a_tool_still_replays():
    path, _, reply = MIXED[0]
    asked = CHAT | {"tools": [{"type": "function", "function": {"name": "f", "strict": True}}]}
    run = load(write_har(as_bytes([(path, asked, reply)])))
    older = replace(run, spans=[replace(span, tools=dumps([{"name": "f"}])) for span in run.spans])
    assert serve(older, lambda url: post(url + path, asked))[1].identical


def choices(*messages):
    return {"choices": [{"message": {"role": "assistant"} | message} for message in messages]}


def compaction(summary):
    events = [
        {"type": "message_start", "message": {"role": "assistant"}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "compaction"}},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "compaction_delta", "content": summary},
        },
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ]
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


DELETE = {"type": "function_call", "call_id": "c", "name": "delete", "arguments": "{}"}


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/chat/completions", lambda word: choices({"audio": {"transcript": word}})),
        ("/chat/completions", lambda word: choices({"content": "approve"}, {"content": word})),
        ("/responses", lambda word: {"model": "m", "output": [DELETE | {"namespace": word}]}),
        ("/v1/messages", compaction),
    ],
)
def test_all_of_a_reply_is_compared(agentrr, path, reply):
    for word in ("approve", "decline"):
        write_har(as_bytes([(path, CHAT, reply(word))]), f"{word[0]}.har")
    assert "decline" in agentrr("diff", "a.har", "d.har", code=1).words
