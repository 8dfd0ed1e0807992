"""Bundles that were made to do harm. Each aims only at files in the test's own folder."""

import json
import os
import shutil
import stat
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agentrr.bundle import limits
from agentrr.bundle.schema import MESSAGES, REJECTS
from agentrr.bundle.writer import finish_bundle, write_source
from support.corruptions import FORGERIES, rewrite_footer
from support.driver import write_lines
from support.signed_bundles import files_of, loan, rebuild_checksums, zipped


def refused(agentrr, path, reason):
    assert reason in agentrr("verify", path, code=1).words
    agentrr("show", f"{path}:anouk", code=2)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_zip_entries_with_unsafe_or_double_names_are_refused(agentrr, bundle, tmp_path):
    link = zipfile.ZipInfo("runs/link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    for name, reason in [
        ("runs/../../escaped", "unsafe name"),
        (str(tmp_path / "escaped"), "unsafe name"),
        ("..\\escaped", "unsafe name"),
        ("manifest.json", "two entries of one name"),
        ("MANIFEST.JSON", "two entries of one name"),
        (link, "is a link"),
    ]:
        refused(agentrr, zipped(bundle, [(name, "x")]), reason)
        os.remove("theirs.zip")
    assert not Path("escaped").exists()


def test_a_zip_with_something_in_front_is_refused(agentrr, bundle):
    data = Path(zipped(bundle)).read_bytes()
    Path("both.zip").write_bytes(data + data)
    refused(agentrr, "both.zip", "stray or shared bytes")


@pytest.fixture
def small_limits(monkeypatch):
    """The same rules with 1 MiB free, so that a bomb is cheap to make."""
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED", 2**20)


def test_a_zip_bomb_is_refused(agentrr, bundle, small_limits):
    refused(agentrr, zipped(bundle, [("runs/9.parquet", bytes(2**23))]), "beyond the limit")


def put_messages(bundle, rows, parts, **options):
    columns = {field.name: pa.nulls(rows, field.type) for field in MESSAGES} | {"parts": parts}
    columns["run_id"] = pa.repeat("0", rows)
    path = next(bundle.glob("messages/*"))
    pq.write_table(pa.table(columns), path, compression="zstd", store_schema=False, **options)
    rebuild_checksums(bundle)
    return path


def test_a_dictionary_that_would_fill_100_gigabytes_is_refused(agentrr, bundle):
    parts = pa.DictionaryArray.from_arrays(pa.repeat(0, 200_000), ["x" * 500_000])
    assert put_messages(bundle, len(parts), parts).stat().st_size < 20_000
    assert "would unpack to 100," in agentrr("verify", code=1).words


def test_endless_rows_are_refused(agentrr, bundle, small_limits):
    put_messages(bundle, 10**6, pa.nulls(10**6, pa.string()))
    refused(agentrr, bundle, "beyond the limit")


def test_a_huge_page_is_refused_though_the_footer_calls_it_small(agentrr, bundle, small_limits):
    path = put_messages(bundle, 1, pa.array(["x" * 2**23]), use_dictionary=False)
    rewrite_footer(
        path, lambda _, g, c: g["columns"][4]["meta_data"].update(total_uncompressed_size=9)
    )
    rebuild_checksums(bundle)
    assert "beyond the limit" in agentrr("verify", code=1).words


def test_an_encoding_that_repeats_prefixes_is_refused(agentrr, bundle):
    encoding = {"use_dictionary": False, "column_encoding": {"parts": "DELTA_BYTE_ARRAY"}}
    put_messages(bundle, 2, pa.array(["x", "x"]), **encoding)
    assert "an encoding that this format never has" in agentrr("verify", code=1).words


def test_written_bundles_keep_to_the_limits(agentrr, small_limits):
    agentrr("ingest", write_lines("flat.jsonl", loan("flat", 700, "x" * 2**23)))
    assert agentrr.json("verify")["ok"]
    agentrr("export", "flat", "--sources", "-o", "back")
    assert Path("back/flat.jsonl").read_bytes() == Path("flat.jsonl").read_bytes()


def with_sources(names, content=b"content"):
    """A bundle that is consistent in every way, with sources of any name."""
    sources = [write_source(Path("theirs"), at, n, "f", [content]) for at, n in enumerate(names)]
    finish_bundle(Path("theirs"), [], sources, REJECTS.empty_table(), readers={}, options={})
    return "theirs"


def test_a_source_that_unpacks_beyond_the_limit_is_refused(agentrr, monkeypatch):
    bundle = with_sources(["zeros"], bytes(2**24))
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED", 2**20)
    assert "beyond the limit" in agentrr("verify", bundle, code=1).words


def test_source_names_cannot_leave_the_folder(agentrr, bundle, tmp_path):
    from agentrr.evidence.sources import restore_sources

    names = ["../escaped", str(tmp_path / "escaped"), "a", "a/b", "A", "-", "..", "x\0\n" * 200]
    written = restore_sources([Path(with_sources(names))], Path("out/back"))
    assert len(files_of(Path("out/back"))) == len(files_of(Path("out"))) == len(written) == 8
    assert not Path("escaped").exists()


@pytest.mark.parametrize("key", ["shards", "sources"])
def test_the_manifest_cannot_point_outside(agentrr, bundle, key):
    manifest = json.loads((bundle / "manifest.json").read_text())
    source = manifest["sources"][0] | {"path": "sources/../../../anouk.jsonl"}
    manifest[key] = ["../../../outside"] if key == "shards" else [source]
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    rebuild_checksums(bundle)
    refused(agentrr, bundle, "manifest_invalid")


def test_a_manifest_says_each_thing_once(agentrr, bundle):
    text = (bundle / "manifest.json").read_text()
    (bundle / "manifest.json").write_text(text.replace('"root":', f'"root": "{"0" * 64}", "root":'))
    rebuild_checksums(bundle)
    refused(agentrr, bundle, "a key occurs twice")


def test_a_huge_manifest_is_not_read(agentrr, bundle):
    os.truncate(bundle / "manifest.json", 2**33)
    os.truncate(bundle / "SHA256SUMS", 2**33)
    refused(agentrr, bundle, "beyond the limit")


def test_links_and_pipes_are_not_followed(agentrr, bundle):
    (bundle / "spans").symlink_to(Path(shutil.move(bundle / "spans", "outside")).absolute())
    refused(agentrr, bundle, "symbolic link")
    (bundle / "manifest.json").unlink()
    os.mkfifo(bundle / "manifest.json")
    refused(agentrr, bundle, "not a plain file")


def test_sql_refuses_a_table_that_refers_to_another_file(agentrr, bundle):
    rewrite_footer(next(bundle.glob("spans/*")), FORGERIES["other file"])
    rebuild_checksums(bundle)
    assert "a reference to another file" in agentrr("query", "FROM spans", code=2).err
