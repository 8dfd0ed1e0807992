import gzip
import json
import shutil
from pathlib import Path

import pytest

from support.driver import write_lines
from support.signed_bundles import (
    EACH_STACK,
    NAMES,
    codes,
    everything_in,
    files_of,
    ingest_loans,
    loan,
    rebuild_checksums,
    unzip,
)
from support.stacks import trace


def names_in(agentrr, store=".agentrr"):
    return sorted(run["name"] for run in agentrr.json("ls", "--store", store)["runs"])


def test_a_subset_proves_its_runs_under_the_original_root(agentrr, sealed, keys, trust):
    root = agentrr.json("verify")["bundles"][0]["root"]
    agentrr("export", "bashir", "dagny", "-o", "two.zip", "--key", keys.audit)
    result = agentrr.json("verify", "two.zip", "--root", root, "--allow-subset", *trust)
    [bundle] = result["bundles"]
    assert bundle["absent"] == 3
    assert [(s["original"], s["signers"]) for s in bundle["signatures"]] == [
        (False, ["audit@example.com"]),
        (True, ["ops@example.com"]),
    ]
    refused = agentrr("verify", "two.zip", *trust, code=1)
    assert "3 of 5 runs are absent" in refused.words


def test_a_subset_needs_its_exporters_signature(agentrr, sealed, keys, trust):
    assert "not signed" in agentrr("export", "bashir", "-o", "one.zip").words
    check = "verify", "one.zip", "--allow-subset", *trust
    assert codes(agentrr.json(*check, code=1)) == {"signature_missing"}
    agentrr("sign", "one.zip", "--key", keys.audit)
    assert agentrr.json(*check)["ok"]


def test_a_subset_cannot_pass_for_the_whole(agentrr, sealed):
    agentrr("export", "--except", "bashir", "-o", "rest.zip")
    folder = unzip("rest.zip", "rest")
    manifest = json.loads((folder / "manifest.json").read_text())
    for change in ({"proof": []}, {"proof": None}):
        for runs in (4, 5):
            manifest["header"]["counts"]["runs"] = runs
            (folder / "manifest.json").write_text(json.dumps(manifest | change))
            rebuild_checksums(folder)
            found = codes(agentrr.json("verify", folder, "--allow-subset", code=1))
            assert found & {"root_mismatch", "file_missing"}


def test_nothing_of_other_runs_is_in_a_subset(agentrr, sealed):
    others = [run for run in agentrr.json("ls")["runs"] if run["name"] != "chidera"]
    traces = [text.encode() for run in others for text in (run["name"], run["id"])]
    traces += [bytes.fromhex(run["hash"]) for run in others] + [b"torn-record", b"DENY"]
    agentrr("export", sealed, "-o", "whole.zip")
    agentrr("export", "chidera", "-o", "one.zip")
    whole, subset = everything_in("whole.zip"), everything_in("one.zip")
    assert all(trace in whole for trace in traces)
    assert b"Decide the case of chidera" in subset
    assert [trace for trace in traces if trace in subset] == []


def test_every_command_opens_a_zip(agentrr, bundle):
    agentrr("export", "anouk", "emeka", "-o", "two.zip")
    shutil.rmtree(".agentrr")
    assert names_in(agentrr, "two.zip") == ["anouk", "emeka"]
    assert agentrr.json("ls", "--bundles", "--store", "two.zip")["bundles"][0]["runs"] == 2
    assert "APPROVE" in agentrr("show", "two.zip:emeka").out
    assert agentrr.json("diff", "two.zip:anouk", "two.zip:emeka", code=1)["differs"]
    rows = agentrr.json("query", "--store", "two.zip", "SELECT count(*) AS n FROM steps")
    assert rows == [{"n": 6}]
    assert not Path(".agentrr").exists()


def test_ingest_writes_a_zip(agentrr, bundle):
    root = agentrr.json("verify")["bundles"][0]["root"]
    for _ in range(2):
        assert ingest_loans(agentrr, "-o", "all.zip").is_file()
    assert agentrr.json("verify", "all.zip", "--root", root)["ok"]
    assert "never overwritten" in agentrr("ingest", "anouk.jsonl", "-o", "all.zip", code=2).err
    assert agentrr.json("ingest", "all.zip", "--store", "again")["runs"] == 5


