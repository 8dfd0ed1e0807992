"""Which runs a store holds, and where. Cached, and rebuilt for any bundle whose files changed."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from blake3 import blake3

from agentrr.bundle.escape import escape, unescape
from agentrr.bundle.files import reading
from agentrr.bundle.findings import Damage
from agentrr.bundle.manifest import Counts
from agentrr.bundle.reader import Bundle
from agentrr.bundle.schema import CHECKSUMS
from agentrr.errors import AgentrrError
from agentrr.store.cache import Cached, Index, IntactBundle, read_cache, write_cache
from agentrr.store.entries import ENTRIES, CatalogEntry, as_entries, entries_of
from agentrr.store.folder import Store
from agentrr.store.overlap import Overlap, find_overlap
from agentrr.text.decoding import lossy_text


@dataclass(frozen=True)
class Catalog:
    folder: Path
    entries: pa.Table
    bundles: dict[str, IntactBundle]
    overlap: Overlap
    damaged: dict[Path, str]
    cache_was_altered: bool = False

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
    return _update(store, read_cache(store), just_written)


def check_cache(store: Store, verified: Collection[Path], damaged: Collection[Path]) -> bool:
    """Hold the cache against bundles that were just verified. If it was wrong, rebuild it.

    The digest of a cache can be redone, so this takes its word for nothing that concerns them.
    """
    if store.is_bundle:
        return False
    names = {path.resolve(): _name(path, store.path) for path in store.bundles()}
    checked, suspect = (
        frozenset(names[path] for path in map(Path.resolve, paths) if path in names)
        for paths in (verified, damaged)
    )
    cached = read_cache(store)
    if not checked or not (cached.contents.bundles or cached.was_altered or suspect):
        return False
    suspect |= cached.contents.suspect
    told = _update(store, cached)
    # That a run is hidden rests on what the cache says of other bundles.
    if checked.isdisjoint([*told.overlap.hidden, *told.replaced]):
        others = {name: told.bundles[name] for name in told.bundles.keys() - checked}
        found = _update(store, Cached(told.entries, Index(others, suspect=suspect)), force=True)
        if _claims(found) == _claims(told):
            return False
    found = _update(store, Cached(ENTRIES.empty_table(), Index(suspect=suspect)), force=True)
    # A bundle's damage is not the cache's fault.
    return found.damaged.keys() == told.damaged.keys() and _claims(found) != _claims(told)


def _claims(catalog: Catalog) -> tuple[object, ...]:
    entries = catalog.entries.sort_by([("bundle", "ascending"), ("run_id", "ascending")])
    return catalog.bundles, catalog.overlap.hidden, catalog.overlap.fuller, entries


def _update(
    store: Store, cached: Cached, just_written: Path | None = None, force: bool = False
) -> Catalog:
    folder, paths = store.path, store.bundles()
    if store.is_bundle:
        paths = [Path(os.path.abspath(path)) for path in paths]
        folder, just_written = paths[0].parent, just_written and Path(os.path.abspath(just_written))
    entries, index, was_altered = cached
    bundles, damaged, added, suspect = {}, {}, [], set()
    for path in paths:
        name = _name(path, folder)
        stamp, known = _stamp(path), index.bundles.get(name)
        if known is not None and known.stamp == stamp:
            bundles[name] = known
            continue
        try:
            if folder / name != path:
                raise AgentrrError("its name is not UTF-8; rename it")
            bundle = Bundle(path)
            rows, counts = entries_of(bundle, name, path == just_written)
            summary = _summarise(bundle, stamp, counts)
            # Whoever edits a table can redo its checksum, and an unsigned bundle has no seal.
            if name in index.suspect or (known and known.checksums != summary.checksums):
                for shard in summary.shards:
                    bundle.rows(shard)
        except (Damage, AgentrrError) as problem:
            damaged[path] = str(problem)
            if known or name in index.suspect:
                suspect.add(name)
        else:
            bundles[name] = summary
            added.append(rows)
    if bundles != index.bundles or was_altered or force:
        kept = [name for name, summary in bundles.items() if summary == index.bundles.get(name)]
        entries = entries.filter(pc.is_in(entries["bundle"], pa.array(kept, pa.string())))
        entries = pa.concat_tables([entries, *added]).combine_chunks()
        previous, index = index.overlap, Index(bundles, suspect=frozenset(suspect))
        if len(bundles) > 1:
            originals = {
                name: [other for other in bundles if bundles[other].root == summary.redacts]
                for name, summary in bundles.items()
                if summary.redacts
            }
            index.overlap = find_overlap(entries, folder, _replaced(bundles), originals, previous)
        write_cache(store, entries, index)
    return Catalog(folder, entries, bundles, index.overlap, damaged, was_altered)


def _name(bundle: Path, folder: Path) -> str:
    return lossy_text(os.fsencode(bundle.relative_to(folder)))


def _summarise(bundle: Bundle, stamp: str, counts: Counts) -> IntactBundle:
    manifest = bundle.manifest
    derived = {manifest.header.derivation: manifest.header.derived_from}
    with reading(CHECKSUMS):
        checksums = bundle.files.sha256(CHECKSUMS)
    return IntactBundle(
        stamp,
        checksums,
        manifest.root,
        counts,
        manifest.shards,
        derived.get("reread"),
        derived.get("redacted"),
        manifest.is_subset,
        manifest.absent,
    )


def _replaced(bundles: dict[str, IntactBundle]) -> list[str]:
    """Bundles whose sources were read again into another, and redactions of one that is here."""
    whole = [summary for summary in bundles.values() if not summary.subset]
    old = {summary.rereads for summary in whole if summary.rereads}
    here = old | {summary.root for summary in whole}
    return [name for name, other in bundles.items() if other.root in old or other.redacts in here]


def _stamp(path: Path) -> str:
    """A digest of file sizes and change times, which unlike modification times cannot be set."""
    stats, pending = [], [str(path)]
    with suppress(OSError):
        try:
            status = path.stat()
        except NotADirectoryError:  # one of several bundles in a zip
            status = path.parent.stat()
        stats.append(("", status.st_ctime_ns, status.st_size))
        while pending:
            for entry in os.scandir(pending.pop()):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    status = entry.stat(follow_symlinks=False)
                    stats.append((entry.name, status.st_ctime_ns, status.st_size))
    return blake3(repr(sorted(stats)).encode()).hexdigest(16)


def stored_entries(catalog: Catalog, run_ids: Sequence[str]) -> list[CatalogEntry]:
    """One entry for each id, although several bundles may hold the run."""
    wanted = pa.array([escape(run_id) for run_id in run_ids], pa.string())
    found = catalog.where(pc.is_in(catalog.entries["run_id"], wanted))
    return list({entry.run_id: entry for entry in found}.values())
