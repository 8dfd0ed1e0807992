"""Folders, archives, `--run-by` and `--dry-run`."""

import shutil
import struct
import zipfile
from pathlib import Path

import pytest

from agentrr.ingest.job import ingest
from agentrr.ingest.options import IngestOptions
from agentrr_formats.readers.logs.step_log import StepLog
from agentrr_formats.readers.registry import READERS
from support.driver import FIXTURES, write_lines
from support.reading import FORMATS, counts, step, stored

STEP_LOG = FORMATS / "step-log" / "claim.jsonl"


@pytest.fixture
def mixed(agentrr):
    folder = Path("incident")
    for name in ("step-log", "codex", "key-value"):
        shutil.copytree(FORMATS / name, folder / name)
    shutil.copy(STEP_LOG, folder / "README.md")
    (folder / "package.json").write_text('{"name": "shop", "version": "1.0"}')
    (folder / "eval.json").write_text('{"eval": {"task": "sums"}}')
    (folder / "core").write_bytes(bytes(range(256)))
    (folder / "notes").write_text(
        "Dear all, sorry\nthe agent failed\nat night\nagain, it seems\nBye\n"
    )
    (folder / "empty.log").touch()
    return folder


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_mixed_files_go_in_together_and_the_others_are_listed(agentrr, mixed, packing):
    given = shutil.make_archive("packed", packing, mixed) if packing else mixed
    report = agentrr.json("ingest", given)
    assert counts(report) == (4, 5, 5, 0)
    assert [source["format"] for source in report["sources"]] == ["codex", "key-value", "step-log"]
    assert {Path(item["path"]).name: item["reason"] for item in report["skipped"]} == {
        "README.md": "not a trace, by its name",
        "eval.json": "this is an Inspect AI log, which agentrr does not read",
        "core": "no known format",
        "empty.log": "the file is empty",
        "notes": "no known format",
        "package.json": "JSON of no known shape",
    }
    assert step(stored("claim"), "tool:track").output == '{"days_late":3}'
    assert counts(agentrr.json("ingest", report["bundle"])) == (4, 5, 5, 0)


def test_a_members_name_never_becomes_a_path(agentrr, tmp_path):
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.write(STEP_LOG, "../../../escaped.jsonl")
        archive.writestr("inner.zip", b"PK\x03\x04")
    report = agentrr.json("ingest", "in.zip")
    assert [source["path"] for source in report["sources"]] == ["in.zip/escaped.jsonl"]
    assert report["skipped"][0]["reason"] == "an archive inside an archive is not opened"
    assert not list(tmp_path.rglob("escaped*.jsonl"))


def test_a_zip_that_would_fill_the_disk_or_is_cut_short_is_refused(agentrr):
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.write(STEP_LOG, "a.jsonl")
    data = bytearray(Path("in.zip").read_bytes())
    Path("cut.zip").write_bytes(data[:200])
    assert "damaged or cut short" in agentrr("ingest", "cut.zip", code=2).err
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, 2**31)
    Path("in.zip").write_bytes(data)
    assert "unpack it yourself" in agentrr("ingest", "in.zip", code=2).err


def test_json_that_is_broken_throughout_names_the_cause(agentrr):
    Path("bad.json").write_text('\n{"a": 1,}')
    assert "from line 2: not JSON: " in agentrr("ingest", "bad.json", code=2).err


def one_trace_a_call(ticket, turns=2):
    """The tool shows only in the second trace's messages."""
    call = {"id": "c", "function": {"name": "track", "arguments": "{}"}}
    history = [{"role": "user", "content": ticket}, {"role": "assistant", "tool_calls": [call]}]
    history += [{"role": "tool", "tool_call_id": "c", "content": "late"}, f"Refund {ticket}."]
    return [
        {"run_id": f"{ticket}-{turn}", "kind": "llm", "time": 1772504220 + turn}
        | {"session_id": f"s-{ticket}", "attributes": {"app.ticket": ticket}}
        | {"input": history[: 2 * turn + 1], "output": history[2 * turn + 1]}
        for turn in reversed(range(turns))
    ]


