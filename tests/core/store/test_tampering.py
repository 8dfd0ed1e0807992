"""An edited bundle or cache gives no false answer, and an interrupted `rm` can be finished."""

import os
import shutil
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agentrr.store.cache import read_cache, write_cache
from agentrr.store.folder import StoreFolder
from support.driver import FIXTURES, needs_programs
from support.signed_bundles import rebuild_checksums

STORE = StoreFolder(Path(".agentrr"))


def approve_all(bundle):
    table = pq.read_table(path := bundle / "runs/00000.parquet")
    outcomes = pa.array(text.replace("DENY", "APPROVE") for text in table["outcome"].to_pylist())
    table = table.set_column(table.column_names.index("outcome"), "outcome", outcomes)
    pq.write_table(table, path, store_schema=False, write_statistics=False)
    rebuild_checksums(bundle)


@needs_programs("ssh-keygen")
def test_an_edited_signed_bundle_answers_nothing(agentrr, bundle, keys):
    agentrr("sign", bundle, "--key", keys.ops)
    approve_all(bundle)
    shutil.rmtree(STORE.cache, ignore_errors=True)
    for words in (["ls"], ["query", "FROM runs"], ["triage"], ["drift"], ["show", "anouk"]):
        result = agentrr(*words, code=2)
        assert "not the bundle that was sealed" in result.err and "APPROVE" not in result.out
    assert "was sealed" in agentrr("ls", "--store", bundle, code=2).err
    (bundle / "signatures/seal.txt").unlink()
    assert "seal.txt: the file is missing" in agentrr("ls", code=2).err


@pytest.mark.parametrize("noticed_by", ["the cache", "verify"])
def test_an_edited_unsigned_bundle_stays_out_until_it_is_restored(agentrr, bundle, noticed_by):
    agentrr("ls")
    shutil.copytree(bundle, "backup")
    approve_all(bundle)
    if noticed_by == "verify":
        shutil.rmtree(STORE.cache, ignore_errors=True)
        agentrr("verify", code=1)
    for _ in range(2):
        assert "its row was changed" in agentrr("ls", code=2).err
    shutil.copytree("backup", bundle, dirs_exist_ok=True)
    assert len(agentrr.json("ls")["runs"]) == 5


def hide(entries, index, name):
    index.overlap.hidden[name] = entries["run_id"].to_pylist()[:1]
    return entries


def drop_row(entries, index, name):
    return entries.slice(1)


def drop_shards(entries, index, name):
    index.bundles[name].shards.clear()
    return entries


def replace_by_another(entries, index, name):
    [other] = index.bundles.keys() - {name}
    index.bundles[other].rereads = index.bundles[name].root
    return entries


@pytest.mark.parametrize("edit", [hide, drop_row, drop_shards, replace_by_another])
def test_verify_rebuilds_a_wrong_cache_even_if_its_digest_fits(agentrr, bundle, edit):
    agentrr("ls")
    agentrr("ingest", FIXTURES / "run-a.jsonl")
    assert not agentrr.json("verify", bundle)["cache_was_wrong"]
    entries, index, _ = read_cache(STORE)
    entries = entries.sort_by([("name", "ascending")])
    write_cache(STORE, edit(entries, index, bundle.name), index)
    result = agentrr("verify", bundle, "--json")
    assert result.json["cache_was_wrong"] and "was rebuilt" in result.err
    assert agentrr.sql("SELECT count(*) FROM runs") == [(6,)]
    assert not agentrr.json("verify")["cache_was_wrong"]


@pytest.mark.parametrize("words", [["ls"], ["verify", "anouk"], ["verify"]])
def test_every_command_notices_an_altered_cache(agentrr, bundle, words):
    honest = agentrr("ls").out
    [path] = STORE.cache.glob("catalog*")
    entries, index, _ = read_cache(STORE)
    write_cache(STORE, hide(entries, index, bundle.name), index)
    next(STORE.cache.glob("catalog*")).rename(path)
    assert "was rebuilt" in agentrr(*words).err
    again = agentrr("ls")
    assert (again.out, again.err) == (honest, "")


def stored_data():
    return [path for path in Path().rglob("*") if path.suffix in (".parquet", ".zst", ".arrow")]


@pytest.mark.parametrize("place", [".agentrr", "elsewhere"])
def test_rm_finishes_one_that_was_interrupted(agentrr, bundle, place):
    Path(place).mkdir(exist_ok=True)
    bundle = bundle.rename(Path(place, bundle.name))
    reference = bundle.name if place == ".agentrr" else bundle
    shutil.rmtree(STORE.cache, ignore_errors=True)
    with mock.patch("os.rmdir", side_effect=KeyboardInterrupt):
        agentrr("rm", reference, "--yes", code=130)
    assert stored_data() and not bundle.exists()
    assert agentrr.json("rm", reference, "--yes") == {"removed": str(bundle)}
    assert stored_data() == []
    assert "is no bundle" in agentrr("rm", reference, "--yes", code=2).err


def test_rm_does_not_claim_to_have_deleted_what_it_could_not(agentrr, bundle):
    with mock.patch.object(os, "unlink", side_effect=PermissionError(13, "Permission denied")):
        assert "is still in" in agentrr("rm", bundle, "--yes", code=2).err
    agentrr("rm", bundle, "--yes")
    assert stored_data() == []
