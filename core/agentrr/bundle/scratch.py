"""Atomic writes: build in a scratch folder, then move into place. Crash leftovers are cleared."""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agentrr.errors import AgentrrError

_PREFIX = ".agentrr-partial-"
_LABEL = "+"  # in no random name
_LOCK = ".lock"  # a file, since a lock on a folder does not reach other machines over NFS


@contextmanager
def scratch_folder(parent: Path, label: str = "") -> Iterator[Path]:
    """A private folder beside the destination. A lock tells live ones from a crash's leftovers."""
    parent.mkdir(parents=True, exist_ok=True)
    clear_leftovers(parent)
    lock, suffix = None, label and f"{_LABEL}{label}"
    while lock is None:  # another process may take it for a leftover before it is locked
        try:
            folder = Path(tempfile.mkdtemp(suffix, _PREFIX, parent)).absolute()
        except OSError as error:
            raise AgentrrError(f"cannot write in {parent}: {error.strerror}") from None
        with suppress(FileNotFoundError):
            lock = _lock(folder / _LOCK, os.O_CREAT, fcntl.LOCK_EX)
    try:
        yield folder
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise AgentrrError(
            f"cannot write in {parent}: {error.strerror}; no partial file was left behind"
        ) from None
    finally:
        with lock:
            shutil.rmtree(folder, ignore_errors=True)


def clear_leftovers(parent: Path) -> dict[Path, str]:
    """Delete what stopped commands left. Returns each with its label, even if it is still there."""
    found = {}
    for leftover in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if leftover.is_symlink():
                continue
            lock = _lock(leftover / _LOCK, os.O_CREAT, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if lock is not None:
                found[leftover] = leftover.name.partition(_LABEL)[2]
                with lock:
                    shutil.rmtree(leftover, ignore_errors=True)
    return found


def locked(path: Path, create: bool = False) -> ExitStack:
    """Lock a file that writers change by replacing it."""
    lock = None
    while lock is None:
        lock = _lock(path, os.O_CREAT if create else 0, fcntl.LOCK_EX)
    return lock


def _lock(path: Path, flags: int, mode: int) -> ExitStack | None:
    """A lock that is held until it is closed, or None if the file was replaced in the meantime."""
    with ExitStack() as stack:
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | flags, 0o600)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, mode)
        return stack.pop_all() if os.path.samestat(os.fstat(descriptor), path.lstat()) else None


def publish(finished: Path, destination: Path) -> bool:
    """Move a finished folder or file into place. False if something is there already."""
    for inner, _, _ in os.walk(finished):
        fsync_path(Path(inner))
    try:
        if finished.is_dir():
            finished.rename(destination)
        else:
            fsync_path(finished)
            try:
                os.link(finished, destination)  # unlike a rename, this never overwrites
            except OSError:
                if os.path.lexists(destination):
                    return False
                finished.rename(destination)  # where links are not supported
    except OSError as error:
        if os.path.lexists(destination):
            return False
        raise AgentrrError(f"cannot write {destination}: {error.strerror}") from None
    fsync_path(destination.parent)
    return True


def write_new(destination: Path, blocks: Iterable[bytes], replace: bool = False) -> None:
    """Write a private file that appears whole or not at all."""
    with scratch_folder(destination.absolute().parent) as scratch:
        with (scratch / "new").open("wb") as file:
            file.writelines(blocks)
        (scratch / "new").chmod(0o600)
        if replace and destination.is_file() and not destination.is_symlink():
            (scratch / "new").replace(destination)
        elif not publish(scratch / "new", destination):
            raise exists_error(destination)


def exists_error(path: Path) -> AgentrrError:
    return AgentrrError(f"{path} exists, and is never overwritten; choose another path")


def fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
