"""One small run, in the layouts of products that agentrr has no reader for.

The layouts are written from memory of each product's files, and none was made by the product.
"""

import json

ASK = "Is bike 12 free on Friday?"
ARGS = {"bike": 12, "day": "Friday"}
RESULT = "free until noon"
ANSWER = "Yes, you can have it before lunch."
TOOL = "check_bike"
UUID = "7d9c1f5e-2b4a-4c6d-8e0f-1a2b3c4d5e6f"
MS = 1_777_888_800_000

_ARGS = json.dumps(ARGS)
_USER = {"role": "user", "content": ASK}
_CALL = {"id": "c1", "type": "function", "function": {"name": TOOL, "arguments": _ARGS}}
_ASKING = {"role": "assistant", "content": None, "tool_calls": [_CALL]}
_TOLD = {"role": "tool", "tool_call_id": "c1", "content": RESULT}
_REPLY = {"role": "assistant", "content": ANSWER}
_USE = {"type": "tool_use", "id": "c1", "name": TOOL, "input": ARGS}
_USED = {"type": "tool_result", "tool_use_id": "c1", "content": RESULT}


class Lines(list):
    """Saved with one item a line."""


def saved(value):
    return "\n".join(map(json.dumps, value)) if isinstance(value, Lines) else json.dumps(value)


def _at(second):
    return f"2026-05-04T10:00:{second:02d}Z"


def _text(text):
    return {"type": "text", "text": text}


def _exchanges():
    for at, (sent, reply) in enumerate([([_USER], _ASKING), ([_USER, _ASKING, _TOLD], _REPLY)]):
        choice = {"index": 0, "message": reply, "finish_reason": "stop"}
        response = {"id": f"chatcmpl-{at}", "object": "chat.completion", "choices": [choice]}
        yield at, {"model": "gpt-4o", "messages": sent}, response


def _timed(rows, key="timestamp", **shared):
    return [row | shared | {key: _at(at)} for at, row in enumerate(rows)]


