"""Read a bundle's sources again, to see whether they give the runs that it stores."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Literal

import msgspec

from agentrr.assembly.run import VERSION
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.schema import LEAF_COLUMNS
from agentrr.errors import AgentrrError
from agentrr.ingest.job import stored_inputs
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.pipeline import write_bundle
from agentrr.ingest.reader import Reader
from agentrr.ingest.report import LISTED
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
        bundle, scratch, folder = Bundle(path), Path(name), Path(name, "bundle")
        if not bundle.manifest.sources:
            return Reread("no_sources")
        header, stored = bundle.manifest.header, _runs(bundle)
        options = IngestOptions(workers=workers).for_reread(header.options, bundle.manifest.root)
        inputs = stored_inputs(bundle, scratch)
        versions = {reader.name: reader.version for reader in readers} | {"steps": VERSION}
        folder.mkdir()
        error = None
        try:
            write_bundle(inputs, readers, options, folder, scratch, progress)
        except AgentrrError as refusal:
            if isinstance(refusal.__context__, BrokenExecutor):
                raise  # a worker died, which says nothing about the bundle
            fresh, error = Counter[tuple[object, ...]](), str(refusal).partition("\n")[0]
            used = {key: versions[key] for key in header.readers.keys() & versions.keys()}
        else:
            again = Bundle(folder)
            fresh, used = _runs(again), again.manifest.header.readers
    changes = [
        ReaderChange(key, header.readers.get(key), used.get(key))
        for key in sorted(header.readers.keys() | used.keys())
        if header.readers.get(key) != used.get(key)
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


def _runs(bundle: Bundle) -> Counter[tuple[object, ...]]:
    """All that the root covers of each run."""
    runs: Counter[tuple[object, ...]] = Counter()
    for shard in bundle.manifest.shards:
        columns = bundle.table("runs", shard).select([*LEAF_COLUMNS, "hash"]).to_pydict()
        runs.update(zip(*columns.values(), strict=True))
    return runs
