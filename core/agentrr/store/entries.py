"""One row for each run of a bundle: enough to find it by any of its names."""

from pathlib import Path

import msgspec
import pyarrow as pa

from agentrr.bundle import hashing
from agentrr.bundle.escape import unescape
from agentrr.bundle.findings import Damage, Finding
from agentrr.bundle.reader import Bundle, reading, refusing_damage
from agentrr.bundle.schema import CHECKSUMS, MANIFEST, RUNS, TABLES, shard_file
from agentrr.model import Run

_COPIED = ["run_id", "name", "source", "trace_id", "session_id", "start_ns", "hash"]
ENTRIES = pa.schema(
    [RUNS.field(name) for name in _COPIED]
    + [pa.field(name, pa.string()) for name in ("bundle", "shard")]
)


class Entry(msgspec.Struct, frozen=True):
    run_id: str
    name: str | None
    source: str | None
    trace_id: str
    session_id: str | None
    start_ns: int | None
    hash: bytes
    bundle: Path
    shard: str


def entries_of(bundle: Bundle) -> pa.Table:
    """Raises Damage unless the tables have their checksums and the runs are under the root."""
    manifest = bundle.manifest
    with reading(CHECKSUMS), bundle.files.open(CHECKSUMS) as file:
        lines = set(file)
    tables = [ENTRIES.empty_table()]
    for shard in manifest.shards:
        for name in (shard_file(table, shard) for table in TABLES):
            with reading(name):
                checksum = bundle.files.sha256(name)
            if f"{checksum}  {name}\n".encode() not in lines:
                raise Damage(Finding("checksum_mismatch", "it does not match its checksum", name))
        runs = bundle.table(shard_file("runs", shard), RUNS, _COPIED)
        for name, value in (("bundle", bundle.path.name), ("shard", shard)):
            runs = runs.append_column(name, pa.repeat(pa.scalar(value), runs.num_rows))
        tables.append(runs)
    entries = pa.concat_tables(tables).combine_chunks()
    if manifest.root_over(hashing.leaf_hashes(entries)) != manifest.root:
        raise Damage(Finding("root_mismatch", "the root does not follow from the runs", MANIFEST))
    return entries


def as_entries(rows: pa.Table, folder: Path) -> list[Entry]:
    entries = []
    for row in rows.select(ENTRIES.names).to_pylist():
        bundle = folder / row.pop("bundle")
        texts = {key: unescape(value) for key, value in row.items() if isinstance(value, str)}
        entries.append(Entry(**(row | texts), bundle=bundle))
    return entries


def load(entries: list[Entry]) -> list[Run]:
    """The runs, in the same order, each checked from its rows up to the hash under the root."""
    wanted: dict[tuple[Path, str], set[str]] = {}
    for entry in entries:
        wanted.setdefault((entry.bundle, entry.shard), set()).add(entry.run_id)
    loaded: dict[tuple[Path, str], Run] = {}
    for (path, shard), ids in wanted.items():
        with refusing_damage(path):
            loaded |= {(path, run.run_id): run for run in Bundle(path).load(shard, ids)}
    runs = []
    for entry in entries:
        run = loaded.get((entry.bundle, entry.run_id))
        with refusing_damage(entry.bundle):
            if run is None or (run.hash, run.name) != (entry.hash, entry.name):
                raise Damage(Finding("run_hash_mismatch", "it was changed", run=entry.run_id))
        runs.append(run)
    return runs
