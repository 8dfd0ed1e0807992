"""The store's folder: listing, adding and removing bundles."""

import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agentrr.bundle.archive import SUFFIX
from agentrr.bundle.files import BundleFiles, bundles_in, looks_like_bundle, reading, write_zip
from agentrr.bundle.findings import Damage
from agentrr.bundle.reader import Bundle
from agentrr.bundle.schema import BUNDLE_FILE, TABLES
from agentrr.bundle.scratch import clear_leftovers, exists_error, publish, scratch_folder
from agentrr.errors import AgentrrError

_ROOT_DIGITS = 12
_STORED_NAME = re.compile(rf"(.*)-([0-9a-f]{{{_ROOT_DIGITS}}})")


@dataclass(frozen=True)
class StoreFolder:
    path: Path

    @property
    def cache(self) -> Path:
        return self.path / ".cache"

    @property
    def experiments(self) -> Path:
        """Has a folder for each bundle whose runs were experimented on, with the verdicts."""
        return self.path / ".experiments"

    @property
    def is_bundle(self) -> bool:
        """A bundle given as the store is a store of one."""
        return looks_like_bundle(self.path)

    def names(self) -> list[str]:
        """Of all that is in the folder and not hidden."""
        try:
            return sorted(name for name in os.listdir(self.path) if not name.startswith("."))
        except FileNotFoundError:
            return []
        except NotADirectoryError:
            raise AgentrrError(f"{self.path} is neither a folder nor a bundle") from None

    def bundles(self, among: list[str] | None = None) -> list[Path]:
        return [bundle for item in self._items(among) for bundle in bundles_in(item)]

    def _items(self, among: list[str] | None = None) -> list[Path]:
        """The store's bundle folders and zips. A zip may hold several bundles."""
        if self.is_bundle:
            return [self.path]
        paths = [self.path / name for name in (self.names() if among is None else among)]
        # By its name, a bundle is known even when most of its files are gone.
        return [path for path in paths if is_named_by_root(path.name) or _may_be_bundle(path)]

    def matching(self, reference: str) -> list[Path]:
        """The bundles that a path, a name or the start of a root stands for. A zip counts once."""
        path = Path(reference)
        if _may_be_bundle(path):
            return [path]
        if named := [item for item in self._items() if reference in (item.name, name_of(item))]:
            return named
        if "/" in reference:
            return [bundle for bundle in self.bundles() if bundle == self.path / reference]
        if not re.fullmatch(r"[0-9a-f]{6,64}", reference):
            return []
        return [b for b in self.bundles() if (_root_of(b) or "").startswith(reference)]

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
        if self.is_bundle:
            raise AgentrrError(f"{self.path} is a bundle, so it cannot take another; use --store")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        # Harmless to do twice, and done again after a crash: another ingest may be at it too.
        ignore = self.path / ".gitignore"
        if set(os.listdir(self.path)) <= {ignore.name}:
            self.path.chmod(0o700)
            if not os.path.lexists(ignore) or not ignore.lstat().st_size:
                ignore.write_text("*\n")

    def remove(self, bundle: Path) -> None:
        """Delete a bundle. It is moved away first, so an interruption leaves no half of it."""
        self.check_removable(bundle)
        bundle = bundle.resolve()
        if bundle.parent == self.path.resolve() and not self.experiments.is_symlink():
            shutil.rmtree(self.experiments / bundle.name, ignore_errors=True)
        with scratch_folder(bundle.parent, _label(bundle)) as scratch:
            bundle.rename(scratch / "removed")
        _require_gone(scratch)

    def finish_removals(self, reference: str) -> Path | None:
        """Delete what an interrupted `remove` left. Returns the bundle, if it is the one named."""
        named, path = None, Path(reference)
        for folder in dict.fromkeys([self.path, path.parent]):
            for leftover, label in clear_leftovers(folder).items():
                if label:
                    _require_gone(leftover)
                    stored = _STORED_NAME.fullmatch(label)
                    is_root = stored and stored[2].startswith(reference[:_ROOT_DIGITS])
                    if is_root or _label(path) in (label, name_of(Path(label))):
                        named = folder / label
        return named

    def check_removable(self, bundle: Path) -> None:
        """Raise unless this is surely a bundle: a name or a few familiar files are not enough."""
        files = BundleFiles(bundle)
        if bundle.is_symlink():
            raise AgentrrError(f"{bundle} is a link; name the bundle itself, {bundle.resolve()}")
        if files.zip not in (None, bundle):
            raise AgentrrError(f"{bundle} is part of {files.zip}, which is deleted only as a whole")
        is_stored = bundle.absolute().parent == self.path.absolute()
        root = _root_of(bundle)
        if is_stored and root and bundle.name.endswith(root[:_ROOT_DIGITS]):
            return
        try:
            with reading(None):
                names = [name for part in bundles_in(bundle) for name in BundleFiles(part).names()]
        except Damage:
            if looks_like_bundle(bundle) or (is_stored and not bundle.stat().st_size):
                return
            names = [bundle.name]
        for name in names:
            if not BUNDLE_FILE.fullmatch(name):
                raise AgentrrError(
                    f"{bundle} may not be a bundle, since no bundle has a file {name}; "
                    "nothing was deleted, so look at it and delete it yourself"
                )
        if root is None and not is_stored and files.zip is None and len(names) < len(TABLES):
            message = f"{bundle} has too little of a bundle to be sure; nothing was deleted"
            raise AgentrrError(message)


