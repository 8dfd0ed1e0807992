"""Delete bundles, by name or by age, with all that the cache repeats of them."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import msgspec
import pyarrow.compute as pc

from agentrr.errors import AgentrrError
from agentrr.store.catalog import Catalog
from agentrr.store.folder import StoreFolder
from agentrr.store.references import RunFinder
from agentrr.store.update import open_catalog


class OldBundle(msgspec.Struct):
    path: str
    root: str
    runs: int
    last_ns: int | None  # when its last run ended; None if a run has no time
    kept_because: str | None = None


def remove_bundles(finder: RunFinder, paths: Iterable[Path]) -> None:
    store = finder.store
    try:
        for path in paths:
            store.remove(path)
    except BaseException:
        shutil.rmtree(store.cache, ignore_errors=True)
        raise
    if store.cache.exists():
        open_catalog(store, finder.join)


def bundles_before(
    catalog: Catalog, store: StoreFolder, moment_ns: int, include_signed: bool
) -> list[OldBundle]:
    """Those with no run that is known to have ended later, oldest first."""
    entries = catalog.entries
    entries = entries.append_column("untimed", pc.is_null(entries["end_ns"]))
    found = []
    for row in (
        entries.group_by("bundle").aggregate([("end_ns", "max"), ("untimed", "any")]).to_pylist()
    ):
        known, last = catalog.bundles[row["bundle"]], row["end_ns_max"]
        if known.joins or (last is not None and last >= moment_ns):
            continue
        path = catalog.folder / row["bundle"]
        reason = "a run in it has no time" if row["untimed_any"] else None
        reason = reason or why_kept(store, path, known.signed and not include_signed)
        last = None if row["untimed_any"] else last
        found.append(OldBundle(str(path), known.root, known.counts.runs, last, reason))
    return sorted(found, key=lambda old: (old.last_ns or 0, old.path))


def why_kept(store: StoreFolder, bundle: Path, is_protected: bool) -> str | None:
    """Why a command that works on many bundles must not delete this one."""
    if is_protected:
        return "it is signed; --include-signed takes it too"
    try:
        store.check_removable(bundle)
    except AgentrrError as error:
        return str(error)
    return None
