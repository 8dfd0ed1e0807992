"""The catalog's copy on disk. Each file is named by its digest, so an altered one is never used.

One file has the index and the newest runs. Older ones are in segments, which are not rewritten.
"""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from blake3 import blake3

from agentrr import __version__
from agentrr.bundle.manifest import Counts
from agentrr.bundle.scratch import locked, scratch_folder
from agentrr.errors import AgentrrError
from agentrr.store.entries import ENTRIES, in_bundles
from agentrr.store.folder import StoreFolder
from agentrr.store.overlap import Overlap

# Another release may read the same sources differently, and would join other runs from them.
_HEAD = f"catalog-4-{__version__}-{{}}.arrow"
_SEGMENT = "runs-{}.arrow"
_JOINED = "joined"
SEGMENT_ROWS = 4096


class IntactBundle(msgspec.Struct, omit_defaults=True):
    """What the catalog keeps of a bundle that passed its checks."""

    stamp: str  # changes whenever one of its files does
    checksums: str  # a digest of its SHA256SUMS, which never changes honestly
    root: str
    counts: Counts  # of the runs that it holds
    shards: list[str]
    has_sources: bool
    rereads: str | None = None  # the root of the bundle whose sources it read again
    redacts: str | None = None  # the root of the bundle that it is a redaction of
    compacts: list[str] = []  # the roots of the bundles that it was made of
    joins: list[str] = []  # set if the catalog made it: the names of the bundles with the parts
    subset: bool = False
    absent: int = 0
    signed: bool = False


class Index(msgspec.Struct):
    bundles: dict[str, IntactBundle] = {}
    overlap: Overlap = msgspec.field(default_factory=Overlap)
    suspect: frozenset[str] = frozenset()  # found damaged; only a check of every row clears one
    outgrown: dict[str, str] = {}  # a bundle, and the one that has its logs after they grew
    segments: dict[str, list[str]] = {}  # each file, and the bundles whose runs it lists


class Cached(NamedTuple):
    entries: pa.Table
    contents: Index
    was_altered: bool = False


def no_cache(suspect: frozenset[str] = frozenset(), was_altered: bool = False) -> Cached:
    return Cached(ENTRIES.empty_table(), Index(suspect=suspect), was_altered)


class _Altered(Exception):
    pass


def read_cache(store: StoreFolder) -> Cached:
    """Empty if there is none that can be used."""
    was_altered = False
    for path in [] if store.is_bundle else _files(store, _HEAD.format("*")):
        try:
            newest = _read(path, _HEAD)
            index = msgspec.json.decode(newest.schema.metadata[b"index"], type=Index)
            older = [_read(store.cache / Path(name).name, _SEGMENT) for name in index.segments]
            tables = [table.replace_schema_metadata() for table in (*older, newest)]
            if newest.schema.equals(ENTRIES):
                return Cached(pa.concat_tables(tables), index)
        except _Altered:
            was_altered = True
        except (OSError, KeyError, TypeError, pa.ArrowException, msgspec.DecodeError):
            pass
    return no_cache(was_altered=was_altered)


def _read(path: Path, pattern: str) -> pa.Table:
    with path.open("rb") as file:  # Arrow's memory is quicker to fill than Python's
        file.readinto(data := pa.allocate_buffer(path.stat().st_size))
    if path.name != pattern.format(_digest(data)):
        raise _Altered
    table = pa.ipc.open_file(data).read_all()
    table.validate(full=True)
    return table


@contextmanager
def changing_cache(store: StoreFolder) -> Iterator[Path | None]:
    """Keep other writers waiting. Gives the folder for joined runs; None if nothing can be kept."""
    with ExitStack() as stack:
        folder = None
        with suppress(OSError):
            if not store.is_bundle:
                store.cache.mkdir(mode=0o700, exist_ok=True)
                joined = store.cache / _JOINED
                if not (store.cache.is_symlink() or joined.is_symlink()):  # a store is untrusted
                    stack.enter_context(locked(store.cache / "lock", create=True))
                    folder = joined
        yield folder


def write_cache(
    store: StoreFolder, entries: pa.Table, index: Index, kept: Collection[str] = ()
) -> None:
    """Call it inside `changing_cache`. The bundles in `kept` have the runs that they had."""
    kept = set(kept)
    index.segments = {file: names for file, names in index.segments.items() if kept >= set(names)}
    listed = [name for names in index.segments.values() for name in names]
    newest = entries.filter(pc.invert(in_bundles(entries, listed))).combine_chunks()
    wanted = set()
    try:
        if len(newest) > SEGMENT_ROWS:
            index.segments[_write(store, newest, _SEGMENT)] = newest["bundle"].unique().to_pylist()
            newest = ENTRIES.empty_table()
        if index.bundles or index.suspect:
            head = newest.replace_schema_metadata({"index": msgspec.json.encode(index)})
            wanted = {_write(store, head, _HEAD), *index.segments}
    except (OSError, AgentrrError):
        pass  # the store still works, only slower
    for path in _files(store, "*.arrow"):  # they repeat names and ids of bundles that may be gone
        if path.name not in wanted:
            path.unlink(missing_ok=True)
    for folder in store.cache.glob(f"{_JOINED}/*"):
        if folder.relative_to(store.path).as_posix() not in index.bundles:
            shutil.rmtree(folder, ignore_errors=True)


def _write(store: StoreFolder, table: pa.Table, pattern: str) -> str:
    with pa.ipc.new_file(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    data = sink.getvalue()
    with scratch_folder(store.cache) as scratch:
        with (scratch / "new").open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # or a power cut would look like an alteration
        return (scratch / "new").replace(store.cache / pattern.format(_digest(data))).name


def _digest(data: pa.Buffer) -> str:
    return blake3(memoryview(data).cast("B")).hexdigest(16)


def _files(store: StoreFolder, pattern: str) -> list[Path]:
    with suppress(OSError):
        return [path for path in store.cache.glob(pattern) if path.is_file()]
    return []
