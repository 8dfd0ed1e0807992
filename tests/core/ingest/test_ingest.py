import gzip
import json
import random
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrr.ingest.job import ingest
from agentrr.ingest.options import IngestOptions
from agentrr.store.folder import StoreFolder
from agentrr.store.update import open_catalog
from agentrr_formats.readers.registry import READERS
from support.driver import FIXTURES, write_lines
from support.traces import (
    TRACE,
    assistant,
    attributes,
    chat_span,
    log,
    otlp,
    request,
    span,
    tool,
    tool_span,
    user,
)

RUN_A, RUN_B = FIXTURES / "run-a.jsonl", FIXTURES / "run-b.jsonl"


def hashes(paths, **options):
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "bundle")
        report = ingest([str(path) for path in paths], READERS, bundle, IngestOptions(**options))
        return report.root, sorted(
            entry.hash for entry in open_catalog(StoreFolder(bundle)).starting("hash", "")
        )


def spans_in(*paths):
    return [
        {"resourceSpans": [resource | {"scopeSpans": [scope | {"spans": [item]}]}]}
        for path in paths
        for line in path.read_text().splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for item in scope["spans"]
    ]


def log_record(number, name, body, time):
    record = {"traceId": TRACE, "spanId": f"{number:016x}", "eventName": name}
    record |= {
        "observedTimeUnixNano": str(time),
        "body": {"kvlistValue": {"values": attributes(body)}},
    }
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


WITH_LOGS = [
    request(chat_span(1, None, None)),
    log_record(1, "gen_ai.system.message", {"content": "Be brief."}, 1),
    log_record(1, "gen_ai.user.message", {"content": "Hello"}, 2),
    log_record(1, "gen_ai.choice", {"message": {"content": "Hi"}}, 3),
]


@settings(max_examples=12)
@given(st.integers(), st.booleans(), st.sampled_from([3000, 2**20]))
def test_run_hashes_depend_on_content_alone(seed, compress, bucket_size):
    lines = spans_in(RUN_A, RUN_B) + WITH_LOGS
    with tempfile.TemporaryDirectory() as folder:
        _, expected = hashes([write_lines(Path(folder, "whole.jsonl"), lines)])
        chance = random.Random(seed)
        chance.shuffle(lines)
        cut = chance.randrange(1, len(lines))
        parts = [
            write_lines(Path(folder, "x"), lines[:cut]),
            write_lines(Path(folder, "y"), lines[cut:]),
        ]
        if compress:
            parts[0].write_bytes(gzip.compress(parts[0].read_bytes()))
        assert len(expected) == 3
        assert hashes(parts, bucket_size=bucket_size)[1] == expected


def test_the_root_does_not_depend_on_workers_or_shards():
    alone = hashes([RUN_A, RUN_B], workers=1)
    assert hashes([RUN_B, RUN_A], workers=2, bucket_size=4000) == alone


def test_a_trace_that_is_packed_in_parts_and_a_source_in_many_frames_give_the_same_root(
    agentrr, monkeypatch
):
    usual = hashes([RUN_A])[0]
    monkeypatch.setattr("agentrr.ingest.split._HELD", 1)
    monkeypatch.setattr("agentrr.ingest.spill._FLUSH_AT", 1)
    monkeypatch.setattr("agentrr.ingest.pipeline.FRAME", 1000)
    assert ingest([str(RUN_A)], READERS, Path("bundle"), IngestOptions()).root == usual
    (source,) = Path("bundle/sources").iterdir()
    assert source.read_bytes().count(zstandard.FRAME_HEADER) > 5
    assert pa.input_stream(source, compression="zstd").read() == RUN_A.read_bytes()
    assert agentrr.json("verify", "bundle")["ok"]


