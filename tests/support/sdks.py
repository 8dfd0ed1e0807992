"""Requests through the vendors' own clients."""

import json

import anthropic
import openai
from msgspec.structs import replace

from agentrr.model import text_in
from agentrr.replay.server.exchange import Wire
from support.agents import load, post, serve


def openai_client(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="none")


def via_chat(url, body, stream):
    completions = openai_client(url).chat.completions
    given = {"model": body["model"], "messages": body["messages"], "extra_body": body}
    if not stream:
        return completions.create(**given)
    with completions.stream(**given, stream_options={"include_usage": True}) as events:
        return events.get_final_completion()


def via_responses(url, body, stream):
    responses = openai_client(url).responses
    given = {"model": body["model"], "input": body["input"], "extra_body": body}
    if not stream:
        return responses.create(**given)
    with responses.stream(**given) as events:
        return events.get_final_response()


def via_messages(url, body, stream):
    messages = anthropic.Anthropic(base_url=url, api_key="none").messages
    given = {"model": "m", "messages": body["messages"], "max_tokens": 9, "extra_body": body}
    if not stream:
        return messages.create(**given)
    with messages.stream(**given) as events:
        return events.get_final_message()


def text_and_calls(reply):
    """The text and the calls in any SDK's reply."""
    if hasattr(reply, "choices"):
        message = reply.choices[0].message
        calls = [(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ()]
        return message.content or "", [(i, name, json.loads(text)) for i, name, text in calls]
    if hasattr(reply, "output"):
        calls = [item for item in reply.output if item.type == "function_call"]
        return reply.output_text, [(c.call_id, c.name, json.loads(c.arguments)) for c in calls]
    calls = [(b.id, b.name, b.input) for b in reply.content if b.type == "tool_use"]
    return "\n".join(block.text for block in reply.content if block.type == "text"), calls


def assert_served_in_every_form(path):
    """A recording is served byte for byte, and rebuilt, streamed or not, for each SDK."""
    run = load(path)
    recorded = [(step, Wire.of(step)) for step in run.steps if step.kind == "llm"]
    bodies, verdict = serve(
        run, lambda url: [post(url + wire.path, wire.request.encode())[:2] for _, wire in recorded]
    )
    assert bodies == [(wire.status, wire.response.encode()) for _, wire in recorded]
    assert verdict.identical

    def client(url, stream):
        for step, wire in recorded:
            via = {"completions": via_chat, "responses": via_responses, "messages": via_messages}
            body = {k: v for k, v in json.loads(wire.request).items() if k != "stream"}
            try:
                reply = via[wire.path.rpartition("/")[2]](url, body, stream)
            except (openai.APIStatusError, anthropic.APIStatusError) as error:
                assert error.status_code == wire.status
                continue
            calls = [(call.id, call.name, json.loads(call.content)) for call in step.calls]
            assert text_and_calls(reply) == (text_in(step.reply), calls)

    without_bytes = replace(run, spans=[replace(span, wire=None) for span in run.spans])
    for source in (run, without_bytes):
        for stream in (False, True):
            assert serve(source, lambda url, stream=stream: client(url, stream))[1].identical
