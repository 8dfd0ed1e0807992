"""Make sure that the bytes which are parsed are the bytes which are kept.

An input is read several times, by several processes, while its writer may append to it, rotate it
or truncate it. A copy is safe but slows ingest, so a file at rest is read in place, and its change
time must show afterwards that it stayed at rest.
"""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from blake3 import blake3

from agentrr.errors import AgentrrError
from agentrr.ingest.discover import Input

# Longer than any file system's clock tick, so that a later write gives another change time.
AT_REST_AFTER_NS = 3 * 10**9
_stamp = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns")


def copy_live(inputs: Sequence[Input], folder: Path, every: bool = False) -> list[Input]:
    """The inputs, with copies in `folder` for those written lately, or for `every` one."""
    folder.mkdir()
    since = time.time_ns() - AT_REST_AFTER_NS
    return [
        _copy(item, folder / str(number))
        if item.status and not item.skip_reason and (every or item.status.st_ctime_ns > since)
        else item
        for number, item in enumerate(inputs)
    ]


def changed(inputs: Iterable[Input]) -> list[Input]:
    """Those that were written to since they were found. Raises if one lost what it held."""
    return [item for item in inputs if item.status and _was_written(item, item.status)]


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
        return item  # `detect` names the cause
    with path.open("wb") as file:
        file.writelines(item.blocks())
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
