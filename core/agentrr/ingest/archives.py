"""Unpack a zip or tar file. Members are written under numbers, so their names cannot escape."""

import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from agentrr.errors import AgentrrError

_MAX_MEMBERS = 200_000
_ALWAYS_ALLOWED, _RATIO = 2**30, 250
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_UNPACK_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError, ValueError, OSError),
)


@dataclass(frozen=True)
class ArchiveMember:
    name: str
    path: Path
    error: str | None = None


def expansion_limit(size: int) -> int:
    """The most that `size` compressed bytes may grow to."""
    return max(_ALWAYS_ALLOWED, _RATIO * size)


def beyond_limit(size: int) -> str:
    """How an error names that limit."""
    return (
        f"beyond the limit of {expansion_limit(size):,} bytes "
        f"({_RATIO} times its size, or {_ALWAYS_ALLOWED // 2**30} GiB if that is more)"
    )


def _check_limits(files: int, unpacked: int, packed: int) -> None:
    if files > _MAX_MEMBERS:
        problem = f"it holds more than the limit of {_MAX_MEMBERS:,} files"
    elif unpacked > expansion_limit(packed):
        problem = f"it unpacks to {unpacked:,} bytes or more, {beyond_limit(packed)}"
    else:
        return
    raise AgentrrError(f"{problem}; if you trust it, unpack it yourself and ingest the folder")


def is_archive(path: Path, name: str) -> bool:
    """Many formats are zips inside. Those have suffixes of their own, and are left to readers."""
    if name.lower().endswith(_TAR_SUFFIXES):
        return True
    if Path(name).suffix.lower() not in ("", ".zip"):
        return False
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def unpack(path: Path, name: str, folder: Path) -> list[ArchiveMember]:
    """Raises AgentrrError, without the archive's name, if it is unreadable or too large."""
    folder.mkdir()
    packed, unpacked = path.stat().st_size, 0
    entries = _tar_entries if name.lower().endswith(_TAR_SUFFIXES) else _zip_entries
    members: list[ArchiveMember] = []
    try:
        for number, (inner, size, opener) in enumerate(entries(path)):
            unpacked += size  # neither library yields more than a member declares
            _check_limits(number + 1, unpacked, packed)
            parts = [p for p in inner.replace("\\", "/").split("/") if p not in ("", ".", "..")]
            if opener and not any(part.startswith((".", "__MACOSX")) for part in parts):
                copy = folder / str(number)
                members.append(ArchiveMember("/".join(parts), copy, _copy(opener, copy)))
    except _UNPACK_ERRORS as error:
        raise AgentrrError(f"the archive is damaged or cut short ({error})") from None
    return members


_Entry = tuple[str, int, Callable[[], IO[bytes] | None] | None]  # no opener for a folder or link


def _zip_entries(path: Path) -> Iterator[_Entry]:
    with zipfile.ZipFile(path) as archive:
        listed = archive.infolist()  # unlike a tar file's, known before anything is unpacked
        _check_limits(len(listed), sum(info.file_size for info in listed), path.stat().st_size)
        for info in listed:
            is_file = not info.filename.endswith("/") and not stat.S_ISLNK(info.external_attr >> 16)
            yield info.filename, info.file_size, partial(_open, archive, info) if is_file else None


def _open(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & 1:
        raise ValueError("it is encrypted")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile expands the other methods in memory without a limit.
        raise ValueError("only deflate is supported")
    return archive.open(info)


def _tar_entries(path: Path) -> Iterator[_Entry]:
    with tarfile.open(path) as archive:
        for info in archive:
            yield info.name, info.size, partial(archive.extractfile, info) if info.isreg() else None


def _copy(opener: Callable[[], IO[bytes] | None], copy: Path) -> str | None:
    """Why the member could not be copied, if it could not."""
    with copy.open("wb") as file:
        blocks = _blocks(opener)
        while True:
            try:
                block = next(blocks)
            except StopIteration:
                return None
            except _UNPACK_ERRORS as error:
                return f"cannot be unpacked: {error}"
            file.write(block)


def _blocks(opener: Callable[[], IO[bytes] | None]) -> Iterator[bytes]:
    if (member := opener()) is not None:
        with member:
            yield from iter(partial(member.read, 2**20), b"")
