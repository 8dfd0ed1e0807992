"""The fast paths for spans and messages give exactly the run that the general code gives."""

import json
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrr.assembly import calls, run
from agentrr.bundle.to_tables import encode
from agentrr.ingest.reader import Record
from agentrr.text.jsontext import dumps, loads
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages import fast_path
from agentrr_formats.messages.chat import read_message, read_messages
from agentrr_formats.readers.otel import otlp_json, otlp_records
from support.traces import TRACE, attributes, request, span, tool_span

ODD = st.sampled_from(
    [
        *(None, "", 0, 7, True, 1.5, float("nan"), 2**70, "\ud83d", "x", [], {}, {"a": [1.0]}),
        *('[{"json":1}]', [{"type": "text", "text": "t"}], [{"json": {"b": 1}}, 2]),
    ]
)


def mostly(common, odd=ODD):
    return st.integers(0, 11).flatmap(lambda roll: odd if roll == 11 else common)


def one_of(*values):
    return mostly(st.sampled_from(values))


def shaped(required, rare):
    common = st.fixed_dictionaries(required)
    return mostly(common, st.fixed_dictionaries({}, optional=required | rare) | ODD)


IDS, NAMES = one_of("c1", "c2"), one_of("search", "final_answer", "")
PARTS = st.one_of(
    shaped({"type": one_of("text"), "content": one_of("hi", "", "{")}, {"text": ODD}),
    shaped(
        {"type": one_of("tool_call"), "id": IDS, "name": NAMES, "arguments": ODD}, {"input": ODD}
    ),
    shaped(
        {"type": one_of("tool_call_response"), "id": IDS, "response": ODD},
        {"result": ODD, "name": NAMES, "is_error": ODD},
    ),
)
MESSAGES = shaped(
    {
        "role": one_of("system", "user", "assistant", "tool", "AI"),
        "parts": st.lists(PARTS, max_size=2),
    },
    {"finish_reason": one_of("stop", "tool_call"), "name": NAMES, "refusal": ODD},
)
TYPED = {
    "stringValue": one_of("a", ""),
    "intValue": one_of("3", 4, "1e3", "null"),
    "doubleValue": one_of(0.0, 2, "NaN", "x"),
    "boolValue": one_of(True, False),
    "arrayValue": one_of({"values": [{"intValue": "1"}]}),
}
VALUES = mostly(
    st.one_of(*(st.fixed_dictionaries({key: value}) for key, value in TYPED.items())),
    st.fixed_dictionaries({}, optional=TYPED | {"bytesValue": ODD}) | ODD,
)
KEYS = one_of("gen_ai.request.temperature", "gen_ai.request.n", "gen_ai.usage.input_tokens", "own")
TIMES = one_of("1790000000000000000", 1790000000000000005, "0", "2026-01-01T00:00:00Z")
SPANS = shaped(
    {
        "spanId": one_of("00000000000000a1", "00000000000000A2", "0000000000000000"),
        "name": one_of("chat"),
        "startTimeUnixNano": TIMES,
        "endTimeUnixNano": TIMES,
        "status": one_of({}, {"code": 2, "message": "no"}, {"code": "STATUS_CODE_ERROR"}),
        "attributes": st.lists(shaped({"key": KEYS, "value": VALUES}, {}), max_size=3),
    },
    {
        "parentSpanId": one_of("", "00000000000000a1"),
        "events": one_of([], [{"name": "exception"}]),
        "links": one_of([], [{"spanId": "0a"}]),
        "droppedAttributesCount": one_of(0, 1, "2"),
        "droppedEventsCount": one_of(0, 1),
    },
)


@st.composite
def exports(draw):
    """Requests that mostly continue each other, as an agent's do."""
    history, lines = draw(st.lists(MESSAGES, max_size=4)), []
    for item in draw(st.lists(SPANS, min_size=1, max_size=3)):
        asked = json.dumps(history[: draw(st.integers(0, 4))])
        texts = {
            "gen_ai.operation.name": draw(st.sampled_from(["chat", "chat", "invoke_agent"])),
            "gen_ai.input.messages": asked[:-1] + draw(st.sampled_from([*"]]]]", ",]", "", "] "])),
            "gen_ai.output.messages": json.dumps(draw(st.lists(MESSAGES, min_size=1, max_size=2))),
        }
        if isinstance(item, dict):
            own = [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]
            item = {"traceId": TRACE} | item | {"attributes": own + item.get("attributes", [])}
        lines.append(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [item]}]}]}))
    return "\n".join(lines).encode()


