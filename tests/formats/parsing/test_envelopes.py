"""A log gives the same runs however a container runtime or a log store wrapped its lines."""

import csv
import gzip
import io
import json
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from agentrr.errors import AgentrrError
from agentrr.model.times import format_time as iso
from support.damage import cut, garbled, retyped
from support.driver import write_lines
from support.reading import FORMATS, read
from support.traces import MS, T0, assistant, user

NOTES = "整備済み, " * 3000  # longer than the pieces that runtimes cut a line into
EVENTS = [
    {"event": "llm_call", "messages": [user("Is bike 12 free?")], "response": assistant("Wait.")},
    {"event": "tool_call", "tool": "check_bike", "args": {"bike": 12}, "result": {"notes": NOTES}},
    {"event": "tool_call", "tool": "book_bike", "args": {"bike": 12}, "result": "booked"},
    {"event": "final_answer", "answer": "Booked."},
]
UNTIMED = [json.dumps({"trace_id": "b1"} | event, ensure_ascii=False) for event in EVENTS]
# The program's clock is too coarse to give the order.
APP_LOG = ['{"ts": "2026-05-04T10:00:00Z", ' + line[1:] for line in UNTIMED]


def timed(lines):
    return [(T0 + number * MS + 1, line) for number, line in enumerate(lines)]


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def pieces(text, size=5000):
    return [text[at : at + size] for at in range(0, len(text), size)]


def docker(lines):
    return jsonl(
        {"log": piece, "stream": "stdout", "time": iso(time)}
        for time, line in lines
        for piece in pieces(line + "\n")
    )


def node_log(lines):
    """Cut by bytes, and so within characters."""
    found = []
    for time, line in lines:
        *first, last = pieces(line.encode(), 1001)
        tagged = [(b"P", piece) for piece in first] + [(b"F", last)]
        found += [b"%b stdout %b %b\n" % (iso(time).encode(), *piece) for piece in tagged]
    return b"".join(found)


def fluent_bit(lines):
    return jsonl(
        {"time": iso(time), "stream": "stdout", "_p": "PF"[at == len(parts) - 1], "log": piece}
        for time, line in lines
        for parts in [pieces(line)]
        for at, piece in enumerate(parts)
    )


