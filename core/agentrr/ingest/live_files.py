"""Make sure that the bytes which are parsed are the bytes which are kept.

An input is read several times, by several processes, while its writer may append to it, rotate it
or truncate it. A copy is safe but slows ingest, so a file at rest is read in place, and its change
time must show afterwards that it stayed at rest.
"""

import errno
import os
import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from blake3 import blake3

from agentrr.errors import AgentrrError
from agentrr.ingest.discover import Input
from agentrr.workers import Progress

_SECOND = 10**9
_stamp = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns")


class NotAtRest(Exception):
    """A file that was read in place has been written to."""


def is_at_rest(status: os.stat_result) -> bool:
    """Whether the file system's clock has ticked since, so that the next write will show."""
    tick = _SECOND // 20 if status.st_ctime_ns % _SECOND else 3 * _SECOND
    return time.time_ns() - status.st_ctime_ns > tick


def copy_live(inputs: Sequence[Input], folder: Path, every: bool = False) -> list[Input]:
    """The inputs, with copies in `folder` for those that are not at rest, or for `every` one."""
    folder.mkdir()
    return [
        _copy(item, folder / str(number))
        if item.status and (every or not is_at_rest(item.status))
        else item
        for number, item in enumerate(inputs)
    ]


def changed(inputs: Iterable[Input]) -> list[Input]:
    """Those that were written to since they were found. Raises if one lost what it held."""
    return [item for item in inputs if item.status and _was_written(item, item.status)]


def watching(inputs: Sequence[Input], progress: Progress) -> Progress:
    """`progress`, but it raises NotAtRest soon after a write, so that little work is lost."""
    due = 0.0

    def check(phase: str, done: int, total: int) -> None:
        nonlocal due
        if (began := time.monotonic()) >= due:
            if changed(inputs):
                raise NotAtRest
            due = began + 200 * (time.monotonic() - began)  # half a percent of the time
        progress(phase, done, total)

    return check


def _was_written(item: Input, before: os.stat_result) -> bool:
    try:
        with item.path.open("rb") as file:  # opening makes NFS ask its server
            now = os.fstat(file.fileno())
    except PermissionError:
        now = item.path.stat()
    except FileNotFoundError:
        raise _changed_error(item, "moved or deleted") from None
    if not os.path.samestat(before, now):
        raise _changed_error(item, "replaced by another file")
    if now.st_size < before.st_size:
        raise _changed_error(item, "truncated")
    return bool(_stamp(now) != _stamp(before))


def _copy(item: Input, path: Path) -> Input:
    if not os.access(item.path, os.R_OK):
        changed([item])  # raises if it is gone
        return replace(item, skip_reason=os.strerror(errno.EACCES), status=None)
    shutil.copyfile(item.path, path)
    os.truncate(path, item.size)
    copy = replace(item, path=path, status=None)
    # After an append the file still begins with the copy. Otherwise that may be half old, half new.
    if changed([item]) and _digest(item) != _digest(copy):
        raise _changed_error(item, "rewritten")
    return copy


def _digest(item: Input) -> bytes:
    digest = blake3()
    for block in item.blocks():
        digest.update(block)
    return digest.digest()


def _changed_error(item: Input, how: str) -> AgentrrError:
    return AgentrrError(
        f"{item.label} was {how} while it was read, so nothing was written\n"
        "If the log was rotated, ingest the file that now holds its records."
    )
