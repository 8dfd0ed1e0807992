"""Open a store's catalog. Only the bundles that changed, and their traces, are looked at again."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from agentrr.bundle.escape import escape
from agentrr.bundle.files import reading
from agentrr.bundle.findings import Damage
from agentrr.bundle.lineage import COMPACTED, roots_behind
from agentrr.bundle.reader import Bundle
from agentrr.bundle.schema import CHECKSUMS
from agentrr.bundle.seals import signature_folders
from agentrr.errors import AgentrrError
from agentrr.store.cache import (
    Cached,
    Index,
    IntactBundle,
    changing_cache,
    no_cache,
    read_cache,
    write_cache,
)
from agentrr.store.catalog import Catalog, replaced_bundles
from agentrr.store.entries import as_entries, entries_of, in_bundles
from agentrr.store.folder import StoreFolder
from agentrr.store.overlap import judge_traces
from agentrr.store.parts import Joiner, SplitTrace
from agentrr.store.scan import Scan, name_in, scan, stamp


def open_catalog(
    store: StoreFolder,
    join: Joiner | None = None,
    just_written: Path | None = None,
    is_quick: bool = False,
) -> Catalog:
    """`just_written` is a bundle that needs no check. Without `join`, a split trace stays split."""
    entries, index, was_altered = cached = read_cache(store)
    found = scan(store, index, is_quick)
    if found.matches(index) and not was_altered and not (join and index.overlap.pending):
        return Catalog(found.folder, entries, index, {})
    with changing_cache(store) as joined:
        if joined is not None:  # another command may have done the work meanwhile
            cached = read_cache(store)
            found = found if cached.contents == index else scan(store, cached.contents, is_quick)
        catalog, kept = update(found, cached, join, joined, just_written)
        if joined is not None and (was_altered or catalog.index != cached.contents):
            write_cache(store, catalog.entries, catalog.index, kept)
    return replace(catalog, cache_was_altered=was_altered)


def update(
    found: Scan,
    cached: Cached,
    join: Joiner | None,
    joined_folder: Path | None,
    just_written: Path | None = None,
) -> tuple[Catalog, set[str]]:
    """The catalog of the bundles that were found, and the names of those taken from the cache."""
    before, folder = cached.contents, found.folder
    kept = {n for n, known in before.bundles.items() if found.stamps.get(n) == known.stamp}
    index = Index({n: before.bundles[n] for n in kept}, segments=before.segments)
    damaged, tables = {}, [cached.entries.filter(in_bundles(cached.entries, kept))]
    for name in sorted(found.paths.keys() - kept):
        path, known = found.paths[name], before.bundles.get(name)
        try:
            if folder / name != path:
                raise AgentrrError("its name is not UTF-8; rename it")
            is_fresh = just_written is not None and _is_same(path, just_written)
            bundle, rows, summary = _checked(path, name, found.stamps[name], is_fresh)
            # Whoever edits a table can redo its checksum, and an unsigned bundle has no seal.
            if name in before.suspect or (known and known.checksums != summary.checksums):
                for shard in summary.shards:
                    bundle.rows(shard)
        except (Damage, AgentrrError) as problem:
            damaged[path] = str(problem)
            if known or name in before.suspect:
                index.suspect |= {name}
        else:
            index.bundles[name] = summary
            tables.append(rows)
    entries = pa.concat_tables(tables)
    if len(index.bundles) > 1 or any(known.joins for known in index.bundles.values()):
        _find_outgrown(index, before, kept, entries, folder)
        entries = _Traces(index, before, kept, folder).judge(
            entries, cached.entries, join, joined_folder
        )
    index.bundles = dict(sorted(index.bundles.items()))
    return Catalog(folder, entries, index, damaged), kept & index.bundles.keys()


def _is_same(a: Path, b: Path) -> bool:
    return os.path.abspath(a) == os.path.abspath(b)


def _checked(
    path: Path, name: str, stamped: str, just_written: bool
) -> tuple[Bundle, pa.Table, IntactBundle]:
    bundle = Bundle(path)
    rows, counts = entries_of(bundle, name, just_written)
    manifest, header = bundle.manifest, bundle.manifest.header
    derived = {header.derivation: header.derived_from}
    with reading(CHECKSUMS):
        checksums = bundle.files.sha256(CHECKSUMS)
    summary = IntactBundle(
        *(stamped, checksums, manifest.root, counts, manifest.shards, bool(manifest.sources)),
        rereads=derived.get("reread"),
        redacts=derived.get("redacted"),
        compacts=roots_behind(header) if header.derivation == COMPACTED else [],
        subset=manifest.is_subset,
        absent=manifest.absent,
        signed=any(folder.files for folder in signature_folders(bundle)),
    )
    return bundle, rows, summary


def _find_outgrown(
    index: Index, before: Index, kept: Collection[str], entries: pa.Table, folder: Path
) -> None:
    from agentrr.store.grown import find_outgrown

    index.outgrown = {a: b for a, b in before.outgrown.items() if a in kept and b in kept}
    changed = (index.bundles.keys() - kept) | (before.outgrown.keys() - index.outgrown.keys())
    logs = {name for name, known in index.bundles.items() if known.has_sources}
    live = entries.filter(in_bundles(entries, logs - replaced_bundles(index)))
    index.outgrown |= find_outgrown(live, folder, changed)


class _Traces:
    """Judges again each trace that a change of bundles touched, and joins the split ones."""

    def __init__(self, index: Index, before: Index, kept: set[str], folder: Path) -> None:
        self._index, self._before, self._folder = index, before, folder
        self._replaced = replaced_bundles(index)
        steady = kept - (self._replaced ^ replaced_bundles(before))
        for name, known in list(index.bundles.items()):
            if not steady.issuperset(known.joins):
                del index.bundles[name]
        self._steady = steady & index.bundles.keys()

    def judge(
        self, entries: pa.Table, old: pa.Table, join: Joiner | None, joined_folder: Path | None
    ) -> pa.Table:
        """Returns the entries, with those of the runs that are joined now."""
        index, before = self._index, self._before
        entries = entries.filter(in_bundles(entries, index.bundles))
        gone = old.filter(pc.invert(in_bundles(old, self._steady)))
        touched = self._shared(entries, gone)
        was, now = (rows.filter(pc.is_in(rows["trace_id"], touched)) for rows in (old, entries))
        index.overlap = before.overlap.without(as_entries(was, self._folder), self._steady)
        live = as_entries(now.filter(pc.invert(in_bundles(now, self._replaced))), self._folder)
        originals = {
            name: [other for other in index.bundles if index.bundles[other].root == known.redacts]
            for name, known in index.bundles.items()
            if known.redacts
        }
        stored = [entry for entry in live if not index.bundles[entry.stored_as].joins]
        to_join = []
        for trace in judge_traces(index.overlap, stored, originals):
            if not all(index.bundles[part.stored_as].has_sources for part in trace.parts):
                index.overlap.note_conflict(trace.trace_id)
            elif join is None:
                index.overlap.pending.append(trace.trace_id)
            else:
                to_join.append(trace)
        for entry in live:
            if index.bundles[entry.stored_as].joins:
                index.overlap.hide(entry)
        joined = self._join(to_join, join, joined_folder) if to_join and join else []
        entries = pa.concat_tables([entries, *joined])
        for name, known in list(index.bundles.items()):
            if known.joins and len(index.overlap.hidden.get(name, ())) == known.counts.runs:
                del index.bundles[name], index.overlap.hidden[name]
        return entries.filter(in_bundles(entries, index.bundles))

    def _shared(self, entries: pa.Table, gone: pa.Table) -> pa.Array:
        """The touched traces that are, or were, in more than one bundle."""
        added = entries.filter(pc.invert(in_bundles(entries, self._steady)))
        pending = pa.array(map(escape, self._before.overlap.pending), pa.string())
        chunks = [*added["trace_id"].chunks, *gone["trace_id"].chunks, pending]
        rows = pa.concat_tables([entries, gone]).select(["trace_id", "bundle"])
        rows = rows.filter(pc.is_in(rows["trace_id"], pa.concat_arrays(chunks)))
        counts = rows.group_by("trace_id").aggregate([("bundle", "count_distinct")])
        shared = counts.filter(pc.greater(counts["bundle_count_distinct"], 1))
        return shared["trace_id"].combine_chunks()

    def _join(self, to_join: list[SplitTrace], join: Joiner, folder: Path | None) -> list[pa.Table]:
        from agentrr.store.joined import join_into

        index, tables = self._index, []
        roots = {name: known.root for name, known in index.bundles.items()}
        for path, parents, results in join_into(folder, to_join, roots, join):
            name = "" if path is None else name_in(self._folder.absolute(), path.absolute())
            if path is not None:
                _, rows, summary = _checked(path, name, stamp(path), just_written=True)
                index.bundles[name] = msgspec.structs.replace(summary, joins=parents)
                tables.append(rows)
            for trace, run in results:
                if run is None:
                    index.overlap.note_conflict(trace.trace_id)
                    continue
                for part in trace.parts:
                    if part.run_id == run.run_id:  # the others added nothing to it
                        index.overlap.hidden.setdefault(name, []).append(run.run_id)
                    else:
                        index.overlap.hide(part, behind=run.run_id)
        return tables


def catalog_of(found: Scan, join: Joiner | None) -> Catalog:
    """Of just these bundles, with no cache."""
    return update(found, no_cache(), join, None)[0]