def _label(bundle: Path) -> str:
    """As much of its name as fits in a scratch folder's."""
    return os.fsdecode(os.fsencode(bundle.name)[:200])


def _require_gone(folder: Path) -> None:
    try:
        if folder.exists():
            shutil.rmtree(folder)
    except OSError as error:
        raise AgentrrError(
            f"part of a deleted bundle is still in {folder}: {error.strerror}"
        ) from None


def stored_name(root: str, name: str | None) -> str:
    stem = re.sub(r"[^A-Za-z0-9._-]+", "_", name or "").strip("._-")[:60] or "bundle"
    return f"{stem}-{root[:_ROOT_DIGITS]}"


def is_named_by_root(name: str) -> bool:
    return _STORED_NAME.fullmatch(name) is not None


def name_of(bundle: Path) -> str:
    name = bundle.name.removesuffix(SUFFIX)
    stored = _STORED_NAME.fullmatch(name)
    return stored[1] if stored else name


def _may_be_bundle(path: Path) -> bool:
    """A bundle, or a zip that is too broken to tell."""
    is_zip = path.suffix == SUFFIX and os.path.isfile(path)
    return looks_like_bundle(path) or (is_zip and not zipfile.is_zipfile(path))


def _root_of(bundle: Path) -> str | None:
    with suppress(Damage, AgentrrError):
        return Bundle(bundle).manifest.root
    return None


@dataclass(frozen=True)
class StagingFolder:
    """Where a new bundle is written, until `publish` moves it to its destination."""

    destination: StoreFolder | Path
    scratch: Path
    folder: Path

    def publish(self, root: str, name: str | None) -> tuple[Path, bool]:
        """Move the bundle into place. Returns its path, and False if it was there already."""
        target = self.destination
        path = target.path / stored_name(root, name) if isinstance(target, StoreFolder) else target
        finished = self.folder
        if path.suffix.lower() == SUFFIX:
            write_zip(finished := self.scratch / "bundle.zip", {"": self.folder})
        if publish(finished, path):
            return path, True
        if _root_of(path) != root and not isinstance(target, StoreFolder):
            raise exists_error(path)
        from agentrr.bundle.verify import verify

        existing = verify(path, root)
        if not existing.ok:
            raise AgentrrError(f"{path} exists and is damaged; see `agentrr verify`, then `rm` it")
        if existing.subset:
            raise exists_error(path)
        return path, False


def prepare_folder(destination: StoreFolder | Path) -> Path:
    """The folder in which a new bundle will appear. A store is created."""
    if isinstance(destination, StoreFolder):
        destination.create()
        return destination.path
    return destination.absolute().parent


@contextmanager
def staging(destination: StoreFolder | Path) -> Iterator[StagingFolder]:
    with scratch_folder(prepare_folder(destination)) as scratch:
        (scratch / "bundle").mkdir(mode=0o700)
        yield StagingFolder(destination, scratch, scratch / "bundle")
