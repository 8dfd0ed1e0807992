"""Which bundles a store's folder has now, and whether each is as the catalog last saw it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from agentrr.store.cache import Index
from agentrr.store.folder import StoreFolder, is_named_by_root
from agentrr.text.decoding import lossy_text


class Scan(NamedTuple):
    folder: Path
    stamps: dict[str, str]  # by each bundle's name within the folder
    paths: dict[str, Path]  # of those that were looked into

    def matches(self, index: Index) -> bool:
        return self.stamps == {name: bundle.stamp for name, bundle in index.bundles.items()}


def scan(store: StoreFolder, index: Index, is_quick: bool = False) -> Scan:
    """A quick scan does not look into a known bundle that is named by its root."""
    if store.is_bundle:
        paths = [Path(os.path.abspath(path)) for path in store.bundles()]
        return scan_paths(paths[0].parent, paths)
    names = store.names()
    trusted = (
        {n for n in names if n in index.bundles and is_named_by_root(n)} if is_quick else set()
    )
    found = scan_paths(store.path, store.bundles([name for name in names if name not in trusted]))
    for name, known in index.bundles.items():
        if name in trusted or (known.joins and is_quick):
            found.stamps[name] = known.stamp
        elif known.joins:
            found.stamps[name] = stamp(store.path / name)
    return found


def scan_paths(folder: Path, paths: list[Path]) -> Scan:
    named = {name_in(folder, path): path for path in paths}
    return Scan(folder, {name: stamp(path) for name, path in named.items()}, named)


def name_in(folder: Path, bundle: Path) -> str:
    name = bundle.relative_to(folder) if bundle.is_relative_to(folder) else bundle
    return lossy_text(os.fsencode(name))


def stamp(path: Path) -> str:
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