def test_runs_of_several_bundles_go_into_one_zip(agentrr, sealed, keys):
    agentrr("ingest", write_lines("farid.jsonl", loan("farid", 700)))
    agentrr("export", "anouk", "farid", "-o", "both.zip")
    agentrr("sign", "both.zip", "--key", keys.ops)
    result = agentrr.json("verify", "both.zip", "--allow-subset", "--signers", keys.signers)
    assert [(b["subset"], b["absent"]) for b in result["bundles"]] == [(True, 4), (False, 0)]
    assert agentrr.json("diff", "both.zip:anouk", "both.zip:farid", code=1)["differs"]
    Path("theirs").mkdir()
    shutil.copy("both.zip", "theirs")
    assert names_in(agentrr, "theirs") == names_in(agentrr, "both.zip") == ["anouk", "farid"]
    agentrr("rm", "both", "--store", "theirs", "--yes")
    assert names_in(agentrr, "theirs") == []


def test_a_subset_of_a_subset_keeps_the_root(agentrr, sealed, keys, trust):
    agentrr("export", "anouk", "bashir", "emeka", "-o", "three.zip")
    agentrr("export", "three.zip:emeka", "-o", "one.zip", "--key", keys.audit)
    [bundle] = agentrr.json("verify", "one.zip", "--allow-subset", *trust)["bundles"]
    assert (bundle["absent"], bundle["root"]) == (4, agentrr.json("verify")["bundles"][0]["root"])


def test_a_subset_spans_shards(agentrr):
    from agentrr.ingest.job import ingest
    from agentrr.ingest.options import IngestOptions
    from agentrr.store.folder import StoreFolder
    from agentrr_formats.readers.registry import READERS

    write_lines("day.jsonl", [step for at in range(40) for step in loan(f"r{at}", 600 + at)])
    report = ingest(
        ["day.jsonl"], READERS, StoreFolder(Path(".agentrr")), IngestOptions(bucket_size=20_000)
    )
    assert len(list(Path(report.bundle).glob("runs/*"))) > 2
    agentrr("export", "--except", "r7", "--except", "r30", "-o", "rest.zip")
    result = agentrr.json("verify", "rest.zip", "--allow-subset", "--root", report.root)
    assert result["bundles"][0]["absent"] == 2


def test_one_persons_run_is_erased(agentrr, bundle):
    result = agentrr.json("export", "--except", "bashir", "-o", ".agentrr/rest.zip")
    assert result["still_in"] == [str(bundle)]
    assert agentrr.sql("SELECT count(*), count(DISTINCT run_id) FROM runs") == [(5, 5)]
    agentrr("rm", bundle, "--yes")
    assert names_in(agentrr) == [name for name in NAMES if name != "bashir"]
    assert b"bashir" not in everything_in(".agentrr/rest.zip")
    assert [p for p in files_of(Path(".agentrr")) if b"bashir" in p.read_bytes()] == []
    assert agentrr.json("verify", "--allow-subset")["bundles"][0]["absent"] == 1


def test_a_subset_of_a_reread_bundle_does_not_hide_the_old_one(agentrr, bundle):
    agentrr("ingest", bundle, "-o", "reread")
    agentrr("export", "reread:anouk", "-o", ".agentrr/one.zip")
    assert names_in(agentrr) == NAMES


def test_a_whole_bundle_is_exported_as_it_is(agentrr, sealed):
    assert agentrr("export", sealed, "-o", "whole.zip").err == ""
    copy = unzip("whole.zip", "copy")
    assert {p.relative_to(copy): p.read_bytes() for p in files_of(copy)} == {
        p.relative_to(sealed): p.read_bytes() for p in files_of(sealed)
    }
    assert "never overwritten" in agentrr("export", sealed, "-o", "whole.zip", code=2).err


def test_naming_every_run_does_not_give_away_unreadable_records(agentrr, bundle):
    agentrr("export", *NAMES, "-o", "all.zip")
    assert b"torn-record" not in everything_in("all.zip")


