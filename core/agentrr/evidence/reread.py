"""Read a bundle's sources again, to see whether they give the runs that it stores."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
import pyarrow as pa

from agentrr.assembly.run import VERSION
from agentrr.bundle.lineage import OriginalIngest, original_ingests
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.schema import LEAF_COLUMNS
from agentrr.errors import AgentrrError
from agentrr.ingest.join import join_parts
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.pipeline import write_bundle
from agentrr.ingest.reader import Reader
from agentrr.ingest.report import LISTED
from agentrr.ingest.stored import stored_inputs
from agentrr.store.scan import scan_paths
from agentrr.store.update import catalog_of
from agentrr.workers import Progress


class ReaderChange(msgspec.Struct):
    name: str
    stored: int | None  # its version; None if it was not used, or no longer exists
    now: int | None


class Reread(msgspec.Struct):
    # "readers_changed" is a difference that other readers may explain, and so proves nothing.
    state: Literal["same", "different", "readers_changed", "no_sources"]
    readers: list[ReaderChange] = []
    only_stored: int = 0  # runs that the sources do not give
    only_in_sources: int = 0
    first_only_stored: list[str] = []  # their ids
    error: str | None = None  # why the sources give no run at all


def reread(
    path: Path, readers: Sequence[Reader], workers: int | None, progress: Progress
) -> Reread:
    """For a bundle whose hashes have been checked."""
    with refusing_damage(path), tempfile.TemporaryDirectory(prefix="agentrr-") as name:
        bundle, store = Bundle(path), Path(name)
        if not (ingests := original_ingests(bundle.manifest)):
            return Reread("no_sources")
        # Which copy of a run a compaction kept, and so its name, depends on the bundles' names.
        columns = ["run_id", "hash"] if ingests[1:] else [*LEAF_COLUMNS, "hash"]
        tables = (bundle.table("runs", shard) for shard in bundle.manifest.shards)
        stored, fresh, error = _runs(tables, columns), Counter[tuple[object, ...]](), None
        was = {pair for ingest in ingests for pair in ingest.readers.items()}
        try:
            again = [_read_again(bundle, i, store, readers, workers, progress) for i in ingests]
        except AgentrrError as refusal:
            if isinstance(refusal.__context__, BrokenExecutor):
                raise  # a worker died, which says nothing about the bundle
            error = str(refusal).partition("\n")[0]
            versions = {reader.name: reader.version for reader in readers} | {"steps": VERSION}
            used = {key: versions[key] for key, _ in was if key in versions}
        else:
            catalog = catalog_of(scan_paths(store, again), partial(join_parts, readers))
            fresh = _runs([catalog.counted], columns)
            used = dict(pair for p in again for pair in Bundle(p).manifest.header.readers.items())
    oldest = dict(sorted(was, reverse=True))
    changes = [
        ReaderChange(key, oldest.get(key), used.get(key))
        for key in sorted(oldest.keys() | used.keys())
        if oldest.get(key) != used.get(key)
    ]
    lost, gained = stored - fresh, fresh - stored
    return Reread(
        "same" if stored == fresh else "readers_changed" if changes else "different",
        changes,
        lost.total(),
        gained.total(),
        sorted(str(run_id) for run_id, *_ in lost)[:LISTED],
        error,
    )


def _read_again(
    bundle: Bundle,
    ingest: OriginalIngest,
    store: Path,
    readers: Sequence[Reader],
    workers: int | None,
    progress: Progress,
) -> Path:
    folder = Path(tempfile.mkdtemp(dir=store))
    with tempfile.TemporaryDirectory(dir=store) as scratch:
        inputs, options = stored_inputs(
            bundle, ingest, Path(scratch), IngestOptions(workers=workers)
        )
        write_bundle(inputs, readers, options, folder, Path(scratch), progress)
    return folder


def _runs(tables: Iterable[pa.Table], columns: list[str]) -> Counter[tuple[object, ...]]:
    cells = (table.select(columns).to_pydict().values() for table in tables)
    return Counter(row for table in cells for row in zip(*table, strict=True))
