"""A shard, three tables that hold the same whole runs, and the check of its rows' hashes."""

import re
from collections import Counter
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from agentrr.bundle import hashing
from agentrr.bundle.findings import VerifyFinding
from agentrr.bundle.manifest import Counts
from agentrr.bundle.schema import RUN_ID_DIGITS, shard_file

COUNTED = ("spans", "llm_calls", "tool_calls")
_RUN_ID = re.compile(rf"(.{{{RUN_ID_DIGITS}}})(-[1-9][0-9]*)?")  # copies of a run are numbered


class Shard(NamedTuple):
    runs: pa.Table
    spans: pa.Table
    messages: pa.Table


def counts_of(runs: pa.Table) -> Counts:
    return Counts(runs.num_rows, *(sum(filter(None, runs[name].to_pylist())) for name in COUNTED))


def check_rows(shard: Shard, name: str) -> list[VerifyFinding]:
    """Recompute each span's and run's hash, and check the order of the rows."""
    findings: list[VerifyFinding] = []
    ids = shard.runs["run_id"].to_pylist()
    runs_file, spans_file, messages_file = (shard_file(table, name) for table in Shard._fields)
    if None in ids or ids != sorted(set(ids)):
        repeated = next((id_ for id_, count in Counter(ids).items() if count > 1), None)
        message = "runs are repeated or out of order"
        return [VerifyFinding("row_unexpected", message, runs_file, repeated)]
    spans, span_counts = _by_run(shard.spans, ids, spans_file, findings)
    messages, counts = _by_run(shard.messages, ids, messages_file, findings)
    if _any_out_of_range(messages["previous"], messages["pos"]):
        message = "a message follows one that is not before it"
        findings.append(VerifyFinding("row_unexpected", message, messages_file))
    of_runs, of_spans = hashing.row_hashes(shard.runs, spans, span_counts, messages, counts)

    stored_runs, stored_spans, row = shard.runs["hash"].to_pylist(), spans["hash"].to_pylist(), 0
    for run_id, stored, computed, hashes in zip(ids, stored_runs, of_runs, of_spans, strict=True):
        changed = [at for at, digest in enumerate(hashes, row) if digest != stored_spans[at]]
        row += len(hashes)
        for at in changed:
            span = spans.slice(at, 1).select(["span_id", "step", "pos", "history"]).to_pylist()[0]
            message = f"{span['step'] or 'the span'} does not match its hash"
            if span["history"] is not None:
                message += f"; it or one of its messages in {messages_file} was changed"
            place = span["span_id"] or f"at position {span['pos']}"
            findings.append(VerifyFinding("span_hash_mismatch", message, spans_file, run_id, place))
        if stored != computed:
            if not changed:
                message = "its row was changed, or spans or messages were added or removed"
                findings.append(VerifyFinding("run_hash_mismatch", message, runs_file, run_id))
        elif not (match := _RUN_ID.fullmatch(run_id)) or match[1] != stored.hex()[:RUN_ID_DIGITS]:
            message = "the id is not the run's"
            findings.append(VerifyFinding("row_unexpected", message, runs_file, run_id))
    sizes = [size for size, rows in zip(counts, span_counts, strict=True) for _ in range(rows)]
    if not findings and _any_out_of_range(spans["history"], pa.array(sizes, pa.int64())):
        message = "a span's history is not there"
        findings.append(VerifyFinding("row_unexpected", message, spans_file))
    return findings


def _any_out_of_range(pointers: pa.ChunkedArray, limits: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.or_(pc.less(pointers, 0), pc.greater_equal(pointers, limits))).as_py())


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
