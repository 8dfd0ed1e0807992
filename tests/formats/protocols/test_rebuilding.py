"""A reply that is rebuilt from a trace means what it meant, or is a miss."""

import sys
from pathlib import Path

import anthropic
import openai
import pytest

from agentrr.replay.tools.policy import ToolPolicy
from support.agents import llm, load, post, serve, user
from support.cloud_sdks import converse, generate
from support.driver import write_lines
from support.sdks import via_chat, via_messages, via_responses

pytestmark = pytest.mark.usefixtures("agentrr")
streamed_or_not = pytest.mark.parametrize("stream", [False, True])

ASKED = {"model": "m", "messages": [user()]}
NOTE = {"type": "url_citation", "url": "https://a.test", "title": "A"}
QUOTE = {"type": "char_location", "cited_text": "30 days", "document_index": 0}
SOURCES = {"groundingChunks": [{"web": {"uri": "https://a.test"}}]}


def run_of(body, **more):
    return load(write_lines("run.jsonl", [llm("go", body, **more)]))


def chat(*messages, reason="stop"):
    said = [{"role": "assistant", "content": None} | message for message in messages]
    return {"choices": [{"message": message, "finish_reason": reason} for message in said]}


def response(*items):
    return {"object": "response", "output": list(items)}


def said(content, **more):
    return {"type": "message", "role": "assistant", "content": [content], **more}


def claude(*blocks, reason="end_turn", **more):
    return {"role": "assistant", "content": list(blocks), "stop_reason": reason, **more}


def text(words="Yes.", **more):
    return {"type": "text", "text": words, **more}


