"""The vendors' own clients parse what is served."""

import json
import shutil
from pathlib import Path

import anthropic
import openai
import pytest

from support.agents import llm, load, post, serve, user
from support.driver import FIXTURES, write_lines
from support.environments import node_modules
from support.sdks import (
    assert_served_in_every_form,
    text_and_calls,
    via_chat,
    via_messages,
    via_responses,
)

pytestmark = pytest.mark.usefixtures("agentrr")

CALLS = [("call_1", "weather", {"city": "Zürich"}), ("call_2", "weather", {"city": "Oslo"})]
REPLY = [
    {"type": "thinking", "thinking": "Two cities.", "signature": "c2lnbmVk+/=="},
    {"type": "text", "text": "Checking."},
    *({"type": "tool_use", "id": i, "name": name, "input": given} for i, name, given in CALLS),
]
RECORDINGS = sorted((FIXTURES / "wire").iterdir())


def rich_run():
    usage = {"input_tokens": 30, "output_tokens": 7, "cached_tokens": 10}
    step = llm("go", {"role": "assistant", "content": REPLY}, usage=usage, response_id="id_1")
    return load(write_lines("run.jsonl", [step]))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("via", "key"), [(via_chat, "messages"), (via_responses, "input"), (via_messages, "messages")]
)
def test_a_rebuilt_reply_has_the_recorded_text_calls_ids_and_usage(via, key, stream):
    reply, verdict = serve(rich_run(), lambda url: via(url, {"model": "m", key: [user()]}, stream))
    assert text_and_calls(reply) == ("Checking.", CALLS)
    assert reply.id == "id_1" and verdict.identical
    if via is via_messages:
        assert (reply.content[0].thinking, reply.content[0].signature) == (
            "Two cities.",
            "c2lnbmVk+/==",
        )
        assert (reply.usage.input_tokens, reply.usage.cache_read_input_tokens) == (20, 10)
        assert (reply.stop_reason, reply.usage.output_tokens) == ("tool_use", 7)
    else:
        assert reply.usage.total_tokens == 37
    if not stream:
        type(reply).model_validate(reply.to_dict())  # the SDKs do not check for required fields


def test_streams_index_their_calls_and_send_the_signature_as_a_delta():
    body = {"model": "m", "messages": [user()], "stream": True}
    (_, text, _), _ = serve(rich_run(), lambda url: post(f"{url}/v1/messages", body))
    assert b'{"type":"signature_delta","signature":"c2lnbmVk+/=="}' in text
    (_, text, _), _ = serve(rich_run(), lambda url: post(f"{url}/v1/chat/completions", body))
    assert b'{"index":0,"id":"call_1"' in text and b'{"index":1,"id":"call_2"' in text
    assert text.endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize(
    ("via", "sdk", "error"),
    [
        (via_chat, openai, "Error code: 429 - slow down"),
        (via_chat, openai, "Error code: 429 - {'error': {'message': 'slow down', 'code': None}}"),
        (via_messages, anthropic, "429 slow down (path: /v1/messages)"),
    ],
)
def test_neither_a_recorded_error_nor_a_miss_is_retried(via, sdk, error):
    run = load(write_lines("run.jsonl", [llm("go", error=error)]))

    def client(url):
        with pytest.raises(sdk.RateLimitError) as recorded:
            via(url, {"model": "m", "messages": [user()]}, False)
        with pytest.raises(sdk.BadRequestError, match=r"differs from llm#1 at messages\[0\]"):
            via(url, {"model": "m", "messages": [user("other")]}, True)
        return recorded.value.response.json()["error"]["message"]

    message, verdict = serve(run, client)
    assert message == "slow down"
    assert (len(verdict.served), [miss.reason for miss in verdict.misses]) == (1, ["differs"])


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_a_recording_is_served_byte_for_byte_and_in_every_other_form(path):
    assert_served_in_every_form(path)


NODE_AGENT = """
import OpenAI from "openai";
const client = new OpenAI(), messages = [{ role: "user", content: "go" }];
const call = (c) => [c.call_id ?? c.id, JSON.parse((c.function ?? c).arguments)];
const calls = (list) => list.map(call);
const fromChat = (r) => calls(r.choices[0].message.tool_calls);
const fromResponse = (r) => calls(r.output.filter((item) => item.type == "function_call"));
console.log(JSON.stringify([
  fromChat(await client.chat.completions.create({ model: "m", messages })),
  fromChat(await client.chat.completions.stream({ model: "m", messages }).finalChatCompletion()),
  fromResponse(await client.responses.create({ model: "m", input: "go" })),
  fromResponse(await client.responses.stream({ model: "m", input: "go" }).finalResponse()),
]));
"""


@pytest.mark.heavy
def test_the_node_sdk_parses_what_is_served(agentrr):
    Path("node_modules").symlink_to(node_modules("openai@6"))
    Path("agent.mjs").write_text(NODE_AGENT)
    write_lines("run.jsonl", [llm("go", {"role": "assistant", "content": REPLY})] * 4)
    node = shutil.which("node")
    done = agentrr.process("replay", "run.jsonl", "--live-tools", "--", node, "agent.mjs")
    assert json.loads(done.out.splitlines()[0]) == [[[i, given] for i, _, given in CALLS]] * 4


def test_a_custom_tools_call_is_rebuilt_as_one():
    call = {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "*** Begin"}
    run = load(write_lines("run.jsonl", [llm("go", [call])]))
    body = {"model": "m", "input": "go", "tools": [{"type": "custom", "name": "patch"}]}
    reply, verdict = serve(run, lambda url: via_responses(url, body, True))
    assert (reply.output[0].type, reply.output[0].input) == ("custom_tool_call", "*** Begin")
    assert verdict.identical
