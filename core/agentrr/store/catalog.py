"""Which runs a store holds, and where. Cached, and rebuilt for any bundle whose files changed."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from blake3 import blake3

from agentrr.bundle.escape import escape
from agentrr.bundle.findings import Damage
from agentrr.bundle.manifest import Counts
from agentrr.bundle.reader import Bundle
from agentrr.errors import AgentrrError
from agentrr.store.entries import ENTRIES, Entry, as_entries, entries_of
from agentrr.store.folder import Store
from agentrr.store.overlap import Overlap, find_overlap

_CACHE_FILE = "catalog-1.arrow"


class Known(msgspec.Struct):
    """An intact bundle."""

    stamp: str
    root: str
    counts: Counts
    shards: list[str]
    rereads: str | None


class _Index(msgspec.Struct):
    bundles: dict[str, Known]
    overlap: Overlap


@dataclass(frozen=True)
class Catalog:
    folder: Path
    entries: pa.Table
    bundles: dict[str, Known]
    overlap: Overlap
    damaged: dict[Path, str]

    @property
    def replaced(self) -> list[str]:
        return _replaced(self.bundles)

    def equal(self, column: str, value: str) -> list[Entry]:
        return self._where(pc.equal(self.entries[column], escape(value)))

    def starting(self, column: str, prefix: str) -> list[Entry]:
        return self._where(pc.starts_with(self.entries[column], escape(prefix)))

    def among(self, column: str, values: Sequence[str]) -> list[Entry]:
        wanted = pa.array([escape(value) for value in values], pa.string())
        return self._where(pc.is_in(self.entries[column], wanted))

    def all(self) -> list[Entry]:
        return as_entries(self.entries, self.folder)

    def _where(self, mask: pa.Array) -> list[Entry]:
        return as_entries(self.entries.filter(mask), self.folder)


def open_catalog(store: Store) -> Catalog:
    paths = [Path(os.path.abspath(p)) if p == store.path else p for p in store.bundles()]
    folder = paths[0].parent if paths else store.path
    cache = store.cache / _CACHE_FILE if folder == store.path else None
    entries, index = _read_cache(cache)
    bundles, damaged, added = {}, {}, []
    for path in paths:
        stamp, known = _stamp(path), index.bundles.get(path.name)
        if known is None or known.stamp != stamp:
            try:
                bundle = Bundle(path)
                added.append(entries_of(bundle))
            except (Damage, AgentrrError) as problem:
                damaged[path] = str(problem)
                continue
            header = bundle.manifest.header
            rereads = header.derived_from if header.derivation == "reread" else None
            known = Known(
                stamp, bundle.manifest.root, header.counts, bundle.manifest.shards, rereads
            )
        bundles[path.name] = known
    if bundles != index.bundles:
        kept = [name for name, known in bundles.items() if known == index.bundles.get(name)]
        entries = entries.filter(pc.is_in(entries["bundle"], pa.array(kept, pa.string())))
        entries = pa.concat_tables([entries, *added]).combine_chunks()
        overlap = find_overlap(entries, folder, _replaced(bundles)) if len(paths) > 1 else Overlap()
        index = _Index(bundles, overlap)
        _write_cache(cache, entries, index)
    return Catalog(folder, entries, bundles, index.overlap, damaged)


def _replaced(bundles: dict[str, Known]) -> list[str]:
    """Bundles whose sources were read again into another."""
    old = {known.rereads for known in bundles.values()}
    return [name for name, known in bundles.items() if known.root in old]


def _stamp(path: Path) -> str:
    """Changes whenever any file does: a change time, unlike a modification time, cannot be set."""
    marks, pending = [], [str(path)]
    with suppress(OSError):
        marks.append(("", path.stat().st_ctime_ns, path.stat().st_size))
        while pending:
            for entry in os.scandir(pending.pop()):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    status = entry.stat(follow_symlinks=False)
                    marks.append((entry.name, status.st_ctime_ns, status.st_size))
    return blake3(repr(sorted(marks)).encode()).hexdigest(16)


def _read_cache(path: Path | None) -> tuple[pa.Table, _Index]:
    if path is not None:
        with suppress(OSError, KeyError, TypeError, pa.ArrowException, msgspec.DecodeError):
            table = pa.ipc.open_file(pa.py_buffer(path.read_bytes())).read_all()
            index = msgspec.json.decode(table.schema.metadata[b"index"], type=_Index)
            table.validate(full=True)
            if table.schema.equals(ENTRIES):
                return table.replace_schema_metadata(), index
    return ENTRIES.empty_table(), _Index({}, Overlap())


def _write_cache(path: Path | None, entries: pa.Table, index: _Index) -> None:
    """A store that cannot be written to still works, only slower."""
    if path is None:
        return
    partial = path.with_name(f"{path.name}.{os.getpid()}")
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        table = entries.replace_schema_metadata({"index": msgspec.json.encode(index)})
        try:
            with partial.open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
                writer.write_table(table)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
