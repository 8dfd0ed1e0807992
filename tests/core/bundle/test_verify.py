"""Each plain kind of damage to a bundle is found, and its place is named."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from agentrr.bundle.schema import REJECTS, TABLES
from agentrr.bundle.writer import write_table
from support.driver import FIXTURES, Agentrr
from support.signed_bundles import rebuild_checksums

FILES = {f"{name}/00000.parquet": schema for name, schema in TABLES.items()} | {
    "rejects.parquet": REJECTS
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    (folder / "run-b.jsonl").write_text(
        (FIXTURES / "run-b.jsonl").read_text() + "a print\nanother\n"
    )
    Agentrr()("ingest", FIXTURES / "run-a.jsonl", folder / "run-b.jsonl", "-o", folder / "bundle")
    return folder / "bundle"


@pytest.fixture
def bundle(original, agentrr):
    return Path(shutil.copytree(original, "bundle"))


def rewrite(bundle, name, edit):
    table = pq.read_table(bundle / name)
    rows = table.to_pylist()
    edit(rows)
    write_table(bundle, name, pa.Table.from_pylist(rows, table.schema))


def findings(agentrr, bundle, *flags):
    result = agentrr.json("verify", bundle, *flags, code=1)
    assert result["ok"] is False
    return result["bundles"][0]["findings"]


def other_value(value, kind):
    if kind == pa.bool_():
        return not value
    if kind == pa.int64():
        return 1 if value is None else value + 1
    return bytes(32) if kind == pa.binary() else "" if value is None else value + "x"


def test_an_intact_bundle_says_what_that_does_not_prove(agentrr, bundle):
    assert "It does not prove" in agentrr("verify", bundle).words
    root = agentrr.json("verify", bundle)["bundles"][0]["root"]
    assert "self-consistent" not in agentrr("verify", bundle, "--root", root.upper()).out


@pytest.mark.parametrize("name", FILES)
def test_a_changed_cell_in_any_column(agentrr, bundle, original, name):
    for field in FILES[name]:
        rewrite(
            bundle,
            name,
            lambda rows, f=field: rows[-1].update({f.name: other_value(rows[-1][f.name], f.type)}),
        )
        assert name in [finding["file"] for finding in findings(agentrr, bundle)], field.name
        rebuild_checksums(bundle)
        assert "checksum_mismatch" not in [finding["code"] for finding in findings(agentrr, bundle)]
        shutil.copytree(original, bundle, dirs_exist_ok=True)


def test_a_changed_result_names_its_file_run_and_span(agentrr, bundle):
    changed = {}

    def raise_the_score(rows):
        row = next(row for row in rows if row["tool"] == "credit_score" and "580" in row["output"])
        row["output"] = row["output"].replace("580", "720")
        changed.update(row)

    rewrite(bundle, "spans/00000.parquet", raise_the_score)
    rebuild_checksums(bundle)
    [finding] = findings(agentrr, bundle)
    assert (finding["code"], finding["file"]) == ("span_hash_mismatch", "spans/00000.parquet")
    assert (finding["run"], finding["span"]) == (changed["run_id"], changed["span_id"])
    assert "damaged" in agentrr("show", f"{bundle}:run-b", code=2).err


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "edit",
    [
        lambda rows: rows.pop(),
        lambda rows: rows.pop(0),
        lambda rows: rows.append(rows[-1]),
        list.reverse,
    ],
    ids=["last dropped", "first dropped", "added", "reversed"],
)
def test_a_dropped_added_or_moved_row(agentrr, bundle, name, edit):
    rewrite(bundle, name, edit)
    assert name in [finding["file"] for finding in findings(agentrr, bundle)]
    rebuild_checksums(bundle)
    assert all(finding["file"] for finding in findings(agentrr, bundle))


def test_each_missing_or_cut_file(agentrr, bundle):
    files = [path for path in bundle.rglob("*") if path.is_file()]
    assert len(files) == 8
    for path in files:
        name, data = path.relative_to(bundle).as_posix(), path.read_bytes()
        path.unlink()
        assert ("file_missing", name) in [(f["code"], f["file"]) for f in findings(agentrr, bundle)]
        path.write_bytes(data[: len(data) // 2])
        assert name in [finding["file"] for finding in findings(agentrr, bundle)]
        path.write_bytes(data)


def test_an_extra_file(agentrr, bundle):
    shutil.copy(bundle / "runs/00000.parquet", bundle / "runs/more.parquet")
    assert [(f["code"], f["file"]) for f in findings(agentrr, bundle)] == [
        ("file_extra", "runs/more.parquet")
    ]


def test_changed_source_bytes(agentrr, bundle):
    source = next((bundle / "sources").iterdir())
    data = zstandard.ZstdDecompressor().decompressobj().decompress(source.read_bytes())
    source.write_bytes(zstandard.compress(data.replace(b"loan", b"LOAN")))
    rebuild_checksums(bundle)
    assert [finding["code"] for finding in findings(agentrr, bundle)] == ["source_mismatch"]


def test_only_the_root_catches_a_forger_who_redoes_every_hash(agentrr, bundle):
    root = json.loads((bundle / "manifest.json").read_text())["root"]
    Path("run-b.jsonl").write_text(
        (FIXTURES / "run-b.jsonl").read_text().replace("decline", "approve")
    )
    agentrr("ingest", FIXTURES / "run-a.jsonl", "run-b.jsonl", "-o", "forged")
    agentrr("verify", "forged")
    assert [f["code"] for f in findings(agentrr, "forged", "--root", root)] == ["root_unexpected"]
    manifest = json.loads(Path("forged/manifest.json").read_text())
    Path("forged/manifest.json").write_text(json.dumps(manifest | {"root": root}))
    rebuild_checksums(Path("forged"))
    assert "root_mismatch" in [f["code"] for f in findings(agentrr, "forged", "--root", root)]


def test_nothing_to_verify_is_not_a_pass(agentrr):
    assert "nothing to verify" in agentrr("verify", code=2).err
    assert "no bundle" in agentrr("verify", "nowhere", code=2).err
