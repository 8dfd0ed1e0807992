"""Bundles in a zip. A zip that two programs might unpack differently is refused."""

import atexit
import os
import shutil
import stat
import struct
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache, lru_cache
from pathlib import Path
from typing import IO

from agentrr.bundle import limits
from agentrr.bundle.schema import MANIFEST, is_bundle_layout
from agentrr.bundle.scratch import scratch_folder

SUFFIX = ".zip"
_LOCAL = struct.Struct("<4s2xHH4xIIIHH")
_MAGIC = b"PK\3\4"
_UNREADABLE_FLAGS, _HAS_DESCRIPTOR = 0x61, 0x08
_IN_ZIP64 = 2**32 - 1
_UNICODE_PATH_FIELD = 0x7075


class Archive:
    """An open zip. Raises ValueError or zipfile.BadZipFile if it breaks the format's rules."""

    def __init__(self, path: Path) -> None:
        self._zip = zipfile.ZipFile(path)
        listed = self._zip.infolist()
        self.entries = {info.filename: info for info in listed if not info.is_dir()}
        self._unpacked: dict[str, Path] = {}
        if len({info.filename.rstrip("/").casefold() for info in listed}) < len(listed):
            raise ValueError("the zip has two entries of one name")
        unpacked = sum(info.file_size for info in listed)
        if unpacked > limits.ALWAYS_ALLOWED + limits.ZIP_RATIO * path.stat().st_size:
            beyond = limits.beyond(limits.ZIP_RATIO)
            raise ValueError(f"the zip would unpack to {unpacked:,} bytes, {beyond}")
        with path.open("rb") as file:
            ends = [0]
            for info in sorted(listed, key=lambda info: info.header_offset):
                _check_entry(info)
                if info.header_offset not in ends:
                    raise ValueError(f"the zip has stray or shared bytes before {info.filename}")
                ends = _possible_ends(file, info)
            if self._zip.start_dir not in ends:
                raise ValueError("the zip has stray bytes after its last entry")
        self.bundle_folders = _bundle_folders(self.entries)

    def open(self, name: str) -> IO[bytes]:
        if name not in self.entries:
            raise FileNotFoundError(name)
        return self._zip.open(self.entries[name])

    def unpacked(self, name: str) -> Path:
        """A private copy that lasts as long as this process. The entry's name is not used."""
        if name not in self._unpacked:
            descriptor, path = tempfile.mkstemp(dir=_unpacking_folder())
            with os.fdopen(descriptor, "wb") as copy, self.open(name) as entry:
                shutil.copyfileobj(entry, copy)
            self._unpacked[name] = Path(path)
        return self._unpacked[name]


@cache
def _unpacking_folder() -> Path:
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder(Path(tempfile.gettempdir())))


def open_archive(path: Path) -> Archive:
    status = path.stat()
    return _open_cached(path.absolute(), status.st_ino, status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=16)
def _open_cached(path: Path, *stamp: int) -> Archive:
    """`stamp` is only part of the cache key, so that a changed file is opened again."""
    return Archive(path)


def _check_entry(info: zipfile.ZipInfo) -> None:
    name = info.orig_filename
    segments = name.removesuffix("/").split("/")
    if {"", ".", ".."} & set(segments) or {"\\", "\0", ":"} & set(name):
        raise ValueError(f"the zip has an entry with the unsafe name {name}")
    if stat.S_IFMT(info.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        raise ValueError(f"the zip's entry {name} is a link or a device")
    methods = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
    if info.flag_bits & _UNREADABLE_FLAGS or info.compress_type not in methods:
        raise ValueError(f"the zip's entry {name} is encrypted, or neither stored nor deflated")
    if info.compress_type == zipfile.ZIP_STORED and info.compress_size != info.file_size:
        raise ValueError(f"the zip's entry {name} has two sizes")
    extra = info.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH_FIELD:
            raise ValueError(f"the zip's entry {name} has a second name")
        extra = extra[4 + size :]


def _possible_ends(file: IO[bytes], info: zipfile.ZipInfo) -> list[int]:
    """Where an entry may end. Its two headers must agree, since unzippers read one or the other."""
    file.seek(info.header_offset)
    head = file.read(_LOCAL.size).ljust(_LOCAL.size)
    magic, flags, method, *local, name_size, extra_size = _LOCAL.unpack(head)
    central = info.CRC, info.compress_size, info.file_size
    agrees = (magic, flags, method) == (_MAGIC, info.flag_bits, info.compress_type) and (
        flags & _HAS_DESCRIPTOR
        or all(a in (b, _IN_ZIP64) for a, b in zip(local, central, strict=True))
    )
    if not agrees:
        raise ValueError(f"the zip's two headers of {info.filename} disagree")
    end = info.header_offset + _LOCAL.size + name_size + extra_size + info.compress_size
    return [end + size for size in ((12, 16, 20, 24) if flags & _HAS_DESCRIPTOR else (0,))]


def _bundle_folders(names: Iterable[str]) -> list[str]:
    """The folders that are bundles; the empty name stands for the top."""
    inside: dict[str, set[str]] = {"": set()}
    for top, *rest in (name.split("/") for name in names):
        inside[""].add(top)
        inside.setdefault(top, set()).update(rest[:1])
    folders = sorted(folder for folder in inside if is_bundle_layout(inside[folder]))
    return [""] if "" in folders else folders


def holds_bundles(path: Path) -> bool:
    """Whether this is a zip of bundles. A damaged one is recognised by its first entry."""
    try:
        with path.open("rb") as file:
            head = file.read(512)
        if not head.startswith(_MAGIC) and path.suffix.lower() != SUFFIX:
            return False
        with zipfile.ZipFile(path) as opened:
            return bool(_bundle_folders(opened.namelist()))
    except OSError:
        return False
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return MANIFEST.encode() in head


def add_entry(target: zipfile.ZipFile, name: str, size: int, content: IO[bytes]) -> None:
    """Add a file with no date, so that one bundle always gives the same zip."""
    info = zipfile.ZipInfo(name)
    info.file_size, info.external_attr = size, (stat.S_IFREG | 0o644) << 16
    with target.open(info, "w") as entry:
        shutil.copyfileobj(content, entry, 2**20)
