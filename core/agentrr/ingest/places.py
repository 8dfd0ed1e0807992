"""Offsets to line numbers. Lines are counted only for inputs that have something to report."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from agentrr.bundle.cells import text_array
from agentrr.bundle.schema import REJECTS
from agentrr.ingest.detect import Surveyed
from agentrr.ingest.split import PlacedReject


def lines_at(path: Path, offsets: Iterable[int]) -> Iterator[int]:
    """The line of each offset, for offsets in rising order."""
    line = 1
    with path.open("rb") as file:
        for offset in offsets:
            while (left := offset - file.tell()) > 0 and (block := file.read(min(left, 2**20))):
                line += block.count(b"\n")
            yield line


def rejects_table(rejects: list[PlacedReject], sources: Sequence[Surveyed]) -> pa.Table:
    rejects.sort()
    lines: list[int] = []
    for number, own in groupby(rejects, key=lambda reject: reject[0]):
        lines += lines_at(sources[number].plain.path, (reject[1] for reject in own))
    numbers, offsets, sizes = ([reject[at] for reject in rejects] for at in range(3))
    reasons = text_array([reject[3] for reject in rejects])
    return pa.table([numbers, lines, offsets, sizes, reasons], schema=REJECTS)
