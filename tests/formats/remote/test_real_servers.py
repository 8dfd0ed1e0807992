"""Traces go into a real Phoenix and a real Jaeger, and the runs that come out do not differ."""

import json
import struct
from pathlib import Path

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agentrr.model.times import SECOND
from support import servers
from support.driver import FIXTURES, needs_programs, write_lines
from support.platforms import as_base64, loans, otlp_of

pytestmark = pytest.mark.heavy

CAPTURED = [
    FIXTURES / "run-a.jsonl",
    FIXTURES / "run-b.jsonl",
    *(
        FIXTURES / "frameworks" / f"{name}.jsonl"
        for name in ("bedrock-openinference", "openai-agents-openinference", "smolagents")
    ),
]
# More than fit in one of Jaeger's answers, and more spans than in a page of Phoenix's.
LOANS = loans(210, apart=10 * SECOND)
DAY = ("--since", "2026-03-01", "--until", "2026-03-02")


def resources():
    """Everything that is sent: OTLP's `resourceSpans`, with ids in hex."""
    lines = [line for path in CAPTURED for line in path.read_text().splitlines()]
    sent = [*map(json.loads, lines), *map(otlp_of, LOANS)]
    return [each for request in sent for each in request.get("resourceSpans", ())]


def spans_in(resource):
    return [span for scope in resource["scopeSpans"] for span in scope["spans"]]


def rows_at(url):
    return json.loads(servers.http(url))["data"]


def send_to_phoenix(url, sent, project):
    for span in (span for each in sent for span in spans_in(each)):
        span |= {k: as_base64(span[k]) for k in ("traceId", "spanId", "parentSpanId") if k in span}
    for each in sent:
        name = {"key": "openinference.project.name", "value": {"stringValue": project}}
        each["resource"]["attributes"].append(name)
    body = ParseDict({"resourceSpans": sent}, ExportTraceServiceRequest()).SerializeToString()
    servers.http(f"{url}/v1/traces", body, "application/x-protobuf")

    def stored():
        projects = rows_at(f"{url}/v1/projects")
        for key in (each["id"] for each in projects if each["name"] == project):
            return len(rows_at(f"{url}/v1/projects/{key}/spans?limit=1000"))

    servers.wait_until(lambda: stored() == sum(len(spans_in(each)) for each in sent))


def thrift(*fields):
    """A struct in Thrift's binary protocol. Each field is its number, its type and its value."""
    types = {"?": 2, "d": 4, "i": 8, "q": 10, "text": 11, "struct": 12, "structs": 15}
    data = b""
    for number, kind, value in fields:
        data += struct.pack(">bh", types[kind], number)
        if kind == "text":
            data += struct.pack(">i", len(value.encode())) + value.encode()
        elif kind == "structs":
            data += struct.pack(">bi", types["struct"], len(value)) + b"".join(value)
        else:
            data += value if kind == "struct" else struct.pack(f">{kind}", value)
    return data + b"\0"


def jaeger_tags(attributes):
    """As the Collector converts them: a list becomes its JSON."""
    kinds = {"stringValue": (0, "text"), "doubleValue": (1, "d"), "boolValue": (2, "?")}
    tags = []
    for attribute in attributes:
        [(form, value)] = attribute["value"].items()
        if form == "arrayValue":
            items = [next(iter(item.values())) for item in value.get("values", ())]
            form, value = "stringValue", json.dumps(items)
        code, kind = kinds.get(form, (3, "q"))
        value = int(value) if kind == "q" else value
        tags.append(thrift((1, "text", attribute["key"]), (2, "i", code), (3 + code, kind, value)))
    return tags