@pytest.mark.parametrize(
    "framing", ["document", "pretty", "array", "pretty array", "wrapped", "many pretty"]
)
def test_every_framing_gives_the_same_run(tmp_path, framing):
    lines = spans_in(RUN_A)
    whole = {"resourceSpans": [line["resourceSpans"][0] for line in lines]}
    text = {
        "document": json.dumps(whole),
        "pretty": json.dumps(whole, indent=2),
        "array": json.dumps(lines),
        "pretty array": json.dumps(lines, indent=1),
        "wrapped": "\n".join(json.dumps({"data": line}) for line in lines),
        "many pretty": "\n".join(json.dumps(line, indent=4) for line in lines),
    }[framing]
    (tmp_path / "file").write_text(text)
    assert hashes([tmp_path / "file"], bucket_size=2000)[1] == hashes([RUN_A])[1]


def test_content_in_log_records_joins_its_span(agentrr):
    write_lines("spans.jsonl", WITH_LOGS[:1])
    write_lines("logs.jsonl", WITH_LOGS[:0:-1])
    agentrr("ingest", "spans.jsonl", "logs.jsonl", "--name", "joined")
    step = agentrr.json("show", "joined", "--step", "llm#1")
    assert [m["parts"][0]["content"] for m in step["messages"]] == ["Be brief.", "Hello"]
    assert step["reply"][0]["content"] == "Hi"


def test_content_in_span_events_and_indexed_attributes(agentrr):
    events = [
        {"name": "gen_ai.user.message", "attributes": attributes({"content": "Hello"})},
        {"name": "gen_ai.choice", "attributes": attributes({"message": '{"content": "Hi"}'})},
    ]
    indexed = {"llm.request.type": "chat", "gen_ai.completion.0.content": "Hi"}
    indexed |= {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hello"}
    for item in (chat_span(1, None, None, events=events), span(1, indexed)):
        run = agentrr.json("show", otlp("one.jsonl", item))
        assert (run["input"], run["outcome"]) == ("Hello", "Hi")


def test_folders_stdin_and_compression(agentrr):
    Path("logs/deep").mkdir(parents=True)
    Path("logs/run-a.otlp.jsonl.gz").write_bytes(gzip.compress(RUN_A.read_bytes()))
    Path("logs/deep/run-b.jsonl.zst").write_bytes(zstandard.compress(RUN_B.read_bytes()))
    Path("logs/notes.md").write_text("Not a trace.\n")
    report = agentrr.json("ingest", "logs")
    assert [item["path"] for item in report["skipped"]] == ["logs/notes.md"]
    assert agentrr.sql("SELECT name FROM runs ORDER BY 1") == [("run-a",), ("run-b",)]
    agentrr("ingest", "-", "--name", "piped", "-o", "out", stdin=RUN_A.read_bytes())
    assert agentrr.json("diff", "out", "run-a")["differs"] is False


def test_the_same_input_again_changes_nothing(agentrr):
    first = agentrr.json("ingest", RUN_A)
    stamps = {path: path.stat().st_mtime_ns for path in Path(first["bundle"]).rglob("*")}
    second = agentrr.json("ingest", RUN_A)
    assert (second["bundle"], second["root"], second["created"]) == (
        first["bundle"],
        first["root"],
        False,
    )
    assert {path: path.stat().st_mtime_ns for path in stamps} == stamps
    assert Path(".agentrr").stat().st_mode & 0o077 == 0
    assert Path(".agentrr/.gitignore").read_text() == "*\n"


def test_an_output_path_is_never_overwritten(agentrr):
    root = agentrr.json("ingest", RUN_A, "-o", "out")["root"]
    assert "never overwritten" in agentrr("ingest", RUN_B, "-o", "out", code=2).err
    agentrr("verify", "out", "--root", root)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b" \n\n", "empty"),
        (b"\x89PNG\0\1\2", "no known format"),
    ],
)
def test_a_useless_file_is_named_with_its_cause(agentrr, content, cause):
    if content is not None:
        Path("bad.jsonl").write_bytes(content)
    error = agentrr("ingest", RUN_A, "bad.jsonl", code=2).err
    assert "bad.jsonl" in error and cause in error
    assert agentrr.json("ls")["runs"] == []


