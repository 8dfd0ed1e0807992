"""What frameworks record, in the fields that diff and replay read."""

import json

import pytest

from support.driver import FIXTURES, write_lines
from support.refund import ASK, assert_is_the_refund, ingested, otlp

MODELS = {"bedrock": "nova-pro", "google": "gemini-2.5-flash"}
CHAT = {"gen_ai.operation.name": "chat"}
LLM = {"openinference.span.kind": "LLM"}


def run_of(agentrr, *spans):
    return ingested(agentrr, write_lines("trace.jsonl", [otlp(*spans)]))[1]


def parts(step):
    return [(part.type, part.content) for part in step.reply]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("frameworks/*.jsonl")), ids=lambda p: p.stem)
def test_a_frameworks_own_output(agentrr, path):
    report, run = ingested(agentrr, path)
    assert report["rejected"] == 0
    assert_is_the_refund(run, MODELS.get(path.stem.split("-")[0], "gpt-4o"))


def test_a_responses_echo_is_not_taken_for_parameters(agentrr):
    _, run = ingested(agentrr, FIXTURES / "frameworks" / "openai-agents-openinference.jsonl")
    assert run.steps[0].params == {"temperature": 0}


def test_defaults_that_langfuse_fills_in_are_not_parameters(agentrr):
    step = ingested(agentrr, FIXTURES / "frameworks" / "langfuse-sdk.jsonl")[1].steps[0]
    assert (step.params, step.attributes["default_params"]["top_p"]) == ({"temperature": 0}, 1)


def test_geminis_rest_bodies(agentrr):
    request = {
        "model": "gemini-2.5-pro",
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": ASK}]}],
        "generationConfig": {"topP": 0.5, "maxOutputTokens": 64},
        "tools": [{"functionDeclarations": [{"name": "a"}, {"name": "b"}]}],
    }
    said = [{"text": "Hm.", "thought": True}, {"functionCall": {"name": "a", "args": {"n": 1}}}]
    usage = {"promptTokenCount": 9, "candidatesTokenCount": 2, "thoughtsTokenCount": 30}
    response = {
        "candidates": [{"content": {"role": "model", "parts": said}}],
        "usageMetadata": usage,
    }
    [step] = run_of(agentrr, ("g", LLM | {"input.value": request, "output.value": response})).steps
    assert [(m.role, m.text) for m in step.history.messages()] == [
        ("system", "Be brief."),
        ("user", ASK),
    ]
    assert step.params == {"top_p": 0.5, "max_tokens": 64}
    assert json.loads(step.tools) == [{"name": "a"}, {"name": "b"}]
    assert parts(step) == [("reasoning", "Hm."), ("tool_call", '{"n":1}')]
    assert (step.input_tokens, step.output_tokens) == (9, 32)


def test_bedrock_counts_cached_tokens_apart(agentrr):
    response = {
        "output": {"message": {"role": "assistant", "content": [{"text": "No."}]}},
        "stopReason": "max_tokens",
        "usage": {"inputTokens": 4, "cacheReadInputTokens": 100, "outputTokens": 1},
    }
    [step] = run_of(agentrr, ("converse", LLM | {"output.value": response})).steps
    assert (step.input_tokens, step.cached_tokens, step.finish_reason) == (104, 100, "length")


def test_a_vercel_tool_error_shows_only_in_the_next_request(agentrr):
    call = {"toolCallId": "c1", "toolName": "pay"}
    failure = call | {"type": "tool-result", "output": {"type": "error-text", "value": "declined"}}
    step = {"ai.operationId": "ai.streamText.doStream"}
    run = run_of(
        agentrr,
        ("a", step | {"ai.response.toolCalls": [call | {"input": '{"n":1}'}]}),
        ("b", step | {"ai.prompt.messages": [{"role": "tool", "content": [failure]}]}),
    )
    assert (run.steps[1].step, run.steps[1].error) == ("tool:pay", "declined")


