"""Hold the cache against bundles that were just verified, since its digests can be redone."""

from collections.abc import Collection
from pathlib import Path

import pyarrow.compute as pc
from msgspec.structs import replace

from agentrr.store.cache import Cached, changing_cache, no_cache, read_cache, write_cache
from agentrr.store.catalog import Catalog
from agentrr.store.entries import in_bundles
from agentrr.store.folder import StoreFolder
from agentrr.store.parts import Joiner
from agentrr.store.scan import name_in, scan
from agentrr.store.update import update


def check_cache(
    store: StoreFolder, verified: Collection[Path], damaged: Collection[Path], join: Joiner | None
) -> bool:
    """Whether the cache was wrong about them. It is right afterwards."""
    if store.is_bundle:
        return False
    names = {path.resolve(): name_in(store.path, path) for path in store.bundles()}
    checked, suspect = (
        frozenset(names[path] for path in map(Path.resolve, paths) if path in names)
        for paths in (verified, damaged)
    )
    if not checked or not (suspect or store.cache.exists()):
        return False
    with changing_cache(store) as joined:

        def updated(cached: Cached) -> Catalog:
            return update(scan(store, cached.contents), cached, join, joined)[0]

        cached = read_cache(store)
        suspect |= cached.contents.suspect
        told = updated(cached)
        index = replace(told.index, suspect=suspect, bundles=dict(told.bundles))
        for name in _concerned(told, checked):
            index.bundles[name] = replace(index.bundles[name], stamp="")
        found = updated(Cached(told.entries, index))
        if is_wrong := _claims(found) != _claims(told):
            found = updated(no_cache(suspect))
        if joined is not None:
            write_cache(store, found.entries, found.index)
    # A bundle's damage is not the cache's fault.
    return is_wrong and found.damaged.keys() == told.damaged.keys()


def _concerned(catalog: Catalog, checked: Collection[str]) -> set[str]:
    """That a run is hidden or joined rests on what the cache says of other bundles too."""
    entries = catalog.entries
    traces = entries["trace_id"].filter(in_bundles(entries, checked)).combine_chunks()
    found = set(
        entries["bundle"].filter(pc.is_in(entries["trace_id"], traces)).unique().to_pylist()
    )
    if catalog.replaced.intersection(checked) or catalog.stored.keys() <= set(checked):
        found |= catalog.bundles.keys()
    return (found | set(checked)) & catalog.bundles.keys()


def _claims(catalog: Catalog) -> tuple[object, ...]:
    """A joined run's bundle has another name each time that it is made."""
    stored = catalog.entries.filter(in_bundles(catalog.entries, catalog.stored))
    stored = stored.sort_by([("bundle", "ascending"), ("run_id", "ascending")])
    counted = catalog.counted.drop_columns(["bundle", "shard"]).sort_by("run_id")
    return catalog.stored, stored, counted, catalog.overlap.fuller
