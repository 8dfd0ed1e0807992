"""The Merkle DAG over a shard's stored cells. Writing, loading and verifying all use this."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from blake3 import blake3

from agentrr.bundle import merkle
from agentrr.bundle.schema import LEAF_COLUMNS, PAYLOAD_COLUMNS, REJECTS, RUNS, SPANS

_BYTES = pa.large_binary()
_COLON, _DASH = pa.scalar(b":", _BYTES), pa.scalar(b"-", _BYTES)
_SHORT = 256  # lengths below this are looked up, which is faster than formatting them
_SHORT_NULL = pa.scalar(_SHORT, pa.int64())
_MESSAGE_TAG = merkle.tag("message")
_BEFORE_HASH = _MESSAGE_TAG + b"32:"
_SPAN_COLUMNS = [name for name in SPANS.names if name not in ("run_id", "hash")]
_RUN_COLUMNS = [name for name in RUNS.names if name not in (*LEAF_COLUMNS, "hash")]

# Stands for a message that a row points to but that is not there. No real hash equals it.
_DANGLING = b"dangling"


def _message_hashes(messages: pa.Table, counts: Sequence[int]) -> list[list[bytes]]:
    """For each run, given how many rows it has, the hash of each message."""
    rest = _joined(b"", [messages["role"], _payload_hashes(messages["parts"])])
    rows = zip(messages["previous"].to_pylist(), rest, strict=True)
    hasher, runs = blake3(), []
    for count in counts:
        hashes: list[bytes] = []
        for before, tail in islice(rows, count):
            if before is not None and 0 <= before < len(hashes):
                head = _BEFORE_HASH + hashes[before]
            else:
                head = _MESSAGE_TAG + merkle.field(None if before is None else _DANGLING)
            hashes.append(hasher.update(head + tail).digest())
            hasher.reset()
        runs.append(hashes)
    return runs


def row_hashes(
    runs: pa.Table, spans: pa.Table, counts: list[int], messages: pa.Table, sizes: list[int]
) -> tuple[list[bytes], list[list[bytes]]]:
    """Each run's hash, and its spans' hashes. A run has `counts` spans and `sizes` messages."""
    of_messages = _message_hashes(messages, sizes)
    pointers = iter(spans["history"].to_pylist())
    histories = [
        None if pos is None else _pointed_to(hashes, pos)
        for count, hashes in zip(counts, of_messages, strict=True)
        for pos in islice(pointers, count)
    ]
    columns = [_hashed_form(spans, name) for name in _SPAN_COLUMNS]
    columns[_SPAN_COLUMNS.index("history")] = pa.array(histories, _BYTES)
    digests = iter(_node_hashes("span", columns))
    of_spans = [list(islice(digests, count)) for count in counts]

    columns = [_hashed_form(runs, name) for name in _RUN_COLUMNS]
    columns.append(pa.array([merkle.tree_root(hashes) for hashes in of_spans], _BYTES))
    chains = pa.array(map(b"".join, of_messages), _BYTES)
    columns.append(pa.array(_node_hashes("messages", [chains]), _BYTES))
    return _node_hashes("run", columns), of_spans


def leaf_hashes(runs: pa.Table) -> list[bytes]:
    return _node_hashes("leaf", [runs[name] for name in ("hash", *LEAF_COLUMNS)])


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
    return pa.array(_node_hashes("payload", [coded.dictionary]), _BYTES).take(coded.indices)


def _node_hashes(kind: str, columns: Sequence[pa.Array]) -> list[bytes]:
    return merkle.digests(_joined(merkle.tag(kind), columns))


def _joined(prefix: bytes, columns: Sequence[pa.Array]) -> list[bytes]:
    """`merkle.field` of every cell, joined row by row, at Arrow's speed instead of Python's."""
    rows = len(columns[0])
    pieces: list[pa.Array] = []
    for column in columns:
        if column.null_count == rows:
            prefix += b"-"
            continue
        if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
            column = column.cast(pa.large_string())
        cells = column.cast(_BYTES)
        pieces += [_field_prefixes(prefix, pc.binary_length(cells)), cells]
        prefix = b""
    if prefix:
        pieces.append(pa.repeat(pa.scalar(prefix, _BYTES), rows))
    joined: list[bytes] = _concatenated(*pieces).to_pylist()
    return joined


def _field_prefixes(prefix: bytes, lengths: pa.Array) -> pa.Array:
    """What comes before each cell: the prefix, then its length and a colon, or a dash for null."""
    if pc.max(lengths).as_py() < _SHORT:
        places = pc.coalesce(lengths, _SHORT_NULL) if lengths.null_count else lengths
        return _short_prefixes(prefix).take(places)
    digits = lengths.cast(pa.large_string()).cast(_BYTES)
    return _concatenated(prefix, digits, pc.if_else(lengths.is_valid(), _COLON, _DASH))


@lru_cache(maxsize=64)
def _short_prefixes(prefix: bytes) -> pa.Array:
    prefixes = [b"%b%d:" % (prefix, length) for length in range(_SHORT)]
    return pa.array([*prefixes, prefix + b"-"], _BYTES)


def _concatenated(*pieces: pa.Array | bytes) -> pa.Array:
    """Row by row. Null counts as empty."""
    typed = [pa.scalar(p, _BYTES) if isinstance(p, bytes) else p for p in (*pieces, b"")]
    return pc.binary_join_element_wise(*typed, null_handling="replace")