def test_strict_writes_nothing(agentrr):
    Path("x.jsonl").write_text(RUN_A.read_text() + "oops\n")
    assert "x.jsonl:" in agentrr("ingest", "x.jsonl", "--strict", code=2).err
    assert [path.name for path in Path(".agentrr").glob("*")] == [".gitignore"]


def test_a_cut_gzip_file_gives_what_it_has(agentrr):
    steps = [tool("t", {"n": n}, random.Random(n).getrandbits(256)) for n in range(400)]
    Path("cut.gz").write_bytes(gzip.compress(Path(log("r", *steps)).read_bytes())[:-2000])
    done = agentrr("ingest", "cut.gz", "--json")
    assert 300 < done.json["tool_calls"] < 400
    assert "gzip stream ends early" in done.err


def test_the_summary_names_gaps_and_credentials_but_no_secret(agentrr):
    secret = "sk-" + "proj-" + "Zx81" * 10
    otlp("x.jsonl", chat_span(1, None, None), tool_span(2, "env", "{}", f"KEY={secret}"))
    done = agentrr("ingest", "x.jsonl")
    assert "input not recorded (1 run)" in done.words and "Next: agentrr show x" in done.out
    assert "x.jsonl:2: OpenAI API key" in done.err
    assert secret not in done.out + done.err


def test_two_logs_that_both_say_r1_are_two_runs(agentrr):
    refund = tool("refund", {"amount": 5}, "ok")
    shutil.copy(log("r1", refund, refund), "copy.jsonl")
    assert agentrr.json("ingest", "r1.jsonl", "copy.jsonl")["runs"] == 2
    assert agentrr.sql("SELECT count(DISTINCT run_id), count(*) FROM steps") == [(2, 4)]


def test_a_taken_name_is_reported_with_a_reference_that_works(agentrr):
    agentrr("ingest", RUN_A, "--name", "run")
    done = agentrr("ingest", RUN_B, "--name", "run")
    reference = done.err.split()[-1]
    assert "is taken" in done.err
    assert "decline" in agentrr.json("show", reference)["outcome"]
    assert reference in agentrr("show", "run", code=2).err


def test_of_two_exports_the_superset_is_used_and_a_contradiction_stays(agentrr):
    first, second = tool_span(1, "a", "{}", "yes"), tool_span(2, "b", "{}", "yes")
    agentrr("ingest", otlp("part.jsonl", second))
    agentrr("ingest", otlp("whole.jsonl", first, second))
    assert agentrr.sql("SELECT name, spans FROM runs") == [("whole", 2)]
    assert agentrr.json("show", TRACE)["name"] == "whole"
    done = agentrr("ingest", otlp("edited.jsonl", tool_span(2, "b", "{}", "no")))
    assert "cannot be joined" in done.err
    assert agentrr.sql("SELECT name FROM runs ORDER BY 1") == [("edited",), ("whole",)]


def test_equal_runs_in_two_bundles_are_one_run(agentrr):
    agentrr("ingest", RUN_A)
    agentrr("ingest", RUN_A, RUN_B)
    assert agentrr.sql("SELECT count(*), count(DISTINCT run_id) FROM runs") == [(2, 2)]
    assert agentrr.json("show", "run-a")["name"] == "run-a"


def test_a_bundle_read_again_names_the_old_root_and_takes_its_place(agentrr):
    old = agentrr.json("ingest", otlp("x.jsonl", chat_span(1, [user("Hi")], assistant("Hello"))))
    new = agentrr.json("ingest", old["bundle"])
    header = json.loads(Path(new["bundle"], "manifest.json").read_text())["header"]
    assert header["derived_from"] == old["root"] != new["root"]
    assert agentrr.sql("SELECT name, outcome FROM runs") == [("x", "Hello")]
