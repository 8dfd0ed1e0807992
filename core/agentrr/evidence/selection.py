"""From the references that a user gave to the runs that are exported, bundle by bundle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentrr.bundle.files import bundles_in, looks_like_bundle
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.errors import AgentrrError
from agentrr.model.run import Run, is_global_id
from agentrr.store.entries import CatalogEntry, load
from agentrr.store.references import RunFinder, entries_in, matches


@dataclass(frozen=True)
class Choice:
    path: Path
    runs: list[CatalogEntry]
    held: int  # by the bundle
    by_name: bool  # the runs were named, not their bundle

    def is_whole(self) -> bool:
        """A record that could not be read may be of any run, so naming runs never includes it."""
        with refusing_damage(self.path):
            rejected = Bundle(self.path).manifest.header.counts.rejected
        return len(self.runs) == self.held and not (self.by_name and rejected)

    def by_shard(self) -> Iterator[list[CatalogEntry]]:
        shards: dict[str, list[CatalogEntry]] = {}
        for entry in self.runs:
            shards.setdefault(entry.shard, []).append(entry)
        yield from shards.values()

    def loaded(self) -> Iterator[list[Run]]:
        return map(load, self.by_shard())


def choose(
    finder: RunFinder,
    references: Sequence[str],
    excepted: Sequence[str],
    bundles_first: bool = False,
) -> list[Choice]:
    """With only `excepted`, the rest of the bundles that hold those runs."""
    left_out = [entry for reference in excepted for entry in _stored(finder, reference)]
    whole = {} if references else {entry.bundle.resolve(): entry.bundle for entry in left_out}
    named: dict[Path, dict[str, CatalogEntry]] = {}
    for reference in references:
        is_run = not bundles_first and matches(finder.catalog, reference)
        if looks_like_bundle(Path(reference)) or (not is_run and finder.store.matching(reference)):
            whole |= {part.resolve(): part for part in bundles_in(finder.store.find(reference))}
        else:
            for entry in _stored(finder, reference):
                named.setdefault(entry.bundle.resolve(), {})[entry.run_id] = entry
    choices, unwanted, met = [], {entry.run_id for entry in left_out}, set()
    for key in dict.fromkeys([*whole, *named]):
        path = whole.get(key) or next(iter(named[key].values())).bundle
        held = entries_in(path)
        wanted = [entry for entry in held if key in whole or entry.run_id in named[key]]
        met |= {entry.run_id for entry in wanted}
        if runs := [entry for entry in wanted if entry.run_id not in unwanted]:
            choices.append(Choice(path, runs, len(held), by_name=key not in whole))
    for entry in left_out:
        if entry.run_id not in met:
            raise AgentrrError(f"--except {entry.name or entry.run_id}: it is not among these runs")
    if not choices:
        raise AgentrrError("no run is left to export; to erase a whole bundle, use `agentrr rm`")
    return choices


def excepted_elsewhere(finder: RunFinder, excepted: Sequence[str]) -> list[Path]:
    """Every stored bundle that holds a left-out run in any form, for whoever means to erase it."""
    catalog, holders = finder.catalog, set()
    for run in (entry for reference in excepted for entry in _stored(finder, reference)):
        for other in catalog.equal("trace_id", run.trace_id):
            known = catalog.bundles[other.stored_as]
            is_copy = other.start_ns == run.start_ns and (known.redacts or known.rereads)
            if is_copy or other.hash == run.hash or is_global_id(run.trace_id):
                holders.add(other.bundle)
    return sorted(holders)


def _stored(finder: RunFinder, reference: str) -> list[CatalogEntry]:
    entries = finder.entries(reference)
    if entries is None:
        raise AgentrrError(f"{reference} is in no bundle yet; ingest it first")
    return entries