def assert_within(recorded, served):
    """All that was recorded is there; the API's required fields may be added."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_within(value, served.get(key))
    elif isinstance(recorded, list):
        for one, other in zip(recorded, served, strict=True):
            assert_within(one, other)
    else:
        assert served == recorded


CUSTOM = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
CALL = {"type": "function_call", "call_id": "c", "name": "delete", "arguments": "{}"}
AUDIO = {"id": "a", "data": "AAAA", "expires_at": 1, "transcript": "Yes."}
WORDS = {"type": "output_text", "text": "Yes."}
REPLIES = {
    "refusal": (via_chat, chat({"refusal": "No."})),
    "annotations": (via_chat, chat({"content": "Yes.", "annotations": [NOTE]})),
    "audio": (via_chat, chat({"audio": AUDIO})),
    "choices": (via_chat, chat({"content": "Yes."}, {"content": "No."}, {"refusal": "Never."})),
    "refusal item": (via_responses, response(said({"type": "refusal", "refusal": "No."}))),
    "namespace": (via_responses, response(CALL | {"namespace": "crm"})),
    "phases": (via_responses, response(said(WORDS, phase="commentary"), said(WORDS))),
    "cited item": (via_responses, response(said(WORDS | {"annotations": [NOTE]}))),
    "citations": (via_messages, claude(text(citations=[QUOTE]))),
    "stop sequence": (via_messages, claude(text(), reason="stop_sequence", stop_sequence="END")),
    "full window": (via_messages, claude(text(), reason="model_context_window_exceeded")),
    "refused": (via_messages, claude(text(), reason="refusal")),
}


@streamed_or_not
@pytest.mark.parametrize("name", REPLIES)
def test_what_the_api_said_beside_the_text_is_served_again(name, stream):
    via, body = REPLIES[name]
    asked = {"model": "m", "input": "go"} if via is via_responses else ASKED
    reply, verdict = serve(run_of(body), lambda url: via(url, asked, stream))
    assert_within(body, reply.to_dict(warnings=False))
    assert verdict.identical


def test_a_custom_tools_call_stays_one_in_chat():
    body = chat({"tool_calls": [CUSTOM]}, reason="tool_calls")
    reply, _ = serve(run_of(body), lambda url: via_chat(url, ASKED, False))
    assert_within(body, reply.to_dict())


@streamed_or_not
def test_bedrock_keeps_a_guardrails_stop_and_a_citation(stream):
    cited = {"citationsContent": {"content": [{"text": "Yes."}], "citations": [{"title": "A"}]}}
    message = {"role": "assistant", "content": [cited]}
    run = run_of({"output": {"message": message}, "stopReason": "guardrail_intervened"})
    (content, reason), _ = serve(run, lambda url: converse(url, stream))
    assert content == [{"text": "Yes.", "citation": {"title": "A"}} if stream else cited]
    assert reason == "guardrail_intervened"


@streamed_or_not
def test_gemini_keeps_its_sources_further_candidates_and_blocks(stream):
    content = {"role": "model", "parts": [{"text": "Yes."}]}
    first = {"content": content, "finishReason": "MAX_TOKENS", "groundingMetadata": SOURCES}
    run = run_of({"candidates": [first, {"finishReason": "RECITATION"}]})
    one, other = serve(run, lambda url: generate(url, stream, candidate_count=2))[0].candidates
    assert (one.finish_reason, other.finish_reason) == ("MAX_TOKENS", "RECITATION")
    assert one.grounding_metadata.grounding_chunks[0].web.uri == "https://a.test"
    run = run_of({"promptFeedback": {"blockReason": "SAFETY"}})
    reply, _ = serve(run, lambda url: generate(url, stream))
    assert (reply.candidates, reply.prompt_feedback.block_reason) == (None, "SAFETY")


def test_a_tool_that_the_provider_ran_is_no_call_for_the_agent():
    call = {"type": "tool_call", "id": "s", "name": "web_search", "arguments": {"query": "rate"}}
    result = {"type": "tool_call_response", "id": "s", "response": []}
    run = run_of({"role": "assistant", "parts": [call, result, text()]})
    reply, _ = serve(run, lambda url: via_messages(url, ASKED, False))
    kinds = [block.type for block in reply.content]
    assert kinds == ["server_tool_use", "web_search_tool_result", "text"]
    assert (reply.stop_reason, len(run.steps)) == ("end_turn", 1)


NAMESPACES = [{"type": "namespace", "name": n, "tools": [{"name": "delete"}]} for n in "ab"]


@pytest.mark.parametrize(
    ("recorded", "path", "more", "why"),
    [
        (chat({"content": "Yes."}), "/v1/chat/completions", {"n": 3}, "choices"),
        (claude({"type": "redacted_thinking"}), "/v1/chat/completions", {}, "redacted_thinking"),
        (chat({"tool_calls": [CUSTOM]}), "/v1/messages", {}, "not a JSON object"),
        (response(CALL), "/v1/responses", {"tools": NAMESPACES}, "in which namespace"),
        (chat({"content": "Yes."}, {"content": "No."}), "/v1/messages", {}, "choice"),
    ],
)
def test_a_reply_that_would_mean_something_else_is_a_miss(recorded, path, more, why):
    (status, _, _), verdict = serve(run_of(recorded), lambda url: post(url + path, ASKED | more))
    (miss,) = verdict.misses
    assert (status, miss.reason) == (400, "not_recorded") and why in miss.message


@pytest.mark.parametrize(
    ("item", "is_served"),
    [
        ({"type": "tool_search_call", "execution": "client"}, False),
        ({"type": "tool_search_call", "execution": "server"}, True),
        ({"type": "shell_call", "environment": {"type": "local"}}, False),
        ({"type": "shell_call", "environment": {"type": "container_reference"}}, True),
    ],
)
def test_a_built_in_tool_is_held_back_only_if_the_agent_would_run_it(item, is_served):
    (status, _, _), _ = serve(
        run_of(response(item)), lambda url: post(f"{url}/v1/responses", ASKED), ToolPolicy()
    )
    assert status == (200 if is_served else 400)


def test_a_time_out_and_a_lost_connection_reach_the_client_as_such():
    steps = [llm("go", error="Request timed out."), llm("again", error="Connection error.")]

    def ask(url):
        client = openai.OpenAI(base_url=url, api_key="none", timeout=0.2, max_retries=0)
        with pytest.raises(openai.APITimeoutError):
            client.chat.completions.create(**ASKED)
        with pytest.raises(anthropic.APIConnectionError) as raised:
            via_messages(url, {"messages": [user("again")]}, False)
        return type(raised.value)

    raised, verdict = serve(load(write_lines("run.jsonl", steps)), ask)
    assert raised is anthropic.APIConnectionError and verdict.identical


PATIENT_AGENT = """
import os, boto3, botocore.config, botocore.exceptions, openai
said = [{"role": "user", "content": "go"}]
try:
    openai.OpenAI(max_retries=1).chat.completions.create(model="m", messages=said)
except openai.APITimeoutError:
    print("openai timed out")
once = botocore.config.Config(retries={"total_max_attempts": 1})
url = os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"]
client = boto3.client("bedrock-runtime", "us-east-1", None, True, None, url, "k", "k", config=once)
try:
    client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "go"}]}])
except botocore.exceptions.ReadTimeoutError:
    print("boto3 timed out")
"""


def test_a_python_agent_need_not_wait_for_its_time_out(agentrr, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    write_lines("run.jsonl", [llm("go", error="Request timed out.")] * 2)
    Path("agent.py").write_text(PATIENT_AGENT)
    done = agentrr.process("replay", "run.jsonl", "--", sys.executable, "agent.py")
    assert done.out.splitlines()[:2] == ["openai timed out", "boto3 timed out"]
