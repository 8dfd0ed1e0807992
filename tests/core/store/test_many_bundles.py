"""A store that grows by many exports, which overlap and cut traces, answers as one export would."""

import json
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from random import Random
from unittest import mock

import pytest

from agentrr.ingest import join
from agentrr.store import cache, overlap, update
from support.driver import FIXTURES, needs_programs, write_lines

START = 1_780_000_000


def step(trace_id, number, name, time, **more):
    kind = "outcome" if name == "out" else "tool"
    output = {"decision": "approve"} if name == "out" else {"ok": 1}
    line = {"run_id": trace_id, "id": f"s{number}", "kind": kind, "name": name, "time": time}
    return line | {"input": {}, "output": output, "attributes": {"task": "t"}} | more


def trace(number, trace_id=None):
    names = ["read", "score", "refund", "out"]
    trace_id = trace_id or f"{number + 1:032x}"
    return [step(trace_id, at, name, START + 60 * number + at) for at, name in enumerate(names)]


def ingest(agentrr, name, lines, *options):
    return agentrr.json("ingest", write_lines(name, lines), *options)["bundle"]


def run_ids(agentrr, *options):
    return [run["id"] for run in agentrr.json("ls", *options)["runs"]]


def answers(agentrr, store):
    """All but the names of files, and of the runs that a small file lent its name to."""
    found = {
        view: agentrr.json("query", store, f"SELECT {columns} FROM {view} ORDER BY ALL")
        for view, columns in (
            ("runs", "* EXCLUDE (name, source)"),
            ("steps", "run_id, seq, step, output"),
            ("messages", "count(*)"),
        )
    }
    found["ls"] = run_ids(agentrr, store), run_ids(agentrr, store, "--limit=5")
    for command in (["triage"], ["drift", "--by=true"]):
        text = json.dumps(agentrr.json(*command, store, code=None))
        found[command[0]] = json.loads(
            text, object_hook=lambda part: part | {"name": None, "command": None}
        )
    return found


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    """One span a line, in the order in which they ended, as a collector writes them."""
    path = tmp_path_factory.mktemp("traffic") / "day.jsonl"
    subprocess.run([sys.executable, FIXTURES / "make_traffic.py", path, "--spans=260"], check=True)
    spans = [
        ({**resource, "scopeSpans": [{**scope, "spans": [span]}]}, int(span["endTimeUnixNano"]))
        for line in path.read_text().splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]
    return [{"resourceSpans": [span]} for span, _ in sorted(spans, key=lambda pair: pair[1])]


@pytest.mark.parametrize(
    ("kind", "lookback"),
    [
        pytest.param("otlp", 0, marks=pytest.mark.heavy),
        pytest.param("otlp", 7, marks=pytest.mark.heavy),
        pytest.param("short ids", 0, marks=pytest.mark.heavy),
        ("short ids", 3),
    ],
)
def test_any_cutting_gives_the_same_answers_also_after_compact(agentrr, traffic, kind, lookback):
    log = [line for number in range(12) for line in trace(number, f"T-{number}")]
    lines = traffic if kind == "otlp" else log
    ingest(agentrr, "whole.jsonl", lines, "--store=whole")
    expected = answers(agentrr, "--store=whole")
    random = Random(f"{kind} {lookback}")
    windows = list(pairwise([0, *sorted(random.sample(range(1, len(lines)), 23)), len(lines)]))
    random.shuffle(windows)
    for start, end in windows:
        ingest(agentrr, f"{start}.jsonl", lines[max(start - lookback, 0) : end], "--store=cut")
    assert answers(agentrr, "--store=cut") == expected
    assert not agentrr.json("verify", "--store=cut")["cache_was_wrong"]
    assert len(agentrr.json("compact", "--store=cut")["from_roots"]) == 24
    assert answers(agentrr, "--store=cut") == expected
    [checked] = agentrr.json("verify", "--store=cut", "--reread")["bundles"]
    assert checked["reread"]["state"] == "same"


