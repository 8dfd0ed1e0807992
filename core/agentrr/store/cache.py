"""The catalog's copy on disk. Its name is its digest, so one that was altered is never used."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
from blake3 import blake3

from agentrr.bundle.manifest import Counts
from agentrr.bundle.scratch import scratch_folder
from agentrr.errors import AgentrrError
from agentrr.store.entries import ENTRIES
from agentrr.store.folder import Store
from agentrr.store.overlap import Overlap

_NAME = "catalog-3-{}.arrow"


class IntactBundle(msgspec.Struct):
    """What the catalog keeps of a bundle that passed its checks."""

    stamp: str  # changes whenever one of its files does
    checksums: str  # a digest of its SHA256SUMS, which never changes honestly
    root: str
    counts: Counts  # of the runs that it holds
    shards: list[str]
    rereads: str | None  # the root of the bundle whose sources it read again
    redacts: str | None = None  # the root of the bundle that it is a redaction of
    subset: bool = False
    absent: int = 0


class Index(msgspec.Struct):
    bundles: dict[str, IntactBundle] = {}
    overlap: Overlap = msgspec.field(default_factory=Overlap)
    suspect: frozenset[str] = frozenset()  # found damaged; only a check of every row clears one


class Cached(NamedTuple):
    entries: pa.Table
    contents: Index
    was_altered: bool = False


def read_cache(store: Store) -> Cached:
    """Empty if there is none that can be used."""
    was_altered = False
    for path in [] if store.is_bundle else _files(store, _NAME.format("*")):
        with suppress(OSError, KeyError, TypeError, pa.ArrowException, msgspec.DecodeError):
            with path.open("rb") as file:  # Arrow's memory is quicker to fill than Python's
                file.readinto(data := pa.allocate_buffer(path.stat().st_size))
            if path.name != _name_for(data):
                was_altered = True
                continue
            table = pa.ipc.open_file(data).read_all()
            index = msgspec.json.decode(table.schema.metadata[b"index"], type=Index)
            table.validate(full=True)
            if table.schema.equals(ENTRIES):
                return Cached(table.replace_schema_metadata(), index)
    return Cached(ENTRIES.empty_table(), Index(), was_altered)


def write_cache(store: Store, entries: pa.Table, index: Index) -> None:
    """A store that cannot be written to still works, only slower."""
    if store.is_bundle:
        return
    with suppress(OSError, AgentrrError):
        store.cache.mkdir(mode=0o700, exist_ok=True)
        if store.cache.is_symlink():  # a store is untrusted too
            return
        table = entries.replace_schema_metadata({"index": msgspec.json.encode(index)})
        with pa.ipc.new_file(sink := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_table(table)
        data = sink.getvalue()
        with scratch_folder(store.cache) as scratch:
            with (scratch / "new").open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())  # or a power cut would look like an alteration
            for old in _files(store, "catalog-*.arrow"):
                old.unlink(missing_ok=True)
            (scratch / "new").replace(store.cache / _name_for(data))


def _name_for(data: pa.Buffer) -> str:
    return _NAME.format(blake3(memoryview(data).cast("B")).hexdigest(16))


def _files(store: Store, pattern: str) -> list[Path]:
    with suppress(OSError):
        return [path for path in store.cache.glob(pattern) if path.is_file()]
    return []
