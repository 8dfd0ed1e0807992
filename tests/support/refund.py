"""The run that most fixtures hold, each as another library recorded it, and ways to look at it."""

import json

from support.reading import stored

ASK, ANSWER, SYSTEM = "Can order 4417 be refunded?", "Refund approved.", "You handle refunds."
ARGUMENTS, RESULT = {"order_id": "4417"}, {"status": "damaged", "total": 42.5}


def ingested(agentrr, *paths):
    """The report, and the run with the most steps."""
    report = agentrr.json("ingest", *paths)
    runs = [stored(run["id"]) for run in agentrr.json("ls")["runs"]]
    return report, max(runs, key=lambda run: (len(run.steps), -(run.start_ns or 0)))


def value_of(payload):
    """The Agents SDK and LlamaIndex send the model a repr."""
    return json.loads(payload.replace("'", '"'))


def assert_is_the_refund(run, model="gpt-4o"):
    first, tool, last = run.steps
    assert [step.kind for step in run.steps] == ["llm", "tool", "llm"]
    assert ASK in run.input
    assert run.outcome.strip() == ANSWER
    assert run.gaps == ()

    system, question = first.history.messages()
    assert (system.role, question.role) == ("system", "user")
    assert SYSTEM in system.text and ASK in question.text
    [call] = first.calls
    assert call.name == tool.title and call.name.endswith("get_order")
    assert value_of(call.content) == value_of(tool.input) == ARGUMENTS
    assert value_of(tool.output) == RESULT
    assert (tool.caller, tool.error) == (first.pos, None)

    assert last.history.length == 4
    assert "damaged" in last.history.message.parts[0].content
    assert model in (last.model or last.response_model)
    tokens = [(step.input_tokens, step.output_tokens) for step in (first, last)]
    assert tokens == [(50, 12), (80, 5)]


def otlp(*spans):
    """A request of spans that are (name, attributes), or (name, attributes, other fields)."""
    listed = [
        {
            "traceId": "7" * 32,
            "spanId": f"{number:016x}",
            "name": name,
            "startTimeUnixNano": 1_790_000_000 * 10**9 + number * 10**6,
            "attributes": [{"key": key, "value": _typed(v)} for key, v in attributes.items()],
        }
        | dict(*fields)
        for number, (name, attributes, *fields) in enumerate(spans, 1)
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": listed}]}]}


def _typed(value):
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}