@pytest.mark.parametrize("lookback", [0, 1])
@pytest.mark.parametrize(
    "sample",
    ["braintrust/logs", "json-log/events", "step-log/claim"],
)
def test_a_call_and_its_result_may_be_in_two_files(agentrr, sample, lookback):
    path = FIXTURES / "formats" / f"{sample}.jsonl"
    lines = path.read_text().splitlines()
    ingest(agentrr, "first.jsonl", lines[: len(lines) // 2])
    ingest(agentrr, "second.jsonl", lines[len(lines) // 2 - lookback :])
    agentrr("ingest", path, "--store=whole")
    assert run_ids(agentrr) == run_ids(agentrr, "--store=whole")


@pytest.fixture
def halves(agentrr):
    """Two bundles, with one whole run each and a half of a third."""
    first = ingest(agentrr, "h0.jsonl", trace(0) + trace(1)[:2])
    return first, ingest(agentrr, "h1.jsonl", trace(1)[2:] + trace(2))


SPLIT = f"{2:032x}"


def test_a_split_trace_is_one_run_with_its_parts_as_evidence(agentrr, halves):
    assert len(agentrr.json("show", SPLIT)["steps"]) == 3
    assert len(agentrr.json("ls", "--bundles")["bundles"]) == 2
    assert [bundle["path"] for bundle in agentrr.json("verify", SPLIT)["bundles"]] == list(halves)
    assert "has its parts in several bundles" in agentrr("sign", SPLIT, "--key=k", code=2).err
    agentrr("export", SPLIT, "-o", "run.zip")
    assert len(agentrr.json("verify", "run.zip")["bundles"][0]["from_roots"]) == 2
    agentrr("diff", SPLIT, "run.zip", "--level=exact")


@needs_programs("ssh-keygen")
def test_signed_parts_are_exported_too_and_stay_out_of_compaction(agentrr, halves, keys):
    agentrr("sign", halves[0], "--key", keys.ops)
    agentrr("export", SPLIT, "-o", "run.zip")
    bundles = agentrr.json("verify", "run.zip", "--allow-subset")["bundles"]
    assert sorted(len(bundle["signatures"]) for bundle in bundles) == [0, 0, 1]
    agentrr("diff", SPLIT, "run.zip", "--level=exact")
    ingest(agentrr, "h2.jsonl", trace(3))
    before = run_ids(agentrr)
    assert [kept["path"] for kept in agentrr.json("compact")["kept"]] == [halves[0]]
    assert run_ids(agentrr) == before
    assert agentrr.json("compact", "--include-signed")["runs"] == 4
    assert run_ids(agentrr) == before


def test_deleting_a_part_deletes_it_from_the_joined_run(agentrr, halves):
    agentrr("rm", halves[1], "--yes")
    assert list(Path(".agentrr/.cache/joined").iterdir()) == []
    assert len(agentrr.json("show", SPLIT)["steps"]) == 2


def test_a_store_that_cannot_keep_a_cache_is_joined_too(agentrr, halves):
    before = run_ids(agentrr)
    shutil.rmtree(".agentrr/.cache")
    Path(".agentrr/.cache").write_text("")
    assert run_ids(agentrr) == before and len(before) == 3


def test_a_forged_join_is_found_by_verify(agentrr, halves):
    honest = run_ids(agentrr)
    shutil.rmtree(".agentrr/.cache")

    def forged(*arguments, honest=join._joined):
        run = honest(*arguments)
        run.outcome = "decline"
        return run

    with mock.patch.object(join, "_joined", forged):
        assert run_ids(agentrr) != honest
    assert agentrr.json("verify", halves[0])["cache_was_wrong"]
    assert run_ids(agentrr) == honest


@pytest.mark.parametrize(
    ("trace_id", "second"),
    [
        (SPLIT, lambda lines: [lines[0] | {"output": "other"}, *lines[2:]]),
        ("T-1", lambda lines: [lines[0], lines[1] | {"id": "x", "name": "other"}, *lines[2:]]),
        ("T-1", lambda lines: [x | {"time": x["time"] + 86400} for x in lines[2:]]),
    ],
    ids=["a step contradicts", "another step in between", "a short id on another day"],
)
def test_runs_that_only_share_an_id_stay_apart(agentrr, trace_id, second):
    lines = trace(1, trace_id)
    ingest(agentrr, "a.jsonl", lines[:2])
    ingest(agentrr, "b.jsonl", second(lines))
    assert len(run_ids(agentrr)) == 2


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("sample", ["claude-code/session.jsonl", "codex/rollout.jsonl", None])
def test_a_grown_log_replaces_its_earlier_self(agentrr, sample, order):
    untimed = "".join(json.dumps(line | {"time": None}) + "\n" for line in trace(0, "r")).encode()
    data = (FIXTURES / "formats" / sample).read_bytes() if sample else untimed
    for size in [len(data) * 2 // 3, len(data) * 5 // 6, len(data)][::order]:
        Path("log.jsonl").write_bytes(data[:size])
        agentrr("ingest", "log.jsonl")
    Path("log.jsonl").write_bytes(data)
    agentrr("ingest", "log.jsonl", "--store=whole")
    assert run_ids(agentrr) == run_ids(agentrr, "--store=whole")
    bundle = agentrr.json("compact")["bundle"]
    assert run_ids(agentrr) == run_ids(agentrr, "--store=whole")
    assert len(list(Path(bundle, "sources").iterdir())) == 1


@pytest.mark.parametrize("moment", ["store.compact.write_shard", "store.folder._require_gone"])
def test_a_compaction_that_is_stopped_changes_no_answer_and_can_be_run_again(
    agentrr, halves, moment
):
    before = run_ids(agentrr)
    with mock.patch(f"agentrr.{moment}", side_effect=KeyboardInterrupt):
        agentrr("compact", code=130)
    assert run_ids(agentrr) == before
    agentrr("compact")
    assert run_ids(agentrr) == before
    [bundle] = agentrr.json("verify", "--reread")["bundles"]
    assert {Path(half).name[-12:] for half in halves} <= {r[:12] for r in bundle["from_roots"]}


def test_verdicts_of_experiments_move_and_go_with_their_bundle(agentrr, halves):
    verdicts = Path(".agentrr/.experiments")
    (verdicts / Path(halves[0]).name).mkdir(parents=True)
    (verdicts / Path(halves[0]).name / "verdict.json").write_text("{}")
    bundle = Path(agentrr.json("compact")["bundle"])
    assert list(verdicts.rglob("*.json")) == [verdicts / bundle.name / "verdict.json"]
    agentrr("rm", bundle, "--yes")
    assert list(verdicts.iterdir()) == []


def test_compact_deletes_nothing_if_a_source_is_damaged(agentrr, halves):
    source = next(Path(halves[0], "sources").iterdir())
    source.write_bytes(source.read_bytes()[:-5])
    assert "damaged" in agentrr("compact", code=2).err
    assert all(Path(half).exists() for half in halves)


def test_retention_lists_first_and_keeps_what_it_cannot_date(agentrr, halves):
    ingest(agentrr, "untimed.jsonl", [line | {"time": None} for line in trace(5)])
    moment = START + 100
    listed = agentrr("rm", "--older-than", moment, code=2)
    assert Path(halves[0]).name in listed.out and Path(halves[1]).name not in listed.out
    assert "has no time" in listed.out and Path(halves[0]).exists()
    assert agentrr.json("rm", "--older-than", moment, "--yes")["removed"] == [halves[0]]
    assert agentrr.json("rm", "--older-than=30d", "--yes")["removed"] == [halves[1]]
    assert len(run_ids(agentrr)) == 1


def test_a_new_bundle_costs_only_itself_and_its_own_traces(agentrr, halves):
    with (
        mock.patch.object(cache, "SEGMENT_ROWS", 2),
        mock.patch.object(overlap, "load", wraps=overlap.load) as load,
        mock.patch.object(update, "entries_of", wraps=update.entries_of) as opened,
    ):
        ingest(agentrr, "h2.jsonl", trace(3))
        [segment] = Path(".agentrr/.cache").glob("runs-*")
        written = segment.stat().st_ctime_ns
        ingest(agentrr, "h3.jsonl", trace(4))
    assert (load.call_count, opened.call_count, segment.stat().st_ctime_ns) == (0, 2, written)
    remembered = run_ids(agentrr)
    shutil.rmtree(".agentrr/.cache")
    assert run_ids(agentrr) == remembered and len(remembered) == 5


def test_runs_that_the_last_export_cut_are_left_out_of_the_gate_and_counted(agentrr):
    gate = "drift", "--by=task", "--gate-on=path", "--max-divergence=0.1", "--min-runs=10"
    cut = [line for number in range(20, 25) for line in trace(number)[:2]]
    ingest(agentrr, "h0.jsonl", [line for number in range(20) for line in trace(number)] + cut)
    found = agentrr.json(*gate)
    assert (found["runs"], found["partial_runs"]) == (20, 5)
    assert agentrr.json("triage", "--fail-on=lost_content")["partial_runs"] == 5
    # Whole runs after them show that they were not cut: they crashed, and count.
    ingest(agentrr, "h1.jsonl", [line for number in range(25, 30) for line in trace(number)])
    assert agentrr.json(*gate, code=1)["partial_runs"] == 0
    agentrr("triage", "--fail-on=lost_content", code=1)


@pytest.mark.parametrize("half", [slice(None, -15), slice(50, None)], ids=["first", "second"])
def test_no_whole_run_is_taken_for_partial(agentrr, traffic, half):
    ingest(agentrr, "whole.jsonl", traffic, "--store=whole")
    assert agentrr.json("triage", "--store=whole")["partial_runs"] == 0
    ingest(agentrr, "half.jsonl", traffic[half])
    cut = set(run_ids(agentrr)) - set(run_ids(agentrr, "--store=whole"))
    assert 0 < agentrr.json("triage")["partial_runs"] <= len(cut)