def _agent_clis():
    yield "amp", {"v": 9, "id": f"T-{UUID}", "agentMode": "smart", "messages": [
        {"role": "user", "messageId": 0, "content": [_text(ASK)]},
        {"role": "assistant", "messageId": 1, "content": [_USE]},
        {"role": "user", "messageId": 2, "content": [
            {"type": "tool_result", "toolUseID": "c1", "run": {"status": "done", "result": RESULT}}
        ]},
        {"role": "assistant", "messageId": 3, "content": [_text(ANSWER)]},
    ]}  # fmt: skip
    yield "cline-api", [
        {"role": "user", "content": [_text(ASK)]}, {"role": "assistant", "content": [_USE]},
        {"role": "user", "content": [_USED]}, {"role": "assistant", "content": [_text(ANSWER)]},
    ]  # fmt: skip
    yield "cline-ui", [
        {"ts": MS + at, "type": "say", "say": say, "text": text}
        for at, (say, text) in enumerate(
            [("task", ASK), ("tool", _ARGS), ("command_output", RESULT), ("text", ANSWER)]
        )
    ]  # fmt: skip
    yield "copilot-cli", Lines(_timed([
        {"type": "session.start", "data": {"sessionId": UUID, "producer": "copilot-agent"}},
        {"type": "user.message", "data": {"content": ASK}},
        {"type": "tool.execution_start",
         "data": {"toolCallId": "c1", "toolName": TOOL, "arguments": ARGS}},
        {"type": "tool.execution_complete",
         "data": {"toolCallId": "c1", "success": True, "result": {"content": RESULT}}},
        {"type": "assistant.message", "data": {"content": ANSWER}},
    ], parentId=None))  # fmt: skip
    call = {"args": ARGS, "result": {"success": {"content": RESULT}}}
    yield "cursor-cli", Lines(row | {"session_id": UUID} for row in [
        {"type": "system", "subtype": "init", "apiKeySource": "login", "model": "Auto"},
        {"type": "user", "message": {"role": "user", "content": [_text(ASK)]}},
        {"type": "tool_call", "subtype": "completed", "call_id": "c1",
         "tool_call": {"mcpToolCall": call}},
        {"type": "assistant", "message": {"role": "assistant", "content": [_text(ANSWER)]}},
        {"type": "result", "subtype": "success", "result": ANSWER},
    ])  # fmt: skip
    told = {"functionResponse": {"id": "c1", "name": TOOL, "response": {"output": RESULT}}}
    calls = [{"id": "c1", "name": TOOL, "args": ARGS, "result": [told], "status": "success"}]
    yield "gemini-cli", {"sessionId": UUID, "projectHash": "ab" * 32, "messages": _timed([
        {"id": "1", "type": "user", "content": ASK},
        {"id": "2", "type": "gemini", "content": "", "toolCalls": calls},
        {"id": "3", "type": "gemini", "content": ANSWER},
    ])}  # fmt: skip
    yield "goose", Lines([
        {"role": "user", "created": 1, "content": [_text(ASK)]},
        {"role": "assistant", "created": 2, "content": [{"type": "toolRequest", "id": "c1",
         "toolCall": {"status": "success", "value": {"name": TOOL, "arguments": ARGS}}}]},
        {"role": "user", "created": 3, "content": [{"type": "toolResponse", "id": "c1",
         "toolResult": {"status": "success", "value": [_text(RESULT)]}}]},
        {"role": "assistant", "created": 4, "content": [_text(ANSWER)]},
    ])  # fmt: skip
    state = {"status": "completed", "input": ARGS, "output": RESULT}
    yield "opencode", {"info": {"id": "ses_1", "projectID": "p"}, "messages": [
        {"info": {"id": "msg_1", "role": "user"}, "parts": [_text(ASK)]},
        {"info": {"id": "msg_2", "role": "assistant"},
         "parts": [{"type": "tool", "tool": TOOL, "callID": "c1", "state": state}]},
        {"info": {"id": "msg_3", "role": "assistant"}, "parts": [_text(ANSWER)]},
    ]}  # fmt: skip
    yield "openhands", _timed([
        {"id": 1, "source": "user", "action": "message", "message": ASK, "args": {"content": ASK}},
        {"id": 2, "source": "agent", "action": "call_tool_mcp", "message": "Calling a tool",
         "args": {"name": TOOL, "arguments": ARGS}},
        {"id": 3, "source": "agent", "observation": "mcp", "cause": 2, "content": RESULT},
        {"id": 4, "source": "agent", "action": "finish", "message": ANSWER,
         "args": {"final_thought": ANSWER}},
    ])  # fmt: skip
    yield "pi", Lines([{"type": "session", "version": 3, "id": UUID, "cwd": "/shop"}, *_timed([
        {"message": {"role": "user", "content": [_text(ASK)]}},
        {"message": {"role": "assistant", "model": "m", "content": [
            {"type": "toolCall", "id": "c1", "name": TOOL, "arguments": ARGS}]}},
        {"message": {"role": "toolResult", "toolCallId": "c1", "toolName": TOOL,
                     "content": [_text(RESULT)]}},
        {"message": {"role": "assistant", "model": "m", "content": [_text(ANSWER)]}},
    ], type="message")])  # fmt: skip
    parts = [{"text": ASK}, {"functionCall": {"id": "c1", "name": TOOL, "args": ARGS}}, told]
    speakers = [("user", "user"), ("assistant", "model"), ("tool_result", "user")]
    yield "qwen-code", Lines(_timed([
        {"uuid": f"u{at}", "parentUuid": f"u{at - 1}" if at else None, "type": kind,
         "message": {"role": role, "parts": [part]}}
        for at, ((kind, role), part) in enumerate(
            zip([*speakers, speakers[1]], [*parts, {"text": ANSWER}], strict=True)
        )
    ], sessionId=UUID))  # fmt: skip


