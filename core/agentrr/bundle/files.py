"""A bundle's files, in a folder or a zip. Links and devices are never followed."""

import hashlib
import os
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import zstandard

from agentrr.bundle.archive import add_entry, holds_bundles, open_archive
from agentrr.bundle.findings import Damage, VerifyFinding
from agentrr.bundle.schema import LAYOUT_NAMES, MANIFEST, is_bundle_layout

_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError


@contextmanager
def reading(name: str | None) -> Iterator[None]:
    """Turn whatever goes wrong with one of a bundle's files into a finding."""
    try:
        yield
    except FileNotFoundError:
        raise Damage(VerifyFinding("file_missing", "the file is missing", name)) from None
    except (OSError, ValueError, pa.ArrowException, zstandard.ZstdError, *_ZIP_ERRORS) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise Damage(VerifyFinding("file_unreadable", f"cannot be read: {reason}", name)) from None


def looks_like_bundle(path: Path) -> bool:
    """Whether the path is a bundle. A damaged one counts, so that it is reported, not missed."""
    if os.path.isfile(path):
        return holds_bundles(path)
    if os.path.isfile(path.parent):
        return path in bundles_in(path.parent)
    return is_bundle_layout([name for name in LAYOUT_NAMES if os.path.lexists(path / name)])


def bundles_in(path: Path) -> list[Path]:
    """The bundle itself, or those in the folders of a zip, each as ZIP/FOLDER."""
    if os.path.isfile(path):
        with suppress(Damage), reading(None):
            folders = open_archive(path).bundle_folders
            if len(folders) > 1:
                return [path / folder for folder in folders]
    return [path]


class BundleFiles:
    """Reads one bundle's files by their names in it, whether it is a folder or in a zip."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.zip = next((place for place in (path, path.parent) if os.path.isfile(place)), None)

    def __reduce__(self) -> tuple[type["BundleFiles"], tuple[Path]]:
        """Pickle with an absolute path: a cluster's worker has another current folder."""
        return BundleFiles, (self.path.absolute(),)

    def entry(self, name: str) -> str:
        """A file's name within the zip."""
        is_zip = self.zip == self.path
        folders = open_archive(self.path).bundle_folders if is_zip else [self.path.name]
        return f"{folders[0]}/{name}" if folders and folders[0] else name

    def names(self) -> list[str]:
        """Everything in the bundle that is not a folder."""
        found = []
        if self.zip is not None:
            archive, prefix = open_archive(self.zip), self.entry("")
            for name in archive.entries:
                if name.startswith(prefix):
                    found.append(name.removeprefix(prefix))
                elif "/" not in name or name.partition("/")[0] not in archive.bundle_folders:
                    found.append(f"../{name}")  # in the zip, but in none of its bundles
        for folder, folders, files in os.walk(self.path):
            links = [name for name in folders if Path(folder, name).is_symlink()]
            inside = Path(folder).relative_to(self.path)
            found += [(inside / name).as_posix() for name in files + links]
        return sorted(found)

    def local_path(self, name: str) -> Path:
        """A path that other programs can read. Raises OSError unless it is a plain file."""
        if self.zip is not None:
            return open_archive(self.zip).unpacked(self.entry(name))
        path = self.path
        for part in name.split("/"):
            path /= part
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                raise OSError(0, "it is a symbolic link")
        if not stat.S_ISREG(mode):
            raise OSError(0, "it is not a plain file")
        return path

    def open(self, name: str) -> IO[bytes]:
        if self.zip is not None:
            return open_archive(self.zip).open(self.entry(name))
        return self.local_path(name).open("rb")

    def read(self, name: str, limit: int | None = None) -> bytes:
        size = self.size(name)
        if limit is not None and size > limit:
            raise ValueError(f"its {size:,} bytes are beyond the limit of {limit:,}")
        with self.open(name) as file:
            return file.read(size)

    def sha256(self, name: str) -> str:
        with self.open(name) as file:
            return hashlib.file_digest(cast(BufferedIOBase, file), "sha256").hexdigest()

    def size(self, name: str) -> int:
        if self.zip is None:
            return self.local_path(name).stat().st_size
        if (info := open_archive(self.zip).entries.get(self.entry(name))) is None:
            raise FileNotFoundError(name)
        return info.file_size


def write_zip(path: Path, bundles: Mapping[str, Path]) -> None:
    """One bundle goes at the top, and each of several into the folder that is its key."""
    with zipfile.ZipFile(path, "w") as target:
        for folder, bundle in bundles.items():
            files, prefix = BundleFiles(bundle), f"{folder}/" if len(bundles) > 1 else ""
            # With the manifest first, a zip that was cut short is still known for what it was.
            for name in sorted(files.names(), key=lambda name: name != MANIFEST):
                with files.open(name) as content:
                    add_entry(target, prefix + name, files.size(name), content)
    path.chmod(0o600)
