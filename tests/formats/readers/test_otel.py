"""One run gives the same steps whichever container it comes in."""

import json
from pathlib import Path

import pytest
import zstandard

from support.driver import FIXTURES, STACKS, write_lines
from support.refund import ASK, assert_is_the_refund, ingested
from support.stacks import PARCELS

FORMATS = FIXTURES / "formats"
OTLP = FORMATS / "otlp-json" / "refund.jsonl"
REQUEST = FORMATS / "otlp-protobuf" / "request.pb"
CONSOLE = FORMATS / "span-dump" / "console.txt"
ZIPKIN = FORMATS / "zipkin" / "refund.json"
SAME_TRACE = [
    *("otlp-protobuf/request.pb", "span-dump/console.txt", "span-dump/flat-otlp.json"),
    *("zipkin/refund.json", "phoenix/dataframe.csv", "phoenix/dataframe.jsonl"),
    *("phoenix/api.json", "parquet/phoenix.parquet"),
]


def framed(*bodies):
    return b"".join(len(body).to_bytes(4, "big") + body for body in bodies)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("otlp-json/refund.jsonl", "gpt-4o"),
        ("otlp-protobuf/collector-with-logs.pb", "nova-pro"),
        ("span-dump/js-sdk.jsonl", "gpt-4o"),
        ("clickhouse/rows.jsonl", "gpt-4o"),
        ("clickhouse/rows.csv", "gpt-4o"),
        ("jaeger/google-adk.json", "gemini-2.5-flash"),
    ],
)
def test_content_lands_in_its_fields(agentrr, name, model):
    report, run = ingested(agentrr, FORMATS / name)
    assert report["rejected"] == 0
    assert_is_the_refund(run, model)


@pytest.mark.parametrize("name", SAME_TRACE)
def test_another_container_has_no_diff_from_otlp_json(agentrr, name):
    assert_is_the_refund(ingested(agentrr, FORMATS / name)[1])
    assert not agentrr.json("diff", "--level", "exact", OTLP, FORMATS / name)["differs"]


def test_a_changed_result_in_another_container_is_a_diff(agentrr):
    Path("other.txt").write_text(CONSOLE.read_text().replace("42.5", "99.5"))
    cause = agentrr.json("bisect-divergence", REQUEST, "other.txt", code=1)["first"]
    assert (cause["step"], cause["cause"]) == ("tool:get_order", "tool_result")


@pytest.mark.parametrize("stack", STACKS)
def test_a_baseline_is_the_same_as_json_protobuf_and_console_output(agentrr, stack):
    folder = PARCELS / stack
    agentrr("ingest", folder / "baseline.jsonl.gz", "--name", "json", "--store", "a")
    agentrr("ingest", *folder.glob("baseline*.pb.gz"), "--name", "protobuf", "--store", "b")
    agentrr("ingest", folder / "baseline.console.txt.gz", "--name", "console", "--store", "c")
    runs = [agentrr.json("ls", "--store", store)["runs"][0] for store in "abc"]
    assert runs[0]["hash"] == runs[1]["hash"]
    bundles = [next(Path(store).glob("*/manifest.json")).parent for store in "abc"]
    for other in bundles[1:]:
        result = agentrr.json("diff", "--level", "exact", bundles[0], other)
        assert (result["differs"], result["decision_changed"]) == (False, False)


def test_one_trace_in_several_containers_counts_once(agentrr):
    report, run = ingested(agentrr, ZIPKIN, CONSOLE, REQUEST, OTLP)
    assert (report["runs"], report["spans"]) == (1, 4)
    agentrr("ingest", OTLP, "--store", "alone")
    assert agentrr.json("ls", "--store", "alone")["runs"][0]["hash"] == run.hash.hex()


@pytest.mark.parametrize("source", [REQUEST, OTLP], ids=["protobuf", "json"])
def test_the_collectors_compressed_frames(agentrr, source):
    Path("out").write_bytes(framed(zstandard.compress(source.read_bytes())))
    assert_is_the_refund(ingested(agentrr, "out")[1])


@pytest.mark.parametrize("frame", [framed, bytes], ids=["collector", "body"])
def test_cut_protobuf_keeps_the_whole_spans_and_says_so(agentrr, frame):
    Path("cut.pb").write_bytes(frame(REQUEST.read_bytes())[:-20])
    result = agentrr("ingest", "cut.pb", "--json")
    assert (result.json["spans"], result.json["rejected"]) == (3, 1)
    assert "cut off" in result.out


