import shutil
from pathlib import Path
from random import Random

import duckdb
import pyarrow.parquet as pq
import pytest

from agentrr.bundle.parquet import footer
from support.corruptions import CORRUPTIONS, FORGERIES, rebuild_hashes, rewrite_footer
from support.driver import write_lines
from support.signed_bundles import codes, everything_in, rebuild_checksums


@pytest.mark.parametrize(
    "seeds", [range(34), pytest.param(range(1000), marks=pytest.mark.heavy)], ids=["34", "1000"]
)
def test_every_corruption_of_a_signed_bundle_is_caught(agentrr, sealed, keys, trust, seeds):
    assert agentrr.json("verify", shutil.copytree(sealed, "control"), *trust)["ok"]
    for seed in seeds:
        corrupt = CORRUPTIONS[seed % len(CORRUPTIONS)]
        copy = Path(shutil.copytree(sealed, f"copy-{seed}"))
        expected = corrupt(copy, Random(seed), keys)
        result = agentrr("verify", "--json", copy, *trust, code=None)
        found = codes(result.json)
        # A flipped version number cannot be told from a newer format.
        assert result.code == (2 if "format_newer" in found else 1), (seed, corrupt.__name__)
        assert found and (expected is None or found & expected), (seed, corrupt.__name__, found)
        shutil.rmtree(copy)


@pytest.mark.parametrize("count", [12, pytest.param(400, marks=pytest.mark.heavy)])
def test_damage_to_a_zip_is_caught_unless_it_is_in_the_wrapper_alone(agentrr, sealed, trust, count):
    agentrr("export", sealed, "-o", "whole.zip")
    data, random, caught = Path("whole.zip").read_bytes(), Random(1), 0
    content = everything_in("whole.zip")[len(data) :]
    for number in range(count):
        changed = bytearray(data[: random.randrange(len(data))] if number % 4 == 0 else data)
        if number % 4:
            start = data.index(b"PK\1\2") if number % 2 else 0
            changed[random.randrange(start, len(data))] ^= 1 << random.randrange(8)
        (path := Path(f"{number}.zip")).write_bytes(changed)
        if agentrr("verify", path, *trust, code=None).code == 0:
            assert everything_in(path)[len(data) :] == content
        else:
            caught += 1
        agentrr("ls", "--bundles", "--store", path, code=None)
    assert caught > count / 2


def test_rebuilt_hashes_are_self_consistent_and_only_outside_trust_tells(agentrr, bundle, keys):
    root = agentrr.json("verify")["bundles"][0]["root"]
    rebuild_hashes(bundle, Random(0), keys)
    assert "self-consistent" in agentrr("verify").out
    assert codes(agentrr.json("verify", "--root", root, code=1)) == {"root_unexpected"}
    assert codes(agentrr.json("verify", "--signers", keys.signers, code=1)) == {"signature_missing"}


def test_a_footer_may_claim_nothing_that_could_mislead_an_engine(agentrr, bundle):
    path = next(bundle.glob("spans/*"))
    honest = path.read_bytes()
    for name, forgery in FORGERIES.items():
        path.write_bytes(honest)
        rewrite_footer(path, forgery)
        rebuild_checksums(bundle)
        assert codes(agentrr.json("verify", code=1)) == {"statistics_mismatch"}, name


def test_the_older_bounds_do_hide_rows_from_duckdb(agentrr, bundle):
    path = next(bundle.glob("spans/*"))
    count = f"SELECT count(*) FROM '{path.absolute()}' WHERE pos = 3"
    assert duckdb.connect().sql(count).fetchall() == [(5,)]

    def forge(file, group, chunk):
        group["columns"][1]["meta_data"]["statistics"] = {"min": bytes(8), "max": bytes(8)}

    rewrite_footer(path, forge)
    rebuild_checksums(bundle)
    assert duckdb.connect().sql(count).fetchall() == [(0,)]
    assert "statistics of column pos" in agentrr("verify", code=1).words


def test_true_statistics_from_another_writer_are_accepted(agentrr, bundle):
    root = agentrr.json("verify")["bundles"][0]["root"]
    for path in bundle.rglob("*.parquet"):
        pq.write_table(pq.read_table(path), path, row_group_size=3)
    rebuild_checksums(bundle)
    assert agentrr.json("verify", "--root", root)["ok"]


def test_the_writer_drops_footer_fields_that_the_format_does_not_know(agentrr, bundle):
    path = next(bundle.glob("spans/*"))
    honest = path.read_bytes()
    rewrite_footer(path, FORGERIES["distinct count"])
    assert path.read_bytes() != honest
    assert footer.pruned(path.read_bytes()) == honest


def test_a_table_with_no_rows_is_no_damage(agentrr):
    agentrr("ingest", write_lines("tools.jsonl", [{"run_id": "r", "kind": "tool"}]))
    assert agentrr.sql("SELECT count(*) FROM messages") == [(0,)]
    assert agentrr.json("verify")["ok"]
