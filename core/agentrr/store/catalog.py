"""Which runs a store holds, and where."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from agentrr.bundle.escape import escape, unescape
from agentrr.store.cache import Index, IntactBundle
from agentrr.store.entries import CatalogEntry, as_entries, in_bundles
from agentrr.store.overlap import Overlap


@dataclass(frozen=True)
class Catalog:
    folder: Path
    entries: pa.Table  # of every bundle, so a run may be there more than once
    index: Index
    damaged: dict[Path, str]
    cache_was_altered: bool = False

    @property
    def bundles(self) -> dict[str, IntactBundle]:
        """By name within `folder`. Those that hold joined runs are among them."""
        return self.index.bundles

    @property
    def stored(self) -> dict[str, IntactBundle]:
        """The bundles that were put into the store, and not made by the catalog."""
        return {name: bundle for name, bundle in self.bundles.items() if not bundle.joins}

    @property
    def overlap(self) -> Overlap:
        return self.index.overlap

    @cached_property
    def replaced(self) -> set[str]:
        return replaced_bundles(self.index)

    @cached_property
    def counted(self) -> pa.Table:
        """The entries of the runs that SQL sees."""
        rows = self.entries.filter(pc.invert(in_bundles(self.entries, self.replaced)))
        hidden = [f"{name} {id_}" for name, ids in self.overlap.hidden.items() for id_ in ids]
        if not hidden:
            return rows
        places = pc.binary_join_element_wise(rows["bundle"], rows["run_id"], " ")
        return rows.filter(pc.invert(pc.is_in(places, pa.array(hidden, pa.string()))))

    def within(self, names: Collection[str]) -> "Catalog":
        """For a question that needs only these bundles, so that DuckDB opens no other."""
        bundles = {name: self.bundles[name] for name in sorted(names)}
        outgrown = {a: b for a, b in self.index.outgrown.items() if a in names and b in names}
        index = Index(bundles, self.overlap, outgrown=outgrown)
        entries = self.entries.filter(in_bundles(self.entries, names))
        return replace(self, entries=entries, index=index)

    def bundles_near(self, moment_ns: int, count: int) -> list[str]:
        """Those that hold the runs that began nearest to a time."""
        starts = self.counted["start_ns"].cast(pa.float64(), safe=False)
        nearest = pc.sort_indices(pc.abs(pc.subtract(starts, float(moment_ns))))[:count]
        return sorted(self.counted["bundle"].take(nearest).unique().to_pylist())

    def bundles_of_newest(self, count: int) -> list[str]:
        order = [(column, "descending") for column in ("start_ns", "name", "run_id")]
        newest = pc.sort_indices(self.counted, order)[:count]
        return sorted(self.counted["bundle"].take(newest).unique().to_pylist())

    def equal(self, column: str, value: str) -> list[CatalogEntry]:
        return self.where(pc.equal(self.entries[column], escape(value)))

    def starting(self, column: str, prefix: str) -> list[CatalogEntry]:
        return self.where(pc.starts_with(self.entries[column], escape(prefix)))

    def where(self, mask: pa.Array) -> list[CatalogEntry]:
        return as_entries(self.entries.filter(mask), self.folder)

    def current(self, found: Sequence[CatalogEntry]) -> list[CatalogEntry]:
        """One entry for each run, oldest first, less those that another of them supersedes."""
        live = [entry for entry in found if not self._is_outdated(entry)] or found
        ids = {entry.run_id for entry in live}
        # Of copies, a whole bundle has more than a subset, and a signed one proves more.
        copies = sorted(found, key=self._preference)
        distinct = {entry.run_id: entry for entry in reversed(copies) if entry.run_id in ids}
        current = [e for e in distinct.values() if self.overlap.fuller.get(e.run_id) not in ids]
        return sorted(current, key=lambda entry: (entry.start_ns or 0, entry.run_id))

    def _is_outdated(self, entry: CatalogEntry) -> bool:
        name = entry.stored_as
        if self.bundles[name].joins:
            return entry.run_id in self.overlap.hidden.get(name, ())
        return name in self.replaced

    def _preference(self, entry: CatalogEntry) -> tuple[bool, ...]:
        bundle = self.bundles[entry.stored_as]
        return bundle.subset, not bundle.signed, self._is_outdated(entry)

    def parts_of(self, entry: CatalogEntry) -> list[CatalogEntry]:
        """The stored runs that a joined run was made of; for any other, itself."""
        if not (parents := self.bundles[entry.stored_as].joins):
            return [entry]
        found = [
            part for part in self.equal("trace_id", entry.trace_id) if part.stored_as in parents
        ]
        joined = [part for part in found if self.overlap.fuller.get(part.run_id) == entry.run_id]
        return joined or found

    def holders(self, entries: Iterable[CatalogEntry]) -> list[Path]:
        """The bundles that are the evidence for these runs."""
        return list(dict.fromkeys(part.bundle for e in entries for part in self.parts_of(e)))

    def conflicts_in(self, bundle: str) -> list[str]:
        """The traces of a bundle that have another export, which disagrees."""
        ids = self.entries["trace_id"].filter(pc.equal(self.entries["bundle"], bundle))
        conflicts = pa.array(map(escape, self.overlap.conflicts), pa.string())
        return [unescape(id_) for id_ in ids.filter(pc.is_in(ids, conflicts)).unique().to_pylist()]


def replaced_bundles(index: Index) -> set[str]:
    """Those that were read again, compacted or outgrown, and redactions of one that is here."""
    whole = [summary for summary in index.bundles.values() if not summary.subset]
    old = {summary.rereads for summary in whole if summary.rereads}
    old |= {root for summary in whole for root in summary.compacts}
    here = old | {summary.root for summary in whole}
    return index.outgrown.keys() | {
        name for name, other in index.bundles.items() if other.root in old or other.redacts in here
    }


def stored_entries(catalog: Catalog, run_ids: Sequence[str]) -> list[CatalogEntry]:
    """One entry for each id, although several bundles may hold the run."""
    wanted = pa.array([escape(run_id) for run_id in run_ids], pa.string())
    found = catalog.where(pc.is_in(catalog.entries["run_id"], wanted))
    return list({entry.run_id: entry for entry in found}.values())
