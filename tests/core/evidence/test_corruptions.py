import shutil
from pathlib import Path
from random import Random

import pytest

from support.corruptions import CORRUPTIONS, rebuild_hashes
from support.signed_bundles import codes, everything_in, zipped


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


@pytest.mark.parametrize("prefix", ["", "folder/"])
def test_a_bundle_that_someone_zipped_again_is_fine(agentrr, sealed, trust, prefix):
    assert agentrr.json("verify", zipped(sealed, prefix=prefix), *trust)["ok"]
    path = zipped(sealed, [("notes.txt", "hello")], prefix)
    assert codes(agentrr.json("verify", path, code=1)) == {"file_extra"}