def _frameworks():
    yield "autogen", {"messages": [
        {"source": "user", "type": "TextMessage", "content": ASK},
        {"source": "desk", "type": "ToolCallRequestEvent",
         "content": [{"id": "c1", "name": TOOL, "arguments": _ARGS}]},
        {"source": "desk", "type": "ToolCallExecutionEvent",
         "content": [{"call_id": "c1", "name": TOOL, "content": RESULT}]},
        {"source": "desk", "type": "TextMessage", "content": ANSWER},
    ], "stop_reason": None}  # fmt: skip
    yield "letta", _timed([
        {"message_type": "user_message", "content": ASK},
        {"message_type": "tool_call_message",
         "tool_call": {"name": TOOL, "arguments": _ARGS, "tool_call_id": "c1"}},
        {"message_type": "tool_return_message", "tool_return": RESULT, "tool_call_id": "c1"},
        {"message_type": "assistant_message", "content": ANSWER},
    ], "date", run_id="run-1")  # fmt: skip
    yield "semantic-kernel", {"messages": [
        {"role": "user", "items": [{"content_type": "text", "text": ASK}]},
        {"role": "assistant", "items": [
            {"content_type": "function_call", "id": "c1", "name": TOOL, "arguments": _ARGS}]},
        {"role": "tool", "items": [
            {"content_type": "function_result", "id": "c1", "name": TOOL, "result": RESULT}]},
        {"role": "assistant", "items": [{"content_type": "text", "text": ANSWER}]},
    ]}  # fmt: skip
    used = {"toolCallId": "c1", "state": "output-available", "input": ARGS, "output": RESULT}
    yield "vercel-ui", [
        {"id": "1", "role": "user", "parts": [_text(ASK)]},
        {"id": "2", "role": "assistant",
         "parts": [{"type": "step-start"}, {"type": f"tool-{TOOL}"} | used, _text(ANSWER)]},
    ]  # fmt: skip
    invoked = {"toolCallId": "c1", "toolName": TOOL, "args": ARGS, "result": RESULT}
    yield "vercel-ui-4", [_USER, _REPLY | {"toolInvocations": [invoked]}]
    yield "vapi", {"id": UUID, "type": "webCall", "assistantId": "a", "messages": [
        {"role": "user", "message": ASK, "time": MS},
        {"role": "tool_calls", "toolCalls": [_CALL], "message": "", "time": MS + 1},
        {"role": "tool_call_result", "toolCallId": "c1", "name": TOOL, "result": RESULT},
        {"role": "bot", "message": ANSWER, "time": MS + 3},
    ]}  # fmt: skip


