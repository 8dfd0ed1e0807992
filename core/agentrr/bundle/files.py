"""A bundle's files. It may come from a stranger, so links and devices are never followed."""

import hashlib
import os
import stat
from pathlib import Path
from typing import BinaryIO

from agentrr.bundle.schema import CHECKSUMS, MANIFEST, TABLES


def looks_like_bundle(path: Path) -> bool:
    """True for a damaged bundle too, so that it is reported instead of overlooked."""
    marks = [os.path.lexists(path / name) for name in (MANIFEST, CHECKSUMS, *TABLES)]
    return sum(marks) >= 3 or (marks[0] and marks[1])


class Files:
    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        """Everything in the bundle that is not a folder."""
        found = []
        for folder, folders, files in os.walk(self.path):
            links = [name for name in folders if Path(folder, name).is_symlink()]
            found += [
                Path(folder, name).relative_to(self.path).as_posix() for name in files + links
            ]
        return sorted(found)

    def local_path(self, name: str) -> Path:
        """A path that other programs can read. Raises OSError unless it is a plain file."""
        path = self.path
        for part in name.split("/"):
            path /= part
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                raise OSError(0, "it is a symbolic link")
        if not stat.S_ISREG(mode):
            raise OSError(0, "it is not a plain file")
        return path

    def open(self, name: str) -> BinaryIO:
        return self.local_path(name).open("rb")

    def sha256(self, name: str) -> str:
        checksum = hashlib.sha256()
        with self.open(name) as file:
            while block := file.read(2**20):
                checksum.update(block)
        return checksum.hexdigest()

    def size(self, name: str) -> int:
        return self.local_path(name).stat().st_size
