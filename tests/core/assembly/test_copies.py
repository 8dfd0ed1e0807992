"""One call counts once, however many layers record it; and two calls stay two."""

from itertools import count

import pytest

from agentrr.assembly.run import assemble
from agentrr.model import Draft, Part, Span
from support.driver import write_lines
from support.reading import stored
from support.refund import otlp

YES = (Part("text", "yes"),)
_ids = count()


def record(kind, scope, start, end, parent=None, name="call", **fields):
    fields |= {"span_id": str(next(_ids)), "parent_id": parent and parent.span_id}
    return Span(name=name, kind=kind, scope=scope, start_ns=start, end_ns=end, **fields)


def steps_of(*spans):
    return assemble(Draft(trace_id="t", spans=list(spans))).steps


@pytest.mark.parametrize("kind", ["llm", "tool"])
def test_each_of_four_nested_layers_adds_what_it_knows(kind):
    spans = [record(kind, "framework", 1, 9, agent="clerk")]
    for depth, known in enumerate([{"region": "eu"}, {}, {"provider": "acme"}], 2):
        spans.append(record(kind, f"layer {depth}", depth, 8, spans[-1], **known))
    [step] = steps_of(*spans)
    assert (step.agent, step.region, step.provider) == ("clerk", "eu", "acme")


def test_a_wrapper_fills_in_a_call_that_two_layers_within_it_recorded():
    outer = record("llm", "framework", 1, 9, model="m")
    inner = [record("llm", scope, at, 8, outer, reply=YES) for at, scope in enumerate("ab", 2)]
    assert [step.model for step in steps_of(outer, *inner)] == ["m"]


def test_a_wrappers_retries_stay_apart():
    outer = record("llm", "framework", 1, 9)
    tries = record("llm", "sdk", 2, 3, outer, error="429"), record("llm", "sdk", 4, 8, outer)
    assert [step.error for step in steps_of(outer, *tries)] == ["429", None]


@pytest.mark.parametrize("fields", [{"kind": "llm", "reply": YES}, {"kind": "tool", "input": "{}"}])
@pytest.mark.parametrize("calls", [1, 3])
def test_equal_calls_side_by_side_each_recorded_by_three_libraries(fields, calls):
    scopes = [scope for scope in "abc" for _ in range(calls)]
    spans = [record(scope=scope, start=at, end=99, **fields) for at, scope in enumerate(scopes, 1)]
    assert len(steps_of(*spans)) == calls


def test_tool_calls_that_differ_or_follow_each_other_stay_apart():
    def refund(scope, start, **fields):
        return record("tool", scope, start, start + 5, **{"input": "1"} | fields)

    assert len(steps_of(refund("a", 1), refund("b", 2, input="2"))) == 2
    assert len(steps_of(refund("a", 1, call_id="x"), refund("b", 2, call_id="y"))) == 2
    assert len(steps_of(refund("a", 1), refund("b", 7))) == 2


def test_a_platforms_two_integrations_are_known_by_the_ids_in_the_reply():
    reply = (Part("tool_call", "{}", "call_1", "refund"),)
    for said, expected in ((reply, 1), (YES, 2)):
        spans = [record("llm", None, at, 9, name=n, reply=said) for at, n in enumerate("ab", 1)]
        assert len(steps_of(*spans)) == expected


def test_a_gateway_whose_clock_is_off():
    def call(scope, start, reply=YES):
        fields = {"response_id": "r", "resource": f'{{"service.name":"{scope}"}}', "reply": reply}
        return record("llm", scope, start, start + 5, **fields)

    assert len(steps_of(call("sdk", 1), call("gateway", 50))) == 1
    assert len(steps_of(call("sdk", 1), call("sdk", 20), call("gateway", 50))) == 2  # one cached
    assert len(steps_of(call("sdk", 1), call("gateway", 50, (Part("text", "no"),)))) == 2


def test_beeai_records_each_event_of_a_call_as_a_span(agentrr):
    def event(name, kind, **values):
        return name, {"target": name.partition("-")[0], "openinference.span.kind": kind} | values

    tokens = {
        f"llm.output_messages.{at}.message.{key}": value
        for at, token in enumerate(["It is", " free."])
        for key, value in (("role", "assistant"), ("content", token))
    }
    spans = [
        event("tool.bikes.start-3", "TOOL", **{"tool.parameters": '{"bike":12}'}),
        event("tool.bikes.success-2", "TOOL", **{"output.value": "free"}),
        event("tool.bikes.finish-3", "TOOL"),
        event("backend.chat.start-1", "LLM", **{"input.value": "Is it free?"}),
        (
            "backend.chat.success-1",
            {"openinference.span.kind": "LLM", "llm.provider": "p"} | tokens,
        ),
        event("backend.chat.finish-1", "LLM"),
    ]
    agentrr("ingest", write_lines("bee.jsonl", [otlp(*spans)]))
    tool, call = stored("bee").steps
    assert (tool.step, tool.input, tool.output) == ("tool:bikes", '{"bike":12}', "free")
    assert (call.history.message.text, call.reply) == (
        "Is it free?",
        (Part("text", "It is free."),),
    )
