"""Ingest of the other shapes of input, each at two sizes, to show that cost grows in proportion."""

import argparse
import json
import random
import shutil
import tempfile
from pathlib import Path

from measure import AGENTRR, compile_sources, make_traffic, run, size_of
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

GROWTH = 4
_FIELDS = {"stringValue": "string_value", "intValue": "int_value", "doubleValue": "double_value"}


def requests(day):
    with day.open("rb") as lines:
        yield from map(json.loads, lines)


def spans_of(request):
    return request["resourceSpans"][0]["scopeSpans"][0]["spans"]


def line_of(spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode() + b"\n"


def attributes(texts):
    return [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]


def flattened(prefix, messages):
    for number, message in enumerate(json.loads(messages)):
        at = f"{prefix}.{number}.message"
        yield f"{at}.role", message["role"]
        for index, part in enumerate(message["parts"]):
            if part["type"] == "text":
                yield f"{at}.content", part["content"]
            elif part["type"] == "tool_call":
                call = f"{at}.tool_calls.{index - 1}.tool_call"  # each follows one text
                yield f"{call}.id", part["id"]
                yield f"{call}.function.name", part["name"]
                yield f"{call}.function.arguments", json.dumps(part["arguments"])
            else:
                yield f"{at}.tool_call_id", part["id"]
                yield f"{at}.content", json.dumps(part["response"])


def as_openinference(span):
    old = {item["key"]: item["value"].get("stringValue") for item in span["attributes"]}
    if old.get("gen_ai.operation.name") == "chat":
        new = {"openinference.span.kind": "LLM", "llm.model_name": old["gen_ai.response.model"]}
        new.update(flattened("llm.input_messages", old["gen_ai.input.messages"]))
        new.update(flattened("llm.output_messages", old["gen_ai.output.messages"]))
    elif "gen_ai.tool.name" in old:
        new = {"openinference.span.kind": "TOOL", "tool.name": old["gen_ai.tool.name"]}
        new["input.value"] = old["gen_ai.tool.call.arguments"]
        new["output.value"] = old.get("gen_ai.tool.call.result", "")
    else:
        return span
    return span | {"attributes": attributes(new)}


def as_protobuf(span):
    pairs = []
    for item in span["attributes"]:
        ((kind, value),) = item["value"].items()
        typed = {_FIELDS[kind]: int(value) if kind == "intValue" else value}
        pairs.append(KeyValue(key=item["key"], value=AnyValue(**typed)))
    return Span(
        trace_id=bytes.fromhex(span["traceId"]),
        span_id=bytes.fromhex(span["spanId"]),
        parent_span_id=bytes.fromhex(span["parentSpanId"]),
        name=span["name"],
        start_time_unix_nano=int(span["startTimeUnixNano"]),
        end_time_unix_nano=int(span["endTimeUnixNano"]),
        attributes=pairs,
        status=span["status"],
    )


def lines(day):
    with day.open("rb") as file:
        yield from file


def openinference(day):
    for request in requests(day):
        yield line_of([as_openinference(span) for span in spans_of(request)])


def protobuf(day):
    """The Collector's file: each request after its length."""
    for request in requests(day):
        data = TracesData()
        data.resource_spans.add().scope_spans.add().spans.extend(
            map(as_protobuf, spans_of(request))
        )
        yield data.ByteSize().to_bytes(4, "big") + data.SerializeToString()


def document(day):
    yield b'{"resourceSpans":['
    for number, request in enumerate(requests(day)):
        if number:
            yield b","
        yield json.dumps(request["resourceSpans"][0]).encode()
    yield b"]}"


def one_run(day):
    """The whole day under one trace id, so thousands of tasks overlap in one run."""
    trace_id = random.Random(0).randbytes(16).hex()
    for request in requests(day):
        yield line_of([span | {"traceId": trace_id} for span in spans_of(request)])


def transcript(day):
    """One conversation with a step for each span of the day. Each request implies all before it."""
    messages = [{"role": "user", "content": "Audit the ledger."}]
    for turn in range(sum(line.count(b'"spanId"') for line in lines(day)) // 2):
        call = {"id": f"c{turn}", "function": {"name": "read", "arguments": f'{{"page":{turn}}}'}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{turn}", "content": f"Page {turn}"})
    yield json.dumps({"messages": messages}).encode()


SHAPES = {
    shape.__name__: shape
    for shape in (lines, openinference, protobuf, document, one_run, transcript)
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--spans", type=int, default=100_000, help="the larger size")
parser.add_argument("--shape", choices=SHAPES, action="append")
options = parser.parse_args()
compile_sources()

with tempfile.TemporaryDirectory() as scratch:
    path, bundle = Path(scratch, "input"), Path(scratch, "bundle")
    days = {
        size: Path(scratch, f"{size}.jsonl") for size in (options.spans // GROWTH, options.spans)
    }
    for size, day in days.items():
        make_traffic(size, day)
    print("shape              spans   input MiB  wall s   CPU s  peak GiB  bundle / input")
    for name in options.shape or SHAPES:
        for size, day in days.items():
            with path.open("wb") as file:
                file.writelines(SHAPES[name](day))
            shutil.rmtree(bundle, ignore_errors=True)
            cost = run([*AGENTRR, "ingest", path, "-o", bundle], watch_memory=True)
            given = path.stat().st_size
            print(
                f"{name:14}{size:10,}{given / 2**20:12.0f}{cost.seconds:8.1f}"
                f"{cost.cpu_seconds:8.1f}{cost.peak_bytes / 2**30:10.2f}"
                f"{size_of(bundle) / given:16.3f}",
                flush=True,
            )