def jaeger_span(span):
    ids = span["traceId"] + span["spanId"] + (span.get("parentSpanId") or "0" * 16)
    high, low, own, parent = struct.unpack(">4q", bytes.fromhex(ids))
    start, end = (int(span[f"{edge}TimeUnixNano"]) // 1000 for edge in ("start", "end"))
    return thrift(
        *((1, "q", low), (2, "q", high), (3, "q", own), (4, "q", parent)),
        *((5, "text", span["name"]), (7, "i", 1), (8, "q", start), (9, "q", end - start)),
        (10, "structs", jaeger_tags(span.get("attributes", ()))),
    )


def send_to_jaeger(query, collector, sent):
    """This version has no OTLP receiver."""
    for each in sent:
        attributes = {a["key"]: a for a in each["resource"]["attributes"]}
        service = attributes.pop("service.name")["value"]["stringValue"]
        process = thrift((1, "text", service), (2, "structs", jaeger_tags(attributes.values())))
        body = thrift((1, "struct", process), (2, "structs", [*map(jaeger_span, spans_in(each))]))
        servers.http(f"{collector}/api/traces", body, "application/x-thrift")

    def stored():
        found = rows_at(f"{query}/api/traces?service=loans&start=1&limit=1000")
        return sum(len(trace["spans"]) for trace in found)

    servers.wait_until(lambda: stored() == 3 * len(LOANS))


@pytest.fixture(
    scope="module", params=["phoenix", pytest.param("jaeger", marks=needs_programs("micromamba"))]
)
def server(request, tmp_path_factory):
    """The first words of a pull from a server that holds the traces."""
    folder, sent = tmp_path_factory.mktemp(request.param), resources()
    if request.param == "phoenix":
        with servers.phoenix(folder) as url:
            send_to_phoenix(url, sent[: -len(LOANS)], "captured/agents")
            send_to_phoenix(url, sent[-len(LOANS) :], "loans")
            yield "pull", "phoenix", "--url", url
    else:
        with servers.jaeger(folder) as (url, collector):
            send_to_jaeger(url, collector, sent)
            yield "pull", "jaeger", "--url", url


@pytest.fixture(autouse=True)
def without_the_users_keys(serve):
    pass


@pytest.mark.parametrize("file", CAPTURED, ids=lambda path: path.stem)
def test_a_pulled_run_does_not_differ_from_the_file_that_was_sent(agentrr, server, file):
    sent = agentrr.json("ingest", file, "-o", "sent")
    [run] = sent["first_runs"]
    pulled = agentrr.json(*server, "--trace", run["trace_id"].upper(), "-o", "pulled")
    for key in ("runs", "spans", "llm_calls", "tool_calls", "rejected", "gaps"):
        assert pulled[key] == sent[key], key
    assert sent["llm_calls"] and not agentrr.json("diff", "sent", "pulled")["differs"]


def test_a_day_comes_whole_through_every_page(agentrr, server):
    agentrr("ingest", write_lines("sent.jsonl", map(otlp_of, LOANS)), "-o", "sent")
    report = agentrr.json(*server, *DAY, "--project", "loans", "-o", "pulled")
    assert (report["runs"], report["spans"], report["gaps"]) == (210, 630, {})
    steps = "select r.trace_id, s.step, s.input, s.output from steps s join runs r using (run_id)"
    sent, pulled = (
        agentrr.json("query", "--store", bundle, f"{steps} order by all")
        for bundle in ("sent", "pulled")
    )
    assert len(sent) == 420 and pulled == sent
    assert agentrr.json(*server, *DAY, "--project", "loans")["root"] == report["root"]


def test_a_session_and_a_window_choose_their_traces(agentrr, server):
    def numbers(*words):
        report = agentrr.json(*server, *words)
        assert report["spans"] == 3 * report["runs"]
        return sorted(int(run["trace_id"][-4:], 16) for run in report["first_runs"])

    assert numbers("--since", "2026-03-01T10:00:08", "--until", "2026-03-01T10:00:31") == [1, 2, 3]
    assert numbers("--session", "chat/1", "--until", "2026-03-01T10:00:50") == [1, 3]
    assert agentrr.json(*server, "--session", "chat/0")["runs"] == 105


@pytest.mark.parametrize(
    "words", [("--trace", "f" * 32), ("--session", "x"), (*DAY, "--project=x")]
)
def test_what_is_not_there_is_exit_2(agentrr, server, words):
    error = agentrr(*server, *words, code=2).err
    assert "not found" in error or "has no" in error
    assert not list(Path(".agentrr").glob("[!.]*"))
