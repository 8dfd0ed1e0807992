"""The short cuts for usual spans and messages give exactly the run that the general code gives."""

import json
from contextlib import ExitStack
from unittest.mock import patch

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrr.assembly.run import assemble
from agentrr.bundle.encoding import encode
from agentrr.ingest.reader import Record
from agentrr.jsontext import dumps, loads
from agentrr_formats import usual_messages
from agentrr_formats.containers import otlp_json, otlp_records
from agentrr_formats.conventions.trace import Trace
from agentrr_formats.messages import read_message, read_messages

ODD = st.sampled_from(
    [
        *(None, "", 0, 7, True, 1.5, float("nan"), 2**70, "\ud83d", "x", [], {}, {"a": [1.0]}),
        *('[{"json":1}]', [{"type": "text", "text": "t"}], [{"json": {"b": 1}}, 2]),
    ]
)


def mostly(usual, odd=ODD):
    return st.integers(0, 11).flatmap(lambda roll: odd if roll == 11 else usual)


def one_of(*values):
    return mostly(st.sampled_from(values))


def shaped(required, rare):
    usual = st.fixed_dictionaries(required)
    return mostly(usual, st.fixed_dictionaries({}, optional=required | rare) | ODD)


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
    for span in draw(st.lists(SPANS, min_size=1, max_size=3)):
        asked = json.dumps(history[: draw(st.integers(0, 4))])
        texts = {
            "gen_ai.operation.name": draw(st.sampled_from(["chat", "chat", "invoke_agent"])),
            "gen_ai.input.messages": asked[:-1] + draw(st.sampled_from([*"]]]]", ",]", "", "] "])),
            "gen_ai.output.messages": json.dumps(draw(st.lists(MESSAGES, min_size=1, max_size=2))),
        }
        if isinstance(span, dict):
            own = [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]
            span = span | {"traceId": "ab" * 16, "attributes": own + span.get("attributes", [])}
        lines.append(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}))
    return "\n".join(lines).encode()


def refuse(*_):
    raise msgspec.DecodeError


def without_short_cuts():
    stack = ExitStack()
    for module, name in [
        (otlp_json, "_usual_lines"),
        (otlp_records, "_usual_span"),
        (usual_messages, "_message"),
        (usual_messages, "_reply"),
    ]:
        stand_in = (lambda _: no_lines()) if name == "_usual_lines" else refuse
        stack.enter_context(patch.object(module, name, stand_in))
    forgetful = property(lambda _: (None, "", None), lambda *_: None)
    stack.enter_context(patch.object(Trace, "_last_request", forgetful))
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
    runs = [assemble(draft) for draft in drafts if draft.spans]
    encode(runs)
    return items, refused, [run.hash for run in runs]


@settings(max_examples=150)
@given(exports())
def test_an_export_gives_the_same_run(data):
    with without_short_cuts():
        expected = outcome(data)
    assert outcome(data) == expected


@settings(max_examples=300)
@given(MESSAGES)
def test_a_message_is_read_alike(message):
    text = dumps(message)
    assert usual_messages.messages_in(text.encode()) == read_message(loads(text))
    if sole := usual_messages.sole_message(f"[{text}]"):
        assert [sole[0]] == read_messages([loads(text)], "assistant")


def test_the_short_cuts_are_taken():
    said = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Hello"}]}])
    texts = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": said}
    span = {"traceId": "ab" * 16, "spanId": "a1", "name": "chat"}
    span |= {"startTimeUnixNano": "1", "endTimeUnixNano": "2"}
    span["attributes"] = [{"key": k, "value": {"stringValue": v}} for k, v in texts.items()]
    data = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    with (
        patch.object(otlp_json, "_parse", None),
        patch.object(otlp_records, "decode_any_span", None),
        patch.object(usual_messages, "read_message", None),
    ):
        assert len(outcome(data)[2]) == 1
