"""Small traces, built in the test that needs them."""

import json

from support.driver import write_lines

TRACE = "ab" * 16
T0 = 1_790_000_000 * 10**9
MS = 10**6


def any_value(value):
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    return {"stringValue": value}


def attributes(values):
    return [{"key": key, "value": any_value(value)} for key, value in values.items()]


def span(number, values=None, parent=None, name="work", start=None, end=None, trace=TRACE, **more):
    start = number * 10 if start is None else start
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(T0 + start * MS),
        "endTimeUnixNano": str(T0 + (start + 5 if end is None else end) * MS),
        "attributes": attributes(values or {}),
    } | more


def tool_span(number, name, arguments, result, **more):
    values = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
    }
    return span(number, values, name=f"execute_tool {name}", **more)


def chat_span(number, asked, answered, values=None, **more):
    content = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
    if asked is not None:
        content["gen_ai.input.messages"] = json.dumps(asked)
        content["gen_ai.output.messages"] = json.dumps([answered])
    return span(number, content | (values or {}), name="chat", **more)


def request(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "test"}, "spans": list(spans)}]}]}


def otlp(path, *spans):
    """One span a line."""
    return write_lines(path, [request(item) for item in spans])


def user(text):
    return {"role": "user", "content": text}


def assistant(text=None, *calls):
    """Each call is an id, a name and arguments."""
    listed = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for id_, name, args in calls
    ]
    return {"role": "assistant", "content": text} | ({"tool_calls": listed} if calls else {})


def result(call_id, value):
    content = value if isinstance(value, str) else json.dumps(value)
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def tool(name, arguments, output, **more):
    return {"kind": "tool", "name": name, "input": arguments, "output": output} | more


def llm(asked, answered, **more):
    return {"kind": "llm", "model": "m", "input": asked, "output": answered} | more


def outcome(value):
    return {"kind": "outcome", "output": value}


def log(name, *steps):
    """A step log named `name`.jsonl."""
    return write_lines(f"{name}.jsonl", [{"run_id": name} | step for step in steps])