def test_adk_without_content_is_a_gap_and_not_an_empty_call(agentrr):
    adk = {f"gcp.vertex.agent.{key}": "{}" for key in ("llm_request", "llm_response")}
    tool = {f"gcp.vertex.agent.{key}": "{}" for key in ("tool_call_args", "tool_response")}
    run = run_of(
        agentrr,
        ("call_llm", adk),
        ("execute_tool pay", adk | tool | {"gen_ai.tool.name": "pay"}),
        ("execute_tool (merged)", adk | tool | {"gen_ai.tool.name": "(merged tools)"}),
    )
    assert [(step.step, step.gaps) for step in run.steps] == [
        ("llm#1", ("no_input", "no_output")),
        ("tool:pay", ("no_input", "no_output")),
    ]


def test_logfires_events_attribute(agentrr):
    events = [
        {"event.name": "gen_ai.user.message", "role": "user", "content": ASK},
        {"event.name": "gen_ai.choice", "message": {"role": "assistant", "content": "No."}},
    ]
    run = run_of(agentrr, ("chat", CHAT | {"events": events}), ("job", {"events": "3"}))
    assert (run.input, run.outcome, len(run.steps)) == (ASK, "No.", 1)


def test_an_answer_in_json_survives_a_choice_event(agentrr):
    message = {"key": "message", "value": {"stringValue": '{"decision": "approve"}'}}
    events = {"events": [{"name": "gen_ai.choice", "attributes": [message]}]}
    run = run_of(agentrr, ("agent", {"gen_ai.operation.name": "invoke_agent"}, events))
    assert json.loads(run.outcome) == {"decision": "approve"}


def test_a_graphs_state_under_a_web_servers_span_gives_its_last_message(agentrr):
    state = {"messages": [{"type": "ai", "content": "No.", "id": "fresh-each-time"}]}
    run = run_of(
        agentrr,
        ("POST /chat", {}),
        ("LangGraph", {"output.value": state}, {"parentSpanId": f"{1:016x}"}),
        ("chat", CHAT, {"parentSpanId": f"{2:016x}"}),
    )
    assert run.outcome == "No."


@pytest.mark.parametrize(
    ("recorded", "derived"),
    [({"n": 1, "to": "x"}, False), ({"args": [1, "x"], "kwargs": {}}, False), ({"n": 2}, True)],
)
def test_a_plain_span_is_a_tool_only_with_the_arguments_asked_for(agentrr, recorded, derived):
    call = {"type": "tool_call", "id": "c1", "name": "pay", "arguments": {"n": 1, "to": "x"}}
    result = {"type": "tool_call_response", "id": "c1", "response": "paid"}
    run = run_of(
        agentrr,
        ("chat", CHAT | {"gen_ai.output.messages": [{"role": "assistant", "parts": [call]}]}),
        ("pay", {"input.value": recorded, "output.value": "paid"}),
        ("chat", CHAT | {"gen_ai.input.messages": [{"role": "tool", "parts": [result]}]}),
    )
    [tool] = [step for step in run.steps if step.kind == "tool"]
    assert (tool.derived, json.loads(tool.input)) == (derived, call["arguments"])


def test_the_anthropic_sdks_own_attributes(agentrr):
    said = [{"role": "assistant", "parts": [{"type": "text", "content": "Approve unl"}]}]
    cut = {"anthropic.content.truncated": "true", "anthropic.message.stop_reason": "stop_sequence"}
    content = [{"type": "text", "text": "720"}]
    call, tool = run_of(
        agentrr,
        ("create", CHAT | cut | {"gen_ai.output.messages": said}),
        ("use", {"gen_ai.tool.name": "score", "anthropic.tool_result.content": content}),
    ).steps
    assert parts(call) == [("text", "Approve unl"), ("missing", None)]
    assert (call.finish_reason, call.attributes["stop_sequence"]) == ("stop", True)
    assert "cut_output" in call.gaps and tool.output == "720"