def _gateways_and_platforms():
    yield "portkey", Lines(
        {"id": f"log-{at}", "trace_id": UUID, "created_at": _at(at), "ai_model": "gpt-4o",
         "request": request, "response": response}
        for at, request, response in _exchanges()
    )  # fmt: skip
    yield "cloudflare", {"success": True, "result": [
        {"id": f"log-{at}", "created_at": _at(at), "provider": "openai", "model": "gpt-4o",
         "request_head": json.dumps(request), "response_head": json.dumps(response)}
        for at, request, response in _exchanges()
    ]}  # fmt: skip
    yield "openai-batch", Lines(
        {"id": f"batch_req_{at}", "custom_id": f"r{at}", "error": None,
         "response": {"status_code": 200, "request_id": f"req_{at}", "body": response}}
        for at, _, response in _exchanges()
    )  # fmt: skip
    rows = [("llm", "chat", sent, got) for _, sent, got in _exchanges()]
    rows.insert(1, ("tool", TOOL, ARGS, {"output": RESULT}))
    yield "opik", [
        {"id": f"s{at}", "trace_id": UUID, "project_id": "p", "name": name, "type": kind,
         "start_time": _at(at), "end_time": _at(at + 1), "input": sent, "output": got,
         "feedback_scores": [], "last_updated_at": _at(9)}
        for at, (kind, name, sent, got) in enumerate(rows)
    ]  # fmt: skip
    yield "datadog", {"data": [
        {"id": f"s{at}", "type": "span", "attributes": {
            "trace_id": "ab" * 16, "span_id": str(at), "name": name, "span_kind": kind,
            "ml_app": "desk", "start_ns": (MS + at) * 10**6, "duration": 9,
            "input": {"value": json.dumps(sent)}, "output": {"value": json.dumps(got)}}}
        for at, (kind, name, sent, got) in enumerate(rows)
    ]}  # fmt: skip
    yield "own-span-rows", Lines(
        {"trace_id": "ab" * 16, "span_id": f"{at + 1:016x}", "name": name, "start_time": _at(at),
         "attributes": {"kind": kind}, "input": sent, "output": got}
        for at, (kind, name, sent, got) in enumerate(rows)
    )  # fmt: skip
    yield "llm-cli", [
        {"id": "1", "model": "gpt-4o", "prompt": ASK, "response": "", "conversation_id": "k1",
         "datetime_utc": _at(0), "tool_calls": [{"name": TOOL, "arguments": ARGS}]},
        {"id": "2", "model": "gpt-4o", "prompt": "", "response": ANSWER, "conversation_id": "k1",
         "datetime_utc": _at(1), "tool_results": [{"name": TOOL, "output": RESULT}]},
    ]  # fmt: skip
    thought = {"thought": "", "tool": TOOL, "tool_input": _ARGS, "observation": RESULT}
    yield "dify", {"limit": 20, "has_more": False, "data": [
        {"id": UUID, "conversation_id": UUID, "inputs": {}, "query": ASK, "answer": ANSWER,
         "agent_thoughts": [thought], "created_at": MS // 1000}
    ]}  # fmt: skip


def _eval_tools():
    yield "promptfoo", {"evalId": "eval-1", "results": {"version": 3, "results": [
        {"provider": {"id": "openai:gpt-4o"}, "prompt": {"raw": ASK}, "success": True,
         "response": {"output": ANSWER, "metadata": {"toolCalls": [
             {"name": TOOL, "input": ARGS, "output": RESULT}]}}}
    ]}}  # fmt: skip
    called = [{"name": TOOL, "inputParameters": ARGS, "output": RESULT}]
    case = {"name": "test_0", "input": ASK, "actualOutput": ANSWER, "toolsCalled": called}
    yield "deepeval", {"testFile": "test_desk.py", "testCases": [case | {"metricsData": []}]}
    yield "ragas", Lines([{"reference": "It is free.", "user_input": [
        {"type": "human", "content": ASK},
        {"type": "ai", "content": "", "tool_calls": [{"name": TOOL, "args": ARGS}]},
        {"type": "tool", "content": RESULT}, {"type": "ai", "content": ANSWER},
    ]}])  # fmt: skip
    turns = [("human", ASK), ("function_call", json.dumps({"name": TOOL, "arguments": ARGS}))]
    turns += [("observation", RESULT), ("gpt", ANSWER)]
    yield "llama-factory", [{"conversations": [{"from": who, "value": v} for who, v in turns]}]


def _chat_exports():
    turns = [("user", ASK), ("assistant", _ARGS), ("tool", RESULT), ("assistant", ANSWER)]
    nodes = {
        f"n{at}": {"id": f"n{at}", "parent": f"n{at - 1}", "message": {
            "author": {"role": role}, "content": {"content_type": "text", "parts": [text]}}}
        for at, (role, text) in enumerate(turns)
    }  # fmt: skip
    yield "chatgpt", [{"title": "Bikes", "mapping": nodes, "current_node": "n3", "id": UUID}]
    yield "claude-ai", [{"uuid": UUID, "name": "Bikes", "chat_messages": [
        {"sender": "human", "text": ASK, "content": [_text(ASK)]},
        {"sender": "assistant", "text": ANSWER, "content": [_USE, _USED, _text(ANSWER)]},
    ]}]  # fmt: skip
    source = {"source": {"name": TOOL}, "document": [RESULT], "metadata": [{"parameters": ARGS}]}
    yield "open-webui", [{"id": UUID, "title": "Bikes", "chat": {
        "models": ["m"], "messages": [_USER, _REPLY | {"sources": [source]}]}}]  # fmt: skip
    call = {"id": "c1", "name": TOOL, "args": _ARGS, "output": RESULT}
    yield "librechat", {"conversationId": UUID, "endpoint": "agents", "messages": [
        {"sender": "User", "isCreatedByUser": True, "text": ASK},
        {"sender": "Desk", "isCreatedByUser": False, "text": "",
         "content": [{"type": "tool_call", "tool_call": call}, _text(ANSWER)]},
    ]}  # fmt: skip
    yield "openai-thread", [
        {"id": f"msg_{at}", "object": "thread.message", "thread_id": "thread_1", "role": role,
         "created_at": MS // 1000 - at, "content": [_text({"value": text, "annotations": []})]}
        for at, (role, text) in enumerate([("assistant", ANSWER), ("user", ASK)])
    ]  # fmt: skip


LOOK_ALIKES = {
    name: saved(value)
    for group in (_agent_clis, _frameworks, _gateways_and_platforms, _eval_tools, _chat_exports)
    for name, value in group()
}