def events(lines):
    return [
        {"logStreamName": "s", "timestamp": time // MS, "message": line, "eventId": str(time)}
        for time, line in lines
    ]


def subscription(lines):
    listed = [{"id": str(time), "timestamp": time // MS, "message": line} for time, line in lines]
    return "".join(json.dumps({"logStream": "s", "logEvents": [each]}) for each in listed)


def insights(lines):
    rows = [{"@timestamp": iso(time), "@message": line} for time, line in lines]
    results = [[{"field": key, "value": value} for key, value in row.items()] for row in rows]
    return json.dumps({"results": results, "status": "Complete"}, indent=4)


def aws_tail(lines):
    stamps = (f"{iso(time)[:23]}000+00:00 app/1 {line}\n" for time, line in lines)
    return "".join(stamps)


def table(*header):
    def write(lines):
        text = io.StringIO()
        csv.writer(text).writerows([header, *((time // MS, line) for time, line in lines)])
        return text.getvalue()

    return write


def cloud_logging(lines):
    def payload(line):
        return {"jsonPayload": json.loads(line)} if line[0] == "{" else {"textPayload": line}

    entries = [{"insertId": str(t), "timestamp": iso(t)} | payload(line) for t, line in lines]
    return json.dumps(entries, indent=2)


def loki(lines):
    streams = [
        {"stream": {"pod": str(pod)}, "values": [[str(t), line] for t, line in lines[pod::2]]}
        for pod in (0, 1)
    ]
    return json.dumps({"status": "success", "data": {"resultType": "streams", "result": streams}})


def elasticsearch(lines):
    hits = [
        {"_id": str(time), "_source": {"@timestamp": iso(time), "message": line}}
        for time, line in lines
    ]
    return json.dumps({"hits": {"total": {"value": len(hits)}, "hits": hits}})


def each(entry):
    return lambda lines: jsonl(entry(iso(time), line) for time, line in lines)


def prefixed(prefix):
    return lambda lines: "".join(f"{prefix.format(iso(time))}{line}\n" for time, line in lines)


STORES = {
    "cloudwatch": lambda lines: json.dumps({"events": events(lines)}, indent=1),
    "subscription": subscription,
    "insights": insights,
    "insights-csv": table("@timestamp", "@message"),
    "csv-in-capitals": table("@TIMESTAMP", "@Message"),
    "console-csv": table("timestamp", "message"),
    "aws-tail": aws_tail,
    "cloud-logging": cloud_logging,
    "loki": loki,
    "logcli": prefixed('{} {{app="bikes", pod="a"}}   '),
    "logcli-jsonl": each(lambda time, line: {"labels": {}, "line": line, "timestamp": time}),
    "elasticsearch": elasticsearch,
    "splunk": each(lambda time, line: {"result": {"_raw": line, "_time": time}}),
    "azure": each(lambda time, line: {"TimeGenerated": time, "LogMessage": line}),
    "journal": each(lambda time, line: {"__REALTIME_TIMESTAMP": time, "MESSAGE": line}),
    "datadog": each(
        lambda time, line: {
            "type": "log",
            "id": time,
            "attributes": {"timestamp": time, "message": line},
        }
    ),
    "any-logger": each(lambda time, line: {"level": "info", "time": time, "msg": line}),
    "timestamps": prefixed("{} "),
}
ENVELOPES = STORES | {
    "docker": docker,
    "node-log": node_log,
    "fluent-bit": fluent_bit,
    "compose": prefixed("agent-1  | "),
    "kubectl-prefix": prefixed("[pod/agent-7d/agent] {} "),
    "two-envelopes": lambda lines: loki(timed(docker(lines).splitlines())),
}


def wrapped(name, lines):
    data = ENVELOPES[name](lines)
    return data if isinstance(data, bytes) else data.encode()


def same_as_bare(data, lines, tmp_path):
    bare = read("\n".join(lines).encode(), tmp_path / "bare")
    found = read(data, tmp_path / "wrapped")
    assert bare.runs and (found.hashes, found.rejects) == (bare.hashes, [])


@pytest.mark.parametrize("name", ENVELOPES)
def test_a_log_is_read_as_if_it_were_bare(name, tmp_path):
    same_as_bare(wrapped(name, timed(APP_LOG)), APP_LOG, tmp_path)


@pytest.mark.parametrize("name", STORES)
def test_and_so_when_the_newest_comes_first(name, tmp_path):
    same_as_bare(wrapped(name, timed(APP_LOG)[::-1]), APP_LOG, tmp_path)


@pytest.mark.parametrize("name", ["docker", "cloud-logging", "loki"])
@pytest.mark.parametrize("inner", ["otlp-json/refund.jsonl", "step-log/claim.jsonl"])
def test_any_format_may_be_inside(name, inner, tmp_path):
    lines = (FORMATS / inner).read_text().splitlines()
    same_as_bare(wrapped(name, timed(lines)), lines, tmp_path)


@pytest.mark.parametrize("name", ["docker", "console-csv", "cloud-logging", "aws-tail"])
def test_so_may_key_value_lines(name, tmp_path):
    lines = (FORMATS / "key-value/claims.log").read_text().splitlines()
    same_as_bare(wrapped(name, timed(lines)), lines, tmp_path)


def test_a_message_of_several_lines_stays_whole_in_either_order(tmp_path):
    indented = [json.dumps(json.loads(line), indent=2) for line in APP_LOG]
    same_as_bare(wrapped("logcli", timed(indented)[::-1]), APP_LOG, tmp_path)


def test_ties_in_a_file_that_runs_backwards_run_backwards_too(tmp_path):
    lines = list(zip([T0, T0 + MS, T0 + MS, T0 + 2 * MS], APP_LOG, strict=True))
    same_as_bare(wrapped("insights", lines[::-1]), APP_LOG, tmp_path)


def test_pages_that_overlap_count_each_entry_once(tmp_path):
    listed = events(timed(APP_LOG))
    pages = [{"events": listed[:3], "nextToken": "t"}, {"events": []}, {"events": listed[2:]}]
    same_as_bare(jsonl(pages).encode(), APP_LOG, tmp_path)


def test_docker_stamps_each_piece_of_a_long_line(tmp_path):
    stamp = iso(T0 + 1).encode() + b" "
    ascii_log = [json.dumps(json.loads(line)) for line in APP_LOG]
    stamped = [b"".join(stamp + p for p in pieces(line.encode(), 2**14)) for line in ascii_log]
    same_as_bare(b"\n".join(stamped), ascii_log, tmp_path)


def test_another_stream_may_come_between_pieces_and_within_indented_json(tmp_path):
    printed = (FORMATS / "span-dump/console.txt").read_text().splitlines()
    noise = {"log": "retrying\n", "stream": "stderr", "time": iso(T0)}
    entries = [
        entry
        for line in printed
        for piece in pieces(line + "\n", 60)
        for entry in ({"log": piece, "stream": "stdout", "time": iso(T0)}, noise)
    ]
    bare = read("\n".join(printed).encode(), tmp_path / "bare")
    assert read(jsonl(entries[:-1]).encode(), tmp_path / "wrapped").hashes == bare.hashes


def test_a_log_without_times_takes_those_of_its_envelope(tmp_path):
    (run,) = read(wrapped("two-envelopes", timed(UNTIMED)), tmp_path / "log").runs
    assert [span.start_ns for span in run.spans] == [time for time, _ in timed(UNTIMED)]


def test_a_run_id_that_is_beside_the_line_is_kept(tmp_path):
    call = {"tool": "check_bike", "args": {}, "result": "free"}
    google = [
        {"insertId": id_, "trace": f"projects/p/traces/{id_}", "jsonPayload": call} for id_ in "ab"
    ]
    logger = [{"level": "INFO", "trace_id": id_, "message": json.dumps(call)} for id_ in "ab"]
    for records in (google, logger):
        runs = read(jsonl(records).encode(), tmp_path / "log").runs
        assert [run.trace_id for run in runs] == ["a", "b"]


def test_a_programs_own_record_is_no_envelope(tmp_path):
    record = {"trace_id": "b1", "tool": "say", "result": "ok", "message": '{"tool": "x"}'}
    (run,) = read(jsonl([record]).encode(), tmp_path / "log").runs
    assert [step.step for step in run.steps] == ["tool:say"]


def test_an_events_name_is_not_taken_for_a_streams(tmp_path):
    line = b"2026-05-04T10:00:00+00:00 tool_call name=check_bike input=12 output=free"
    (run,) = read(line, tmp_path / "log").runs
    assert [step.step for step in run.steps] == ["tool:check_bike"]


def test_the_bundle_keeps_the_file_and_places_point_into_it(agentrr):
    key = "sk-ant-api03-" + "k3Yz" * 20
    lines = [*APP_LOG[:2], '{"trace_id": "b1", "tool": ', APP_LOG[2].replace("booked", key)]
    entries = docker(timed(lines)).splitlines()
    entries.insert(1, '{"note": "rotated"}')
    original = gzip.compress("\n".join(entries).encode())
    Path("agent.log.gz").write_bytes(original)
    report = agentrr.json("ingest", "agent.log.gz")
    assert report["sources"][0]["notes"][0] == "the lines are taken out of a container's JSON log"
    assert [rejected["line"] for rejected in report["first_rejected"]] == [2, len(entries) - 1]
    assert [found["line"] for found in report["credentials"]] == [len(entries)]
    assert agentrr.sql("SELECT source, tool_calls FROM runs") == [("agent.log.gz", 2)]
    agentrr("verify", "--reread", "--source", "agent.log.gz")


def test_a_place_in_a_page_is_its_entrys_line(agentrr):
    page = ENVELOPES["cloudwatch"](timed(["starting up", *APP_LOG])[::-1])
    Path("events.json").write_text(page)
    (rejected,) = agentrr.json("ingest", "events.json")["first_rejected"]
    assert "starting up" in page.splitlines()[rejected["line"] + 2]


def test_of_a_page_that_is_cut_off_the_whole_entries_are_read(agentrr):
    Path("events.json").write_text(ENVELOPES["cloudwatch"](timed(APP_LOG))[:-60])
    report = agentrr.json("ingest", "events.json")
    assert report["tool_calls"] == 2 and "cut off" in report["first_rejected"][0]["reason"]


@pytest.mark.parametrize(
    ("name", "whole", "partial"),
    [
        ("cloudwatch", '"events"', '"nextToken": "t", "events"'),
        ("insights", "Complete", "Running"),
        ("elasticsearch", '"value": 4', '"value": 40'),
    ],
)
def test_an_answer_that_is_not_all_there_is_has_a_gap(agentrr, name, whole, partial):
    answer = ENVELOPES[name](timed(APP_LOG))
    for text, gaps in ((answer, {}), (answer.replace(whole, partial), {"partial": 1})):
        Path("answer.json").write_text(text)
        assert agentrr.json("ingest", "answer.json")["gaps"] == gaps


def test_a_refusal_names_the_envelope_and_the_programs_keys(agentrr):
    Path("c.log").write_text(docker(timed(['{"op": "think", "got": "yes"}'])))
    error = " ".join(agentrr("ingest", "c.log", code=2).err.split())
    assert "in a container's JSON log: JSON of no known shape" in error and "op, got" in error


@pytest.mark.parametrize("through", ["", "log."])
def test_a_mapping_may_lead_through_the_envelope_or_start_inside(agentrr, through):
    line = {"case": "c1", "fn": "check_bike", "body": json.dumps({"sent": 12, "got": "free"})}
    Path("c.log").write_text(docker(timed([json.dumps(line)])))
    paths = {"run_id": "case", "tool": "fn", "input": "body.sent", "output": "body.got"}
    mapping = [f'{field} = "{through}{path}"' for field, path in paths.items()]
    write_lines("map.toml", ['default_kind = "tool"', *mapping])
    agentrr("ingest", "c.log", "--map", "map.toml")
    found = agentrr.sql(
        "SELECT trace_id, step, s.input, output FROM steps s JOIN runs USING (run_id)"
    )
    assert found == [("c1", "tool:check_bike", "12", "free")]


@pytest.mark.parametrize("damage", [cut, garbled, retyped])
def test_damage_raises_only_our_own_error(damage, tmp_path):
    short = timed([line.replace(NOTES, "") for line in APP_LOG])
    for seed, name in enumerate(ENVELOPES):
        with suppress(AgentrrError):
            read(damage(wrapped(name, short), Random(seed)), tmp_path / "log")
