"""Select the runs to export from each bundle, and write them as a subset with a proof."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec

from agentrr.bundle import hashing, merkle
from agentrr.bundle.files import bundles_in, looks_like_bundle, reading
from agentrr.bundle.manifest import Branch
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.schema import MANIFEST, ORIGINAL, SIGNATURES
from agentrr.bundle.seals import read_signatures
from agentrr.bundle.writer import write_file, write_manifest, write_shard
from agentrr.errors import AgentrrError
from agentrr.model import Run, is_global_id
from agentrr.store.entries import CatalogEntry, by_shard, load
from agentrr.store.references import RunFinder, entries_in, matches

# Evidence is runs with their proofs and signatures.
ExportForm: TypeAlias = Literal["evidence", "runs", "sources"]


class Selection(msgspec.Struct, frozen=True):
    """The runs to export from one bundle."""

    path: Path
    runs: list[CatalogEntry]
    held: int  # how many runs the bundle holds
    by_name: bool  # the runs were named, not their bundle

    def is_whole(self) -> bool:
        """Whether to export the bundle as it is. Named runs never bring rejected records along."""
        with refusing_damage(self.path):
            rejected = Bundle(self.path).manifest.header.counts.rejected
        return len(self.runs) == self.held and not (self.by_name and rejected)

    def write_subset(self, folder: Path) -> None:
        """Copy the selected rows into a new bundle, with their proof. Raises Damage."""
        bundle = Bundle(self.path)
        is_subset = bundle.manifest.is_subset
        shards = [
            write_shard(folder, f"{at:05d}", bundle.rows(shard, run_ids))
            for at, ((_, shard), run_ids) in enumerate(by_shard(self.runs).items())
        ]
        names = [shard.name for shard in shards]
        proof = _proof(bundle, [leaf for shard in shards for leaf in shard.leaves])
        manifest = msgspec.structs.replace(bundle.manifest, sources=[], shards=names, proof=proof)
        stored = read_signatures(bundle.files, ORIGINAL if is_subset else SIGNATURES)
        files = {f"{ORIGINAL}/{name}": data for name, data in stored.files.items()}
        checksums = {name: write_file(folder, name, [data]) for name, data in files.items()}
        write_manifest(folder, manifest, shards, checksums)


def load_selected(selections: Sequence[Selection]) -> Iterator[Run]:
    """Every selected run, with one shard in memory at a time."""
    shards = (shard for chosen in selections for shard in by_shard(chosen.runs).values())
    return (run for shard in shards for run in load(shard.values()))


def select_runs(
    finder: RunFinder,
    references: Sequence[str],
    excepted: Sequence[str],
    form: ExportForm,
) -> list[Selection]:
    """The runs to export. With only `excepted`, the other runs of those runs' bundles."""
    bundles_first = form == "sources"
    left_out = [entry for reference in excepted for entry in _stored(finder, reference, "sources")]
    whole = {} if references else {entry.bundle.resolve(): entry.bundle for entry in left_out}
    named: dict[Path, dict[str, CatalogEntry]] = {}
    for reference in references:
        is_run = not bundles_first and matches(finder.catalog, reference)
        if looks_like_bundle(Path(reference)) or (not is_run and finder.store.matching(reference)):
            whole |= {part.resolve(): part for part in bundles_in(finder.store.find(reference))}
        else:
            for entry in _stored(finder, reference, form):
                named.setdefault(entry.bundle.resolve(), {})[entry.run_id] = entry
    selections, unwanted, met = [], {entry.run_id for entry in left_out}, set()
    for key in dict.fromkeys([*whole, *named]):
        path = whole.get(key) or next(iter(named[key].values())).bundle
        held = entries_in(path)
        wanted = [entry for entry in held if key in whole or entry.run_id in named[key]]
        met |= {entry.run_id for entry in wanted}
        if runs := [entry for entry in wanted if entry.run_id not in unwanted]:
            selections.append(Selection(path, runs, len(held), by_name=key not in whole))
    for entry in left_out:
        if entry.run_id not in met:
            raise AgentrrError(f"--except {entry.name or entry.run_id}: it is not among these runs")
    if not selections:
        raise AgentrrError("no run is left to export; to erase a whole bundle, use `agentrr rm`")
    return selections


def bundles_holding(finder: RunFinder, excepted: Sequence[str]) -> list[Path]:
    """Every stored bundle that holds a left-out run in any form, for whoever means to erase it."""
    catalog, holders = finder.catalog, set()
    for run in (entry for reference in excepted for entry in _stored(finder, reference, "runs")):
        for other in catalog.equal("trace_id", run.trace_id):
            known = catalog.bundles[other.stored_as]
            is_copy = other.start_ns == run.start_ns and (known.redacts or known.rereads)
            if is_copy or other.hash == run.hash or is_global_id(run.trace_id):
                holders.update(catalog.holders([other]))
    return sorted(holders)


def _stored(finder: RunFinder, reference: str, form: ExportForm) -> list[CatalogEntry]:
    """The sources and the signatures of a joined run are those of its parts."""
    entries = finder.entries(reference)
    if entries is None:
        raise AgentrrError(f"{reference} is in no bundle yet; ingest it first")
    catalog, found = finder.catalog, []
    for entry in entries:
        parts = catalog.parts_of(entry) if entry.stored_as in catalog.bundles else [entry]
        if form == "sources" or parts == [entry]:
            found += parts
        else:
            is_signed = any(catalog.bundles[part.stored_as].signed for part in parts)
            found += [entry, *parts] if form == "evidence" and is_signed else [entry]
    return found


def _proof(bundle: Bundle, kept: list[bytes]) -> list[Branch]:
    tables = (bundle.table("runs", shard) for shard in bundle.manifest.shards)
    with reading(MANIFEST):
        known = bundle.manifest.tree(leaf for runs in tables for leaf in hashing.leaf_hashes(runs))
    nodes = set(map(merkle.leaf_node, kept))
    places = [start for (start, _), node in known.items() if node in nodes]
    branches = merkle.branches_without(places, bundle.manifest.header.counts.runs)
    return [Branch(*branch, merkle.branch_hash(branch, known).hex()) for branch in branches]