@pytest.mark.parametrize(("by", "name"), [("app.ticket", "T1"), ("session", "s-T1"), ("file", "a")])
def test_run_by_joins_the_traces_of_one_job(agentrr, by, name):
    files = [write_lines(f"{f}.jsonl", one_trace_a_call(t)) for f, t in (("a", "T1"), ("b", "T2"))]
    report = agentrr.json("ingest", *files, "--run-by", by)
    assert counts(report) == (2, 4, 2, 0)
    run = stored(name)
    assert [s.step for s in run.steps] == ["llm#1", "tool:track", "llm#2"]
    assert (run.input, run.outcome, run.gaps) == ("T1", "Refund T1.", ())
    assert counts(agentrr.json("ingest", report["bundle"])) == (2, 4, 2, 0)


def test_run_by_gives_the_same_root_however_the_work_is_divided(agentrr):
    write_lines("all.jsonl", [line for n in range(20) for line in one_trace_a_call(f"T{n}")])
    reports = [
        ingest(
            ["all.jsonl"],
            READERS,
            Path(f"b{size}"),
            IngestOptions(run_by="session", bucket_size=size),
        )
        for size in (2**20, 2**11)
    ]
    assert reports[0].runs == 20 and reports[0].root == reports[1].root


def test_run_by_says_which_traces_lack_the_attribute(agentrr):
    write_lines("a.jsonl", one_trace_a_call("T1"))
    result = agentrr("ingest", "a.jsonl", STEP_LOG, "--run-by", "app.ticket")
    assert "2 runs" in result.out and "1 trace without it" in result.err
    error = agentrr("ingest", "a.jsonl", "--run-by", "app.tikket", code=2).err
    assert "no trace has the attribute app.tikket" in error


def test_a_dry_run_shows_which_field_filled_which_column_and_keeps_nothing(agentrr):
    log, mapping = (FIXTURES / "mapped" / f"own-keys.{suffix}" for suffix in ("jsonl", "toml"))
    words = agentrr("ingest", "--dry-run", log, "--map", mapping).words
    for line in ("json-log", "run.trace_id ← who.case", "tool.output ← body.got", "2 runs"):
        assert line in words
    assert not list(Path().iterdir())


def test_a_dry_run_is_not_fooled_by_another_field_with_the_same_value(agentrr):
    write_lines("log.jsonl", [{"a": "late", "tool": "track", "result": "late", "z": "track"}])
    report = agentrr.json("ingest", "--dry-run", "log.jsonl")
    columns = {(c["kind"], c["column"]): c["fields"] for c in report["sources"][0]["columns"]}
    assert (columns["tool", "name"], columns["tool", "output"]) == (["tool"], ["result"])
    assert report["bundle"] is None


def test_a_readers_bug_costs_one_trace_and_not_the_ingest(agentrr):
    class Buggy(StepLog):
        def build(self, records, refuse):
            return super().build(records, refuse) if records[0].trace_id == "T-0" else 1 / 0

    write_lines("a.jsonl", one_trace_a_call("T"))
    report = ingest(["a.jsonl"], [Buggy()], Path("bundle"), IngestOptions())
    assert (report.runs, report.rejected) == (1, 1)
    assert "ZeroDivisionError" in report.first_rejected[0].reason


def test_order_links_a_tool_without_an_id_when_times_are_tied(agentrr):
    def ask(number):
        call = {"id": f"c{number}", "function": {"name": "poll", "arguments": "{}"}}
        return {"kind": "llm", "output": {"role": "assistant", "tool_calls": [call]}}

    poll = {"kind": "tool", "name": "poll", "input": {}, "output": "busy"}
    tied = {"run_id": "tied", "time": "2026-01-01T00:00:00Z"}
    agentrr("ingest", write_lines("tied.jsonl", [tied | s for s in (ask(1), ask(2), poll, ask(3))]))
    found = step(stored("tied"), "tool:poll")
    assert (found.call_id, found.caller) == ("c2", 1)


def test_a_subset_is_pointed_to_the_store(agentrr):
    agentrr("ingest", STEP_LOG, FIXTURES / "run-a.jsonl")
    agentrr("export", "claim", "-o", "subset.zip")
    refusal = agentrr("ingest", "subset.zip", code=2).err
    assert "copy it into the store, or use --store" in " ".join(refusal.split())
