"""Locate rejected records. Lines are counted only in inputs that have something to report."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from agentrr.bundle.schema import REJECTS
from agentrr.bundle.to_tables import text_array
from agentrr.ingest.detect import DetectedInput
from agentrr.ingest.report import RejectedRecord
from agentrr.ingest.split import LocatedReject


def lines_at(path: Path, offsets: Iterable[int]) -> Iterator[int]:
    """The line of each offset, for offsets in rising order."""
    line = 1
    with path.open("rb") as file:
        for offset in offsets:
            while (left := offset - file.tell()) > 0 and (block := file.read(min(left, 2**20))):
                line += block.count(b"\n")
            yield line


def rejects_table(rejects: list[LocatedReject], sources: Sequence[DetectedInput]) -> pa.Table:
    rejects = [(n, *sources[n].readable.locate(at, size), why) for n, at, size, why in rejects]
    for number, file in enumerate(source.readable for source in sources):
        if file.origin:
            rejects += [(number, r.offset, r.size, r.reason) for r in file.origin.rejects()]
        if file.error:
            rejects.append((number, file.input_path.stat().st_size, 0, file.error))
    rejects.sort()
    lines: list[int] = []
    for number, found in groupby(rejects, key=lambda reject: reject[0]):
        lines += lines_at(sources[number].readable.input_path, (reject[1] for reject in found))
    numbers, offsets, sizes = ([reject[at] for reject in rejects] for at in range(3))
    reasons = text_array([reject[3] for reject in rejects])
    return pa.table([numbers, lines, offsets, sizes, reasons], schema=REJECTS)


def list_rejects(rejects: pa.Table, sources: Sequence[DetectedInput]) -> list[RejectedRecord]:
    return [
        RejectedRecord(sources[row["source"]].input.label, row["line"], row["reason"])
        for row in rejects.to_pylist()
    ]
