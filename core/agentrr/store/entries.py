"""One row for each run of a bundle: enough to find it by any of its names."""

import hashlib
import io
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from agentrr.bundle import hashing, limits
from agentrr.bundle.escape import unescape
from agentrr.bundle.files import reading
from agentrr.bundle.findings import Damage, VerifyFinding
from agentrr.bundle.manifest import Counts
from agentrr.bundle.parquet.statistics import forbidden_metadata
from agentrr.bundle.parquet.table_file import TableFile, unpacked_size
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.schema import CHECKSUMS, MANIFEST, RUNS, TABLES, shard_file
from agentrr.bundle.seals import check_seals
from agentrr.bundle.shard import COUNTED, counts_of
from agentrr.model import Run, gaps

_COPIED = ["run_id", "name", "source", "trace_id", "session_id", "start_ns", "end_ns"]
_COPIED += ["origin", "hash"]
_ADDED = [("has_outcome", pa.bool_()), ("bundle", pa.string()), ("shard", pa.string())]
ENTRIES = pa.schema([*map(RUNS.field, _COPIED), *_ADDED])


class CatalogEntry(msgspec.Struct, frozen=True):
    run_id: str
    name: str | None
    source: str | None
    trace_id: str
    session_id: str | None
    start_ns: int | None
    hash: bytes
    bundle: Path
    shard: str
    stored_as: str = ""  # the bundle's name in its catalog
    origin: str = "exported"
    end_ns: int | None = None
    has_outcome: bool = True


def in_bundles(entries: pa.Table, names: Iterable[str]) -> pa.ChunkedArray:
    return pc.is_in(entries["bundle"], pa.array(list(names), pa.string()))


def entries_of(bundle: Bundle, stored_as: str, just_written: bool) -> tuple[pa.Table, Counts]:
    """A bundle's catalog rows. Raises Damage unless its tables are safe for SQL, and fit its
    checksums, its root and any seal.

    If this process has just written the bundle, only its runs tables are opened.
    """
    manifest = bundle.manifest
    check_seals(bundle)
    with reading(CHECKSUMS):
        lines = set(io.BytesIO(bundle.files.read(CHECKSUMS, limits.ALWAYS_ALLOWED)))
    tables, counts, stored, unpacked = [ENTRIES.empty_table()], Counts(), 0, 0
    opened = ["runs"] if just_written else list(TABLES)
    for shard in manifest.shards:
        files = {table: _open_checked(bundle, table, shard, lines) for table in opened}
        with reading(name := shard_file("runs", shard)):
            runs = files["runs"].read([*_COPIED, *COUNTED, "gaps"])
            stored, unpacked = stored + bundle.files.size(name), unpacked + unpacked_size(runs)
            limits.check_expansion(unpacked, stored)  # these stay in memory together
        counts += counts_of(runs)
        lacks_outcome = pc.match_substring(runs["gaps"], f'"{gaps.NO_OUTCOME}"')
        runs = runs.select(_COPIED).append_column("has_outcome", pc.invert(lacks_outcome))
        for name, value in (("bundle", stored_as), ("shard", shard)):
            runs = runs.append_column(name, pa.repeat(pa.scalar(value), runs.num_rows))
        tables.append(runs)
    entries = pa.concat_tables(tables).combine_chunks()
    if manifest.root_over(hashing.leaf_hashes(entries)) != manifest.root:
        message = "the root does not follow from the runs"
        raise Damage(VerifyFinding("root_mismatch", message, MANIFEST))
    if any(entries[name].null_count for name in ("run_id", "trace_id", "hash")):
        raise Damage(VerifyFinding("row_unexpected", "a run has no id", "runs/"))
    return entries, counts + Counts(rejected=manifest.header.counts.rejected)


def _open_checked(bundle: Bundle, table: str, shard: str, checksums: set[bytes]) -> TableFile:
    with reading(name := shard_file(table, shard)):
        data = bundle.files.read(name)
        if f"{hashlib.sha256(data).hexdigest()}  {name}\n".encode() not in checksums:
            raise Damage(VerifyFinding("checksum_mismatch", "it does not match its checksum", name))
        file = TableFile(name, data, TABLES[table])
    for message in forbidden_metadata(file):
        raise Damage(VerifyFinding("statistics_mismatch", message, name))
    return file


def as_entries(rows: pa.Table, folder: Path) -> list[CatalogEntry]:
    cells = rows.select(ENTRIES.names).to_pydict()
    cells["stored_as"] = cells["bundle"]
    paths = {name: folder / name for name in set(cells["bundle"])}
    cells["bundle"] = [paths[name] for name in cells["bundle"]]
    for name in _COPIED:
        if RUNS.field(name).type == pa.string():
            cells[name] = [text and unescape(text) for text in cells[name]]
    return list(map(CatalogEntry, *(cells[name] for name in CatalogEntry.__struct_fields__)))


def by_shard(entries: Iterable[CatalogEntry]) -> dict[tuple[Path, str], dict[str, CatalogEntry]]:
    """By bundle and shard, the entries by their run ids."""
    shards: dict[tuple[Path, str], dict[str, CatalogEntry]] = {}
    for entry in entries:
        shards.setdefault((entry.bundle, entry.shard), {})[entry.run_id] = entry
    return shards


def load(entries: Collection[CatalogEntry]) -> list[Run]:
    """The runs, in the same order, each checked from its rows up to the hash under the root."""
    loaded: dict[tuple[Path, str], Run] = {}
    for (path, shard), ids in by_shard(entries).items():
        with refusing_damage(path):
            loaded |= {(path, run.run_id): run for run in Bundle(path).load(shard, ids)}
    runs = []
    for entry in entries:
        run = loaded.get((entry.bundle, entry.run_id))
        if run is None or (run.hash, run.name) != (entry.hash, entry.name):
            with refusing_damage(entry.bundle):
                raise Damage(VerifyFinding("run_hash_mismatch", "it was changed", run=entry.run_id))
        runs.append(run)
    return runs
