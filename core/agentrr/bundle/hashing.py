"""The Merkle DAG over a shard's stored cells. Writing, loading and verifying all use this."""

from collections.abc import Iterable, Sequence
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from blake3 import blake3

from agentrr.bundle import merkle
from agentrr.bundle.schema import LEAF_COLUMNS, PAYLOAD_COLUMNS, REJECTS, RUNS, SPANS

_BYTES = pa.large_binary()
_PAYLOAD_TAG = merkle.tag("payload")
_MESSAGE_TAG = merkle.tag("message")
_SPAN_COLUMNS = [name for name in SPANS.names if name not in ("run_id", "hash")]
_RUN_COLUMNS = [name for name in RUNS.names if name not in (*LEAF_COLUMNS, "hash")]

# Stands for a message that a row points to but that is not there. No real hash equals it.
_DANGLING = b"dangling"


def message_hashes(messages: pa.Table, counts: Sequence[int]) -> list[list[bytes]]:
    """For each run, given how many rows it has, the hash of each message."""
    rest = _joined(b"", [messages["role"], _payload_hashes(messages["parts"])])
    rows = zip(messages["previous"].to_pylist(), rest, strict=True)
    hasher, runs = blake3(), []
    for count in counts:
        hashes: list[bytes] = []
        for before, tail in islice(rows, count):
            link = merkle.field(None if before is None else _pointed_to(hashes, before))
            hashes.append(hasher.update(_MESSAGE_TAG + link + tail).digest())
            hasher.reset()
        runs.append(hashes)
    return runs


def span_hashes(
    spans: pa.Table, counts: Sequence[int], messages: Sequence[list[bytes]]
) -> list[list[bytes]]:
    pointers = iter(spans["history"].to_pylist())
    histories = [
        None if pos is None else _pointed_to(hashes, pos)
        for count, hashes in zip(counts, messages, strict=True)
        for pos in islice(pointers, count)
    ]
    columns = [
        pa.array(histories, _BYTES) if name == "history" else _hashed_form(spans, name)
        for name in _SPAN_COLUMNS
    ]
    digests = iter(merkle.digests(_joined(merkle.tag("span"), columns)))
    return [list(islice(digests, count)) for count in counts]


def run_hashes(
    runs: pa.Table, spans: Iterable[list[bytes]], messages: Iterable[list[bytes]]
) -> list[bytes]:
    columns = [_hashed_form(runs, name) for name in _RUN_COLUMNS]
    columns.append(pa.array([merkle.tree_root(hashes) for hashes in spans], _BYTES))
    lists = [merkle.node("messages", b"".join(hashes)) for hashes in messages]
    columns.append(pa.array(lists, _BYTES))
    return merkle.digests(_joined(merkle.tag("run"), columns))


def leaf_hashes(runs: pa.Table) -> list[bytes]:
    columns = [runs[name] for name in ("hash", *LEAF_COLUMNS)]
    return merkle.digests(_joined(merkle.tag("leaf"), columns))


def rejects_hash(rejects: pa.Table) -> bytes:
    hasher = blake3(merkle.tag("rejects"))
    for batch in rejects.to_batches(65536):
        hasher.update(b"".join(_joined(b"", [batch[name] for name in REJECTS.names])))
    return hasher.digest()


def _pointed_to(hashes: list[bytes], pos: int) -> bytes:
    return hashes[pos] if 0 <= pos < len(hashes) else _DANGLING


def _hashed_form(table: pa.Table, name: str) -> pa.Array:
    return _payload_hashes(table[name]) if name in PAYLOAD_COLUMNS else table[name]


def _payload_hashes(column: pa.ChunkedArray) -> pa.Array:
    """Payloads repeat, as a system prompt does, so each is hashed once."""
    coded = column.cast(_BYTES).combine_chunks().dictionary_encode()
    hashes = merkle.digests(_joined(_PAYLOAD_TAG, [coded.dictionary]))
    return pa.array(hashes, _BYTES).take(coded.indices)


def _joined(prefix: bytes, columns: Sequence[pa.Array]) -> list[bytes]:
    """`merkle.field` of every cell, joined row by row, at Arrow's speed instead of Python's."""
    rows = len(columns[0])
    colon, null, nothing = (pa.scalar(mark, _BYTES) for mark in (b":", b"-", b""))
    pieces = [pa.repeat(pa.scalar(prefix, _BYTES), rows)]
    for column in columns:
        if column.null_count == rows:  # a run of empty columns is joined as one piece
            nulls = pieces.pop().as_py() if isinstance(pieces[-1], pa.Scalar) else b""
            pieces.append(pa.scalar(nulls + b"-", _BYTES))
            continue
        if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
            column = column.cast(pa.large_string())
        cells = column.cast(_BYTES)
        lengths = pc.binary_length(cells).cast(pa.large_string()).cast(_BYTES)
        fields = pc.binary_join_element_wise(lengths, cells, colon)
        pieces.append(pc.coalesce(fields, null) if fields.null_count else fields)
    joined: list[bytes] = pc.binary_join_element_wise(*pieces, nothing).to_pylist()
    return joined