@st.composite
def conversations(draw):
    """An agent's turns: each request mostly repeats the last, its reply and the tools' results."""
    spell = partial(json.dumps, separators=draw(st.sampled_from([(",", ":"), (", ", ": ")])))
    texts = st.sampled_from(["Hello", "Hi", "Hi", "Yes", "__REDACTED__"])
    times = st.integers(-1, 1).map(lambda roll: roll * 10 if roll else 1) | st.just(1)
    history, spans = [said("user", draw(texts))], []
    for _ in range(draw(st.integers(2, 4))):
        ids = draw(st.lists(st.sampled_from(["c1", "c2", "c3", "c4", "c5", None]), max_size=2))
        reply = said("assistant", draw(texts))
        reply["parts"] += [{"type": "tool_call", "id": id_, "name": "f"} for id_ in ids]
        ending = draw(st.sampled_from([{}, {"finish_reason": "stop"}, {"finish_reason": 'a"}]'}]))
        values = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": spell(history)}
        values["gen_ai.output.messages"] = spell([reply | ending])
        if draw(st.integers(0, 7)) == 7:
            values["gen_ai.system_instructions"] = "Be brief."
        spans.append(span(len(spans) + 1, values))
        history.append(draw(mostly(st.just(reply), MESSAGES)))
        for id_ in ids:
            call = tool_span(len(spans) + 1, "f", "{}", "ok", start=len(spans) * 10 + draw(times))
            call["attributes"] += attributes({"gen_ai.tool.call.id": id_} if id_ else {})
            spans += [call] * draw(st.sampled_from([1, 1, 1, 0]))
            result = {"type": "tool_call_response", "id": id_, "response": draw(texts)}
            history.append({"role": "tool", "parts": [result]})
        history = draw(mostly(st.just(history), st.just(history[1:]))).copy()
    return spell(request(*spans)).encode()


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def refuse(*_):
    raise msgspec.DecodeError


def without_fast_paths():
    stack = ExitStack()
    for module, name in [
        (otlp_json, "_fast_lines"),
        (otlp_records, "_fast_span"),
        (fast_path, "_message"),
        (fast_path, "_messages"),
        (fast_path, "_reply"),
    ]:
        replacement = (lambda _: no_lines()) if name == "_fast_lines" else refuse
        stack.enter_context(patch.object(module, name, replacement))
    stack.enter_context(patch.object(Trace, "_continued", lambda _, text, start: (start, None)))
    stack.enter_context(patch.object(otlp_json, "_leading_id", lambda _: None))
    stack.enter_context(patch.object(calls, "_attach_by_id", lambda *_: False))
    stack.enter_context(patch.object(run, "_has_distinct_starts", lambda _: False))
    return stack


def no_lines():
    yield from ()
    return 0


def outcome(data):
    items = list(otlp_json.records_in_json(data))
    records, refused = [item for item in items if isinstance(item, Record)], []
    drafts = (
        otlp_json.OtlpJson().build(records, lambda *why: refused.append(why)) if records else []
    )
    runs = [run.assemble(draft) for draft in drafts if draft.spans]
    encode(runs)
    return items, refused, [each.hash for each in runs]


@settings(max_examples=300)
@given(exports() | conversations())
def test_an_export_gives_the_same_run(data):
    with without_fast_paths():
        expected = outcome(data)
    assert outcome(data) == expected


@settings(max_examples=300)
@given(MESSAGES)
def test_a_message_is_read_alike(message):
    text = dumps(message)
    assert fast_path.messages_in(text.encode()) == read_message(loads(text))
    if sole := fast_path.sole_message(f"[{text}]"):
        assert [sole[0]] == read_messages([loads(text)], "assistant")


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_the_fast_paths_are_taken(separators):
    spell = partial(json.dumps, separators=separators)
    reply = {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "f"}]}
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "result": "2"}]}

    def chat(number, asked, answer):
        values = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": spell(asked)}
        answers = [answer | {"finish_reason": "stop"}]
        return span(number, values | {"gen_ai.output.messages": spell(answers)})

    call = tool_span(2, "f", "{}", "2")
    call["attributes"] += attributes({"gen_ai.tool.call.id": "c1"})
    asked = [said("user", "Hello"), reply, result]
    spans = chat(1, asked[:1], reply), call, chat(3, asked, said("assistant", "Two"))
    with (
        patch.object(otlp_json, "_parse", None),
        patch.object(otlp_json, "_record", None),
        patch.object(otlp_records, "decode_any_span", None),
        patch.object(fast_path, "read_message", None),
        patch.object(fast_path, "_messages", wraps=fast_path._messages) as parse,
        patch.object(calls, "_attach_spans", None),
        patch.object(run, "_final_order", None),
    ):
        assert len(outcome(spell(request(*spans)).encode())[2]) == 1
    assert [loads(each.args[0]) for each in parse.call_args_list] == [asked[:1], [result]]
