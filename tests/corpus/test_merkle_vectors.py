"""The Merkle tree against published test vectors."""

import hashlib
import json
from base64 import b64decode

from agentrr.bundle import merkle
from support.corpus import PUBLIC


def sha256(data):
    return hashlib.sha256(data).digest()


def proves(vector):
    size, path = vector["treeSize"], [b64decode(node) for node in vector["proof"] or ()]
    place = vector["leafIdx"]
    try:
        spans = merkle.branches_without([place], size)
        # The RFC lists the same branches from the leaf upwards.
        spans.sort(key=lambda span: (span[0] ^ place).bit_length())
        proof = sorted(zip(spans, path, strict=True))
        known = merkle.place_leaves([b64decode(vector["leafHash"])], proof, size)
        return merkle.branch_hash((0, size), known, sha256) == b64decode(vector["root"])
    except ValueError:
        return False


def test_the_tree_passes_the_rfc_6962_inclusion_vectors():
    paths = sorted((PUBLIC / "vectors/rfc6962/inclusion").rglob("*.json"))
    vectors = {path: json.loads(path.read_text()) for path in paths}
    assert {vector["wantErr"] for vector in vectors.values()} == {True, False}
    assert [path for path, vector in vectors.items() if proves(vector) == vector["wantErr"]] == []