def test_credentials_in_compressed_sources_are_warned_of(agentrr):
    secret = "sk-ant-" + "a1" * 15
    log = write_lines("log.jsonl", loan("r1", 700, secret))
    Path("log.jsonl.gz").write_bytes(gzip.compress(Path(log).read_bytes()))
    result = agentrr("export", agentrr.json("ingest", "log.jsonl.gz")["bundle"], "-o", "x.zip")
    assert "Anthropic API key (2 times) in log.jsonl.gz" in result.err
    assert secret not in result.err + result.out
    agentrr("ingest", write_lines("two.jsonl", loan("r2", 700, secret) + loan("r3", 700)))
    assert "Anthropic API key" in agentrr("export", "r2", "-o", "r2.zip").err
    assert agentrr("export", "r3", "-o", "r3.zip").err == ""


def test_sources_come_back_byte_for_byte(agentrr):
    originals = {}
    for folder, encoding in (("eu", "utf-16"), ("us", "utf-8-sig")):
        Path(folder).mkdir()
        text = "".join(json.dumps(step) + "\r\n" for step in loan(folder, 700))
        originals[folder] = gzip.compress(text.encode(encoding))
        Path(folder, "app.log.gz").write_bytes(originals[folder])
    bundle = agentrr.json("ingest", "eu/app.log.gz", "us/app.log.gz")["bundle"]
    names = agentrr.json("export", bundle, "--sources", "-o", "back")["files"]
    assert names == ["app.log.gz", "copy-2/app.log.gz"]
    assert {Path("back", name).read_bytes() for name in names} == set(originals.values())
    assert "exists" in agentrr("export", bundle, "--sources", "-o", "back", code=2).err


def test_the_sources_of_one_run_among_several_are_refused(agentrr, bundle):
    assert "hold other runs too" in agentrr("export", "dagny", "--sources", "-o", "x", code=2).err


def test_a_step_log_reads_back_as_the_same_run(agentrr):
    odd = [None, "null", "720", 2**64 + 1, '{"a": 1}', "", "x\ud83d\x1b[2J\x9b\u202e", float("nan")]
    steps = [{"run_id": "r1", "kind": "tool", "name": "t", "input": {}, "output": v} for v in odd]
    agentrr("ingest", write_lines("first.jsonl", [*steps, *loan("r1", 700)]))
    log = agentrr("export", "first", "--format", "jsonl").out
    assert not {"\x1b", "\x9b", "\u202e"} & set(log)
    Path("second.jsonl").write_text(log)
    agentrr("ingest", "second.jsonl")
    assert len({run["hash"] for run in agentrr.json("ls")["runs"]}) == 1


def test_two_runs_with_one_id_stay_two_in_a_step_log(agentrr):
    logs = [write_lines(f"{score}.jsonl", loan("r1", score)) for score in (600, 700)]
    agentrr("export", agentrr.json("ingest", *logs)["bundle"], "-o", "both.jsonl")
    assert agentrr.json("ingest", "both.jsonl")["runs"] == 2


@pytest.mark.parametrize("stack", EACH_STACK)
def test_real_traces_survive_the_step_log(agentrr, stack):
    agentrr("ingest", trace(stack, "tool-retry"))
    agentrr("export", "tool-retry", "--format", "jsonl", "-o", "again.jsonl")
    assert not agentrr.json("diff", "tool-retry", "again.jsonl", "--level", "exact")["differs"]


def test_awkward_payloads_go_through_every_export_and_the_report(agentrr):
    deep = "[" * 100_000 + "]" * 100_000
    texts = [deep, "[" * 300 + "]" * 300, '{"n": 1e99999999999999999999}', "9" * 5000, "x\ud83d"]
    steps = [{"kind": "tool", "name": "t", "input": {"id": "A-1"}, "output": t} for t in texts]
    agentrr("ingest", write_lines("odd.jsonl", [step | {"run_id": "r"} for step in steps]))
    agentrr("export", "odd", "--redact-path", "id", "-o", "redacted.zip")
    agentrr("export", "redacted.zip", "-o", "log.jsonl")
    outputs = [
        json.loads(line.replace("9" * 5000, "9"))["output"]
        for line in Path("log.jsonl").read_text().splitlines()
    ]
    assert (outputs[0], outputs[2], outputs[4]) == (texts[0], texts[2], texts[4])
    assert "196,000 more characters" in agentrr("report", "odd", "--format", "html").out
