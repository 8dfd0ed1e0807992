"""Write a bundle in a scratch folder, then make it appear all at once."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard
from blake3 import blake3
from msgspec.structs import replace

from agentrr.bundle import hashing, limits
from agentrr.bundle.manifest import Counts, Header, Manifest, Source, sources_hash
from agentrr.bundle.parquet.footer import without_unknown_fields
from agentrr.bundle.parquet.table_file import unpacked_size
from agentrr.bundle.schema import CHECKSUMS, FORMAT, MANIFEST, REJECTS_FILE, TABLES, shard_file
from agentrr.bundle.shard import Shard, counts_of

_ROW_GROUP = 4096  # loading one run reads one or two groups
_PAGE = 2**22  # a page is compressed alone, and a reader takes whole groups anyway
_LEVEL = 1
_WITH_STATISTICS = ["run_id", "start_ns"]
_NOT_REPEATING = {
    *("hash", "span_id", "parent_id", "call_id", "response_id"),
    *("start_ns", "end_ns", "output", "parts"),
}
# Requests repeat each other from far apart, so a wide window gains more than a higher level.
_SOURCE_ZSTD = zstandard.ZstdCompressionParameters.from_level(1, window_log=23, hash_log=15)
FRAME = 16 * 2**20  # compressing a source in whole frames takes a quarter less time than streaming
_PADDING = b"\x50\x2a\x4d\x18" + (4096).to_bytes(4, "little") + bytes(4096)  # a skippable frame


class WrittenShard(NamedTuple):
    """All that the root needs to know of a shard, wherever it was written."""

    name: str
    leaves: list[bytes]
    counts: Counts
    checksums: dict[str, str]


def write_file(folder: Path, name: str, blocks: Iterable[bytes]) -> str:
    """Write a file durably, and return its SHA-256."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    checksum = hashlib.sha256()
    with path.open("wb") as file:
        for block in blocks:
            file.write(block)
            checksum.update(block)
        file.flush()
        os.fsync(file.fileno())
    return checksum.hexdigest()


def write_table(folder: Path, name: str, table: pa.Table) -> str:
    data = _parquet(table, "zstd", [c for c in table.column_names if c not in _NOT_REPEATING])
    if unpacked_size(table) > limits.max_unpacked(len(data)):  # a reader would take it for a bomb
        data = _parquet(table, "none", [])
    return write_file(folder, name, [data])


def _parquet(table: pa.Table, compression: str, repeating: list[str]) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression=compression,
        compression_level=_LEVEL if compression == "zstd" else None,
        data_page_size=_PAGE,
        row_group_size=_ROW_GROUP,
        use_dictionary=repeating,
        write_statistics=[column for column in _WITH_STATISTICS if column in table.column_names],
        write_page_index=False,
        data_page_version="1.0",
        store_schema=False,
    )
    return without_unknown_fields(sink.getvalue().to_pybytes())


def write_shard(folder: Path, name: str, shard: Shard) -> WrittenShard:
    files = {shard_file(table, name): getattr(shard, table) for table in TABLES}
    checksums = {path: write_table(folder, path, table) for path, table in files.items()}
    return WrittenShard(name, hashing.leaf_hashes(shard.runs), counts_of(shard.runs), checksums)


def write_source(
    folder: Path, number: int, name: str, format_name: str, blocks: Iterable[bytes]
) -> tuple[Source, str]:
    """Keep an input's exact bytes, a frame for each block. Returns its entry and its checksum."""
    plain_name = re.sub(r"[^A-Za-z0-9._-]+", "_", name.rpartition("/")[2])[-80:]
    path = f"sources/{number}-{plain_name}.zst"
    digest, size = blake3(), 0

    def compressed() -> Iterator[bytes]:
        nonlocal size
        compressor = zstandard.ZstdCompressor(compression_params=_SOURCE_ZSTD)
        stored = 0
        for block in blocks:
            digest.update(block)
            size += len(block)
            yield (piece := compressor.compress(block))
            stored += len(piece)
        if not size:
            yield compressor.compress(b"")
        while size > limits.max_unpacked(stored):  # a reader would take it for a bomb
            yield _PADDING
            stored += len(_PADDING)

    checksum = write_file(folder, path, compressed())
    entry = Source(name=name, format=format_name, size=size, blake3=digest.hexdigest(), path=path)
    return entry, checksum


def finish_bundle(
    folder: Path,
    shards: Sequence[WrittenShard],
    sources: Sequence[tuple[Source, str]],
    rejects: pa.Table,
    readers: dict[str, int],
    options: dict[str, str],
    derived_from: str | None = None,
    derivation: str | None = None,
) -> Manifest:
    """Add the rejects, the manifest and the checksums to the shards and sources in `folder`."""
    header = Header(
        format=FORMAT,
        readers=dict(sorted(readers.items())),
        options=dict(sorted(options.items())),
        counts=sum((shard.counts for shard in shards), Counts(rejected=rejects.num_rows)),
        derived_from=derived_from,
        derivation=derivation,
    )
    entries = [entry for entry, _ in sources]
    manifest = Manifest(
        header=header,
        root="",
        sources=entries,
        sources_hash=sources_hash(entries),
        rejects_hash=hashing.rejects_hash(rejects).hex(),
        shards=[shard.name for shard in shards],
    )
    leaves = (leaf for shard in shards for leaf in shard.leaves)
    manifest = replace(manifest, root=manifest.root_over(leaves))
    checksums = {entry.path: checksum for entry, checksum in sources}
    checksums[REJECTS_FILE] = write_table(folder, REJECTS_FILE, rejects)
    write_manifest(folder, manifest, shards, checksums)
    return manifest


def write_manifest(
    folder: Path, manifest: Manifest, shards: Sequence[WrittenShard], others: dict[str, str]
) -> None:
    """Write the manifest, then the checksums: its own, the shards' and those of `others`."""
    checksums = {name: digest for shard in shards for name, digest in shard.checksums.items()}
    checksums |= others | {MANIFEST: write_file(folder, MANIFEST, [manifest.to_json()])}
    lines = (f"{checksum}  {name}\n".encode() for name, checksum in sorted(checksums.items()))
    write_file(folder, CHECKSUMS, lines)
