"""Some of a bundle's runs, under its root, with proofs in place of the others."""

from pathlib import Path

from msgspec.structs import replace

from agentrr.bundle import hashing, merkle
from agentrr.bundle.files import reading
from agentrr.bundle.manifest import Branch
from agentrr.bundle.reader import Bundle
from agentrr.bundle.schema import MANIFEST, ORIGINAL, RUNS, SIGNATURES, shard_file
from agentrr.bundle.writer import write_checksums, write_file, write_shard
from agentrr.evidence.selection import Choice
from agentrr.evidence.signing.seal import read_sealing


def write_subset(choice: Choice, folder: Path) -> None:
    """Rows are copied as stored, into new files. Raises Damage."""
    bundle = Bundle(choice.path)
    shards = [
        write_shard(folder, f"{at:05d}", bundle.rows(runs[0].shard, {run.run_id for run in runs}))
        for at, runs in enumerate(choice.by_shard())
    ]
    manifest = replace(
        bundle.manifest,
        sources=[],
        shards=[shard.name for shard in shards],
        proof=_proof(bundle, [leaf for shard in shards for leaf in shard.leaves]),
    )
    checksums = {name: digest for shard in shards for name, digest in shard.checksums.items()}
    sealing = read_sealing(bundle.files, ORIGINAL if bundle.manifest.is_subset else SIGNATURES)
    files = {f"{ORIGINAL}/{name}": data for name, data in sealing.files.items()}
    for name, data in (files | {MANIFEST: manifest.to_json()}).items():
        checksums[name] = write_file(folder, name, [data])
    write_checksums(folder, checksums)


def _proof(bundle: Bundle, kept: list[bytes]) -> list[Branch]:
    tables = (bundle.table(shard_file("runs", shard), RUNS) for shard in bundle.manifest.shards)
    with reading(MANIFEST):
        known = bundle.manifest.tree(leaf for runs in tables for leaf in hashing.leaf_hashes(runs))
    nodes = set(map(merkle.leaf_node, kept))
    places = [start for (start, _), node in known.items() if node in nodes]
    spans = merkle.branches_without(places, bundle.manifest.header.counts.runs)
    return [Branch(*span, merkle.branch_hash(span, known).hex()) for span in spans]
