"""boto3, google-genai and Anthropic's cloud clients parse what is served."""

import base64

import anthropic
import pytest
from botocore.exceptions import ClientError
from google.genai import errors

from support.agents import llm, load, serve, user
from support.cloud_sdks import ARN, bedrock, converse, generate, invoke
from support.driver import write_lines
from support.sdks import text_and_calls

pytestmark = pytest.mark.usefixtures("agentrr")
streamed_or_not = pytest.mark.parametrize("stream", [False, True])

CITY = {"city": "Zürich"}
REPLY = [
    {"type": "thinking", "thinking": "One city.", "signature": "c2lnbmVk"},
    {"type": "text", "text": "Checking."},
    {"type": "tool_use", "id": "call_1", "name": "weather", "input": CITY},
]


@pytest.fixture(autouse=True)
def _no_metadata_service(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")


def run_of(content=REPLY, **more):
    answer = content and {"role": "assistant", "content": content}
    return load(write_lines("run.jsonl", [llm("go", answer, **more)]))


@streamed_or_not
def test_converse_has_the_reasoning_text_and_call(stream):
    (content, reason), verdict = serve(run_of(model=ARN), lambda url: converse(url, stream, ARN))
    assert content == [
        {"reasoningContent": {"reasoningText": {"text": "One city.", "signature": "c2lnbmVk"}}},
        {"text": "Checking."},
        {"toolUse": {"toolUseId": "call_1", "name": "weather", "input": CITY}},
    ]
    assert reason == "tool_use" and verdict.identical


@streamed_or_not
@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_claude_is_served_in_either_cloud(cloud, stream):
    def ask(url):
        if cloud == "bedrock":
            keys = {"aws_access_key": "none", "aws_secret_key": "none"}
            client = anthropic.AnthropicBedrock(base_url=url, aws_region="eu-west-1", **keys)
        else:
            login = {"project_id": "p", "region": "us-east5", "access_token": "none"}
            client = anthropic.AnthropicVertex(base_url=url, **login)
        given = {"model": "m", "max_tokens": 9, "messages": [user()]}
        if not stream:
            return client.messages.create(**given)
        with client.messages.stream(**given) as events:
            return events.get_final_message()

    reply, verdict = serve(run_of(), ask)
    assert text_and_calls(reply) == ("Checking.", [("call_1", "weather", CITY)])
    assert verdict.identical


@streamed_or_not
@pytest.mark.parametrize(
    ("model", "body", "whole", "chunk"),
    [
        ("meta.llama3", {"prompt": "go"}, "'generation': 'Yes.'", "'generation': 'Yes.'"),
        ("mistral.7b", {"prompt": "go"}, "'outputs': [{'text': 'Yes.'", "[{'text': 'Yes.'"),
        ("amazon.titan-text", {"inputText": "go"}, "'results': [{", "'outputText': 'Yes.'"),
        ("openai.gpt-oss", {"messages": [user()]}, "'content': 'Yes.'", "{'content': 'Yes.'}"),
        (
            "amazon.nova-pro",
            {"messages": [{"role": "user", "content": [{"text": "go"}]}]},
            "'content': [{'text': 'Yes.'}]",
            "'delta': {'text': 'Yes.'}",
        ),
    ],
)
def test_invoke_model_answers_in_the_models_own_form(model, body, whole, chunk, stream):
    run = run_of("Yes.", model=model)
    reply, verdict = serve(run, lambda url: invoke(url, stream, model, body))
    assert (chunk if stream else whole) in str(reply) and verdict.identical


@streamed_or_not
@pytest.mark.parametrize("vertex", [False, True])
def test_gemini_has_the_thought_text_call_and_usage(vertex, stream):
    run = run_of(usage={"input_tokens": 30, "output_tokens": 7})
    reply, verdict = serve(run, lambda url: generate(url, stream, vertex))
    thought, text, call = reply.candidates[0].content.parts
    assert (thought.thought, thought.text) == (True, "One city.")
    assert thought.thought_signature == base64.b64decode("c2lnbmVk")
    assert text.text == "Checking."
    assert (call.function_call.name, call.function_call.args) == ("weather", CITY)
    assert reply.usage_metadata.total_token_count == 37 and verdict.identical


def test_a_miss_is_an_error_that_each_sdk_can_read():
    def ask(url):
        with pytest.raises(bedrock(url).exceptions.ValidationException, match="at model"):
            converse(url, True, "other")
        with pytest.raises(errors.ClientError, match=r"INVALID_ARGUMENT.*differs from llm#1"):
            generate(url, True, system_instruction="Be brief.")

    assert [miss.reason for miss in serve(run_of(), ask)[1].misses] == ["differs"] * 2


def test_a_recorded_error_keeps_its_class_through_botos_retries():
    error = (
        "An error occurred (ThrottlingException) when calling the Converse operation "
        "(reached max retries: 4): Too many tokens: wait."
    )

    def ask(url):
        client = bedrock(url, retries={"total_max_attempts": 2})
        with pytest.raises(ClientError) as raised:
            client.converse(modelId="m", messages=[user([{"text": "go"}])])
        return raised.value.response["Error"]

    raised, verdict = serve(run_of(None, error=error), ask)
    assert raised == {"Code": "ThrottlingException", "Message": "Too many tokens: wait."}
    assert verdict.identical


def test_a_recorded_gemini_error_keeps_its_status_and_body():
    body = {"error": {"code": 429, "message": "Quota.", "status": "RESOURCE_EXHAUSTED"}}

    def ask(url):
        with pytest.raises(errors.ClientError) as raised:
            generate(url, False)
        return raised.value.code, raised.value.details

    raised, verdict = serve(run_of(None, error=f"429 RESOURCE_EXHAUSTED. {body}"), ask)
    assert raised == (429, body) and verdict.identical