def test_metrics_among_the_collectors_frames_are_counted(agentrr):
    from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

    metrics = MetricsData()
    metrics.resource_metrics.add().scope_metrics.add().metrics.add(name="tokens", unit="1")
    Path("mixed.pb").write_bytes(framed(metrics.SerializeToString(), REQUEST.read_bytes()))
    result = agentrr("ingest", "mixed.pb", "--json")
    assert (result.json["spans"], result.json["rejected"]) == (4, 1)
    assert "metrics are not read" in result.out


def test_console_output_among_a_programs_own(agentrr):
    logs = '{"level": "info", "msg": "ready"}\n' * 80
    # Streamed tokens end with no line end, so each span starts on their line.
    glued = CONSOLE.read_text().replace('{\n    "name"', 'Thinking {1} ... {\n    "name"')
    Path("stdout.txt").write_text(logs + glued + "Done.\n")
    report, run = ingested(agentrr, "stdout.txt")
    assert_is_the_refund(run)
    assert report["rejected"] == 80 + 4 + 1


def test_console_output_that_is_not_json_is_refused_by_name(agentrr):
    Path("node.txt").write_text(f"{{\n  traceId: '{'a' * 32}',\n  name: 'chat',\n}}\n")
    assert "JavaScript SDK's console output" in agentrr("ingest", "node.txt", code=2).err


def test_ids_that_are_integers_keep_every_digit(agentrr):
    context = {"trace_id": 2**127 + 1, "span_id": 2**63 + 1}
    span = {"name": "a", "context": context, "start_time": 1790000000123456789, "attributes": {}}
    _, run = ingested(agentrr, write_lines("spans.json", [{"spans": [span]}]))
    assert (run.trace_id, run.spans[0].span_id) == (f"8{1:031}", f"8{1:015}")
    assert run.start_ns == 1790000000123456789


def test_gos_printed_spans(agentrr):
    pairs = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}
    span = {
        "Name": "execute_tool pay",
        "SpanContext": {"TraceID": "a" * 32, "SpanID": "b" * 16},
        "Parent": {"TraceID": "0" * 32, "SpanID": "0" * 16},
        "StartTime": "2026-03-03T02:17:00.123456789Z",
        "Attributes": [
            {"Key": k, "Value": {"Type": "STRING", "Value": v}} for k, v in pairs.items()
        ],
        "Status": {"Code": "Error", "Description": "card declined"},
    }
    [step] = ingested(agentrr, write_lines("go.json", [span]))[1].steps
    assert (step.step, step.error, step.parent_id) == ("tool:pay", "card declined", None)


def test_zipkins_halves_strings_and_errors(agentrr):
    client = {"traceId": "a" * 16, "id": "b" * 16, "timestamp": 1790000000000000, "name": "post"}
    client["localEndpoint"] = {"serviceName": "shop"}
    tags = {"gen_ai.request.model": "m", "gen_ai.request.temperature": "0.7", "error": "timeout"}
    event = json.dumps({"gen_ai.user.message": {"content": ASK}})
    server = client | {"shared": True, "tags": tags, "annotations": [{"value": event}]}
    _, run = ingested(agentrr, write_lines("z.json", [[server, client]]))
    [step] = run.steps
    assert (step.parent_id, step.params, step.error) == ("b" * 16, {"temperature": 0.7}, "timeout")
    assert run.input == ASK and "duplicate_id" not in run.gaps


def test_a_bad_jaeger_span_costs_only_itself(agentrr):
    document = json.loads((FORMATS / "jaeger" / "google-adk.json").read_text())
    document["data"][0]["spans"][0]["duration"] = "long"
    result = agentrr("ingest", write_lines("j.json", [document]), "--json")
    assert (result.json["spans"], result.json["rejected"]) == (3, 1)
    assert "'long' is not a duration" in result.out


def test_clickhouse_logs_join_their_span_from_another_file(agentrr):
    ids = {"Timestamp": "2026-03-03 02:17:00.000000001", "TraceId": "a" * 32, "SpanId": "b" * 16}
    span = ids | {"SpanName": "chat", "SpanAttributes": {"gen_ai.operation.name": "chat"}}
    log = ids | {"LogAttributes": {"event.name": "gen_ai.user.message"}}
    log["Body"] = json.dumps({"content": ASK})
    files = write_lines("traces.jsonl", [span]), write_lines("logs.jsonl", [log])
    [step] = ingested(agentrr, *files)[1].steps
    assert (step.history.message.text, step.start_ns % 10**9) == (ASK, 1)
