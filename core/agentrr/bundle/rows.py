"""Check a shard's rows against their stored hashes."""

import re
from collections import Counter
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from agentrr.bundle import hashing
from agentrr.bundle.findings import VerifyFinding
from agentrr.bundle.schema import RUN_ID_DIGITS, shard_file
from agentrr.bundle.shard import Shard

_COPY = re.compile(r"(-[1-9][0-9]*)?")


def check_rows(shard: Shard, name: str) -> list[VerifyFinding]:
    findings: list[VerifyFinding] = []
    ids = shard.runs["run_id"].to_pylist()
    runs_file, spans_file = shard_file("runs", name), shard_file("spans", name)
    if None in ids or ids != sorted(set(ids)):
        odd = next((id_ for id_, count in Counter(ids).items() if count > 1), None)
        return [
            VerifyFinding("row_unexpected", "runs are repeated or out of order", runs_file, odd)
        ]
    spans, span_counts = _by_run(shard.spans, ids, spans_file, findings)
    messages, counts = _by_run(shard.messages, ids, shard_file("messages", name), findings)
    if _points_ahead(messages["previous"], messages["pos"]):
        message = "a message follows one that is not before it"
        findings.append(VerifyFinding("row_unexpected", message, shard_file("messages", name)))
    of_messages = hashing.message_hashes(messages, counts)
    of_spans = hashing.span_hashes(spans, span_counts, of_messages)
    of_runs = hashing.run_hashes(shard.runs, of_spans, of_messages)

    stored_spans, row = spans["hash"].to_pylist(), 0
    for run_id, stored, computed, hashes in zip(
        ids, shard.runs["hash"].to_pylist(), of_runs, of_spans, strict=True
    ):
        changed = [at for at, digest in enumerate(hashes, row) if digest != stored_spans[at]]
        row += len(hashes)
        for at in changed:
            span = spans.slice(at, 1).select(["span_id", "step", "pos", "history"])
            findings.append(_changed_span(span, name, run_id))
        if stored != computed:
            if not changed:
                message = "its row was changed, or spans or messages were added or removed"
                findings.append(VerifyFinding("run_hash_mismatch", message, runs_file, run_id))
        elif run_id[:RUN_ID_DIGITS] != stored.hex()[:RUN_ID_DIGITS] or not _COPY.fullmatch(
            run_id[RUN_ID_DIGITS:]
        ):
            findings.append(
                VerifyFinding("row_unexpected", "the id is not the run's", runs_file, run_id)
            )
    sizes = [size for size, rows in zip(counts, span_counts, strict=True) for _ in range(rows)]
    if not findings and _points_ahead(spans["history"], pa.array(sizes, pa.int64())):
        findings.append(
            VerifyFinding("row_unexpected", "a span's history is not there", spans_file)
        )
    return findings


def _points_ahead(pointers: pa.ChunkedArray, limits: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.or_(pc.less(pointers, 0), pc.greater_equal(pointers, limits))).as_py())


def _changed_span(row: pa.Table, shard: str, run_id: str) -> VerifyFinding:
    span_id, step, pos, history = (column[0].as_py() for column in row.columns)
    message = f"{step or 'the span'} does not match its hash"
    if history is not None:
        message += f"; it or one of its messages in {shard_file('messages', shard)} was changed"
    place = span_id or f"at position {pos}"
    return VerifyFinding("span_hash_mismatch", message, shard_file("spans", shard), run_id, place)


def _by_run(
    table: pa.Table, ids: list[str], file: str, findings: list[VerifyFinding]
) -> tuple[pa.Table, list[int]]:
    """The rows of known runs, in the runs' order, and how many each run has."""
    owners = table["run_id"].to_pylist()
    counts = Counter(owners)
    for stray in sorted(counts.keys() - set(ids), key=str):
        message = f"{counts[stray]} row(s) belong to no run of this shard"
        findings.append(VerifyFinding("row_unexpected", message, file, stray))
    if [owner for owner, _ in groupby(owners)] != [id_ for id_ in ids if id_ in counts]:
        if counts.keys() <= set(ids):
            findings.append(VerifyFinding("row_unexpected", "rows are not sorted by run", file))
        table = table.filter(pc.is_in(table["run_id"], pa.array(ids, pa.string())))
        table = table.sort_by("run_id")
    positions, row = table["pos"].to_pylist(), 0
    for run_id in ids:
        count = counts[run_id]
        if positions[row : row + count] != list(range(count)):
            at = next(at for at in range(count) if positions[row + at] != at)
            message = f"the row at position {at} is missing, repeated or moved"
            findings.append(VerifyFinding("row_unexpected", message, file, run_id))
        row += count
    return table, [counts[run_id] for run_id in ids]
