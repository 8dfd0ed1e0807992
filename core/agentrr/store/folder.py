"""The store's folder: listing, adding and removing bundles."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agentrr.bundle.files import looks_like_bundle
from agentrr.bundle.findings import Damage
from agentrr.bundle.reader import Bundle
from agentrr.bundle.verify import verify
from agentrr.bundle.writer import publish, scratch_folder
from agentrr.errors import AgentrrError

_ROOT_DIGITS = 12
_STORED_NAME = re.compile(rf"(.*)-([0-9a-f]{{{_ROOT_DIGITS}}})")


@dataclass(frozen=True)
class Store:
    path: Path

    @property
    def cache(self) -> Path:
        return self.path / ".cache"

    def bundles(self) -> list[Path]:
        """A bundle given as the store is a store of one."""
        if looks_like_bundle(self.path):
            return [self.path]
        try:
            names = sorted(name for name in os.listdir(self.path) if not name.startswith("."))
        except FileNotFoundError:
            return []
        paths = [self.path / name for name in names]
        # By its name, a bundle is known even when most of its files are gone.
        return [p for p in paths if _STORED_NAME.fullmatch(p.name) or looks_like_bundle(p)]

    def matching(self, reference: str) -> list[Path]:
        """The bundles that a path, a folder name, a name or the start of a root stands for."""
        path = Path(reference)
        if looks_like_bundle(path):
            return [path]
        bundles = self.bundles()
        named = [bundle for bundle in bundles if reference in (bundle.name, _name_of(bundle))]
        if named or not re.fullmatch(r"[0-9a-f]{6,64}", reference):
            return named
        return [bundle for bundle in bundles if (_root_of(bundle) or "").startswith(reference)]

    def find(self, reference: str) -> Path:
        found = self.matching(reference)
        if not found:
            raise AgentrrError(
                f"{reference} is no bundle, here or in {self.path}; "
                "`agentrr ls --bundles` lists them"
            )
        if len(found) > 1:
            names = "".join(f"\n  {bundle.name}" for bundle in found)
            raise AgentrrError(f"{reference} could be any of these bundles:{names}")
        return found[0]

    def create(self) -> None:
        if looks_like_bundle(self.path):
            raise AgentrrError(f"{self.path} is a bundle, so it cannot take another; use --store")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        if not any(self.path.iterdir()):
            self.path.chmod(0o700)
            (self.path / ".gitignore").write_text("*\n")

    def place_for(self, root: str, name: str | None) -> Path:
        stem = re.sub(r"[^A-Za-z0-9._-]+", "_", name or "").strip("._-")[:60] or "bundle"
        return self.path / f"{stem}-{root[:_ROOT_DIGITS]}"

    def forget(self) -> None:
        """Drop the cache, which repeats names and ids from the bundles."""
        shutil.rmtree(self.cache, ignore_errors=True)

    def remove(self, bundle: Path) -> None:
        """The bundle vanishes at once, even if the deleting is interrupted."""
        with scratch_folder(bundle.absolute().parent) as scratch:
            bundle.rename(scratch / "removed")
        self.forget()


def _name_of(bundle: Path) -> str:
    stored = _STORED_NAME.fullmatch(bundle.name)
    return stored[1] if stored else bundle.name


def _root_of(bundle: Path) -> str | None:
    try:
        return Bundle(bundle).manifest.root
    except (Damage, AgentrrError):
        return None


@dataclass(frozen=True)
class Stage:
    """Where a bundle is written before anyone can see it."""

    destination: Store | Path
    scratch: Path

    @property
    def folder(self) -> Path:
        return self.scratch / "bundle"

    def publish(self, root: str, name: str | None) -> tuple[Path, bool]:
        """The bundle's path, and whether it is new."""
        target = self.destination
        path = target.place_for(root, name) if isinstance(target, Store) else target
        if publish(self.folder, path):
            return path, True
        if _root_of(path) != root and not isinstance(target, Store):
            raise AgentrrError(f"{path} exists, and is never overwritten; choose another path")
        if not verify(path, root).ok:
            raise AgentrrError(f"{path} exists and is damaged; see `agentrr verify`, then `rm` it")
        return path, False


@contextmanager
def staging(destination: Store | Path) -> Iterator[Stage]:
    if isinstance(destination, Store):
        destination.create()
    parent = destination.path if isinstance(destination, Store) else destination.absolute().parent
    with scratch_folder(parent) as scratch:
        (scratch / "bundle").mkdir(mode=0o700)
        yield Stage(destination, scratch)
