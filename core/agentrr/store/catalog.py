"""Which runs a store holds, and where. Cached, and rebuilt for any bundle whose files changed."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from blake3 import blake3

from agentrr.bundle.escape import escape, unescape
from agentrr.bundle.files import BundleFiles
from agentrr.bundle.findings import Damage
from agentrr.bundle.manifest import Counts, Manifest
from agentrr.bundle.reader import Bundle
from agentrr.bundle.scratch import scratch_folder
from agentrr.errors import AgentrrError
from agentrr.store.entries import ENTRIES, CatalogEntry, as_entries, entries_of
from agentrr.store.folder import Store
from agentrr.store.overlap import Overlap, find_overlap
from agentrr.text.decoding import lossy_text

_CACHE_FILE = "catalog-2.arrow"


class IntactBundle(msgspec.Struct):
    """What the catalog keeps of a bundle that passed its checks."""

    stamp: str  # changes whenever one of its files does
    root: str
    counts: Counts  # of the runs that it holds
    shards: list[str]
    rereads: str | None  # the root of the bundle whose sources it read again
    redacts: str | None = None  # the root of the bundle that it is a redaction of
    subset: bool = False
    absent: int = 0


class _Index(msgspec.Struct):
    bundles: dict[str, IntactBundle]
    overlap: Overlap


@dataclass(frozen=True)
class Catalog:
    folder: Path
    entries: pa.Table
    bundles: dict[str, IntactBundle]
    overlap: Overlap
    damaged: dict[Path, str]

    @cached_property
    def replaced(self) -> list[str]:
        return _replaced(self.bundles)

    def equal(self, column: str, value: str) -> list[CatalogEntry]:
        return self.where(pc.equal(self.entries[column], escape(value)))

    def starting(self, column: str, prefix: str) -> list[CatalogEntry]:
        return self.where(pc.starts_with(self.entries[column], escape(prefix)))

    def conflicts_in(self, bundle: str) -> list[str]:
        """The traces of a bundle that have another export, where neither contains the other."""
        ids = self.entries["trace_id"].filter(pc.equal(self.entries["bundle"], bundle))
        conflicts = pa.array(map(escape, self.overlap.conflicts), pa.string())
        return [unescape(id_) for id_ in ids.filter(pc.is_in(ids, conflicts)).unique().to_pylist()]

    def where(self, mask: pa.Array) -> list[CatalogEntry]:
        return as_entries(self.entries.filter(mask), self.folder)


def open_catalog(store: Store, just_written: Path | None = None) -> Catalog:
    """Load the cached catalog and update it. `just_written` is a bundle that needs no check."""
    folder, cache = store.path, store.cache / _CACHE_FILE if not store.is_bundle else None
    paths = store.bundles()
    if store.is_bundle:
        paths = [Path(os.path.abspath(path)) for path in paths]
        folder, just_written = paths[0].parent, just_written and Path(os.path.abspath(just_written))
    entries, index = _read_cache(cache)
    bundles, damaged, added = {}, {}, []
    for path in paths:
        name = lossy_text(os.fsencode(path.relative_to(folder)))
        stamp, summary = _stamp(path), index.bundles.get(name)
        if summary is None or summary.stamp != stamp:
            try:
                if folder / name != path:
                    raise AgentrrError("its name is not UTF-8; rename it")
                bundle = Bundle(path)
                rows, counts = entries_of(bundle, name, path == just_written)
            except (Damage, AgentrrError) as problem:
                damaged[path] = str(problem)
                continue
            added.append(rows)
            summary = _summarise(bundle.manifest, stamp, counts)
        bundles[name] = summary
    if bundles != index.bundles:
        kept = [name for name, summary in bundles.items() if summary == index.bundles.get(name)]
        entries = entries.filter(pc.is_in(entries["bundle"], pa.array(kept, pa.string())))
        entries = pa.concat_tables([entries, *added]).combine_chunks()
        previous, index = index.overlap, _Index(bundles, Overlap())
        if len(bundles) > 1:
            originals = {
                name: [other for other in bundles if bundles[other].root == summary.redacts]
                for name, summary in bundles.items()
                if summary.redacts
            }
            index.overlap = find_overlap(entries, folder, _replaced(bundles), originals, previous)
        if cache is not None:
            _write_cache(cache, entries, index)
    return Catalog(folder, entries, bundles, index.overlap, damaged)


def _summarise(manifest: Manifest, stamp: str, counts: Counts) -> IntactBundle:
    derived = {manifest.header.derivation: manifest.header.derived_from}
    summary = IntactBundle(stamp, manifest.root, counts, manifest.shards, derived.get("reread"))
    summary.redacts = derived.get("redacted")
    summary.subset, summary.absent = manifest.is_subset, manifest.absent
    return summary


def _replaced(bundles: dict[str, IntactBundle]) -> list[str]:
    """Bundles whose sources were read again into another, and redactions of one that is here."""
    whole = [summary for summary in bundles.values() if not summary.subset]
    old = {summary.rereads for summary in whole if summary.rereads}
    here = old | {summary.root for summary in whole}
    return [name for name, other in bundles.items() if other.root in old or other.redacts in here]


def _stamp(path: Path) -> str:
    """A digest of file sizes and change times, which unlike modification times cannot be set."""
    path = BundleFiles(path).zip or path
    stats, pending = [], [str(path)]
    with suppress(OSError):
        stats.append(("", path.stat().st_ctime_ns, path.stat().st_size))
        while pending:
            for entry in os.scandir(pending.pop()):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    status = entry.stat(follow_symlinks=False)
                    stats.append((entry.name, status.st_ctime_ns, status.st_size))
    return blake3(repr(sorted(stats)).encode()).hexdigest(16)


def _read_cache(path: Path | None) -> tuple[pa.Table, _Index]:
    if path is not None:
        with suppress(OSError, KeyError, TypeError, pa.ArrowException, msgspec.DecodeError):
            table = pa.ipc.open_file(pa.py_buffer(path.read_bytes())).read_all()
            index = msgspec.json.decode(table.schema.metadata[b"index"], type=_Index)
            table.validate(full=True)
            if table.schema.equals(ENTRIES) and index.bundles:
                return table.replace_schema_metadata(), index
    return ENTRIES.empty_table(), _Index({}, Overlap())


def _write_cache(path: Path, entries: pa.Table, index: _Index) -> None:
    """A store that cannot be written to still works, only slower."""
    with suppress(OSError, AgentrrError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if path.parent.is_symlink():  # a store is untrusted too
            return
        table = entries.replace_schema_metadata({"index": msgspec.json.encode(index)})
        with scratch_folder(path.parent) as scratch:
            with (scratch / "new").open("wb") as file, pa.ipc.new_file(file, table.schema) as out:
                out.write_table(table)
            (scratch / "new").replace(path)


def stored_entries(catalog: Catalog, run_ids: Sequence[str]) -> list[CatalogEntry]:
    """One entry for each id, although several bundles may hold the run."""
    wanted = pa.array([escape(run_id) for run_id in run_ids], pa.string())
    found = catalog.where(pc.is_in(catalog.entries["run_id"], wanted))
    return list({entry.run_id: entry for entry in found}.values())
