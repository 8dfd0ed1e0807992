"""From runs to a shard's tables."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any, TypeAlias

import pyarrow as pa

from agentrr.bundle import hashing
from agentrr.bundle.escape import escape, may_need_escape
from agentrr.bundle.schema import RUN_ID_DIGITS, TABLES
from agentrr.bundle.shard import Shard
from agentrr.model import Run, Span, unseen_links
from agentrr.text.jsontext import dump_parts, dumps

Row: TypeAlias = tuple[Any, ...]
_Pointers: TypeAlias = dict[Any, int | None]  # each link's row in the messages; None for no link

_INT_LIMIT = 2**63 - 1
_BATCH = 16384  # spans: enough to hide the cost of a call to Arrow, and most shards have fewer
# A row has every column but these two, which follow from the others.
_FIELDS = {
    name: [field for field in schema if field.name not in ("run_id", "hash")]
    for name, schema in TABLES.items()
}


def encode(runs: Sequence[Run]) -> Shard:
    """The tables for these runs. Sets each run's `hash` and `run_id`."""
    encoder = Encoder()
    for run in runs:
        encoder.add(run)
    shard = encoder.finish()
    for run, run_id, digest in zip(runs, encoder.run_ids, encoder.hashes, strict=True):
        run.run_id, run.hash = run_id, digest
    return shard


class Encoder:
    """Builds a shard from runs added one by one. It keeps their rows, not the runs."""

    def __init__(self) -> None:
        self.run_ids: list[str] = []  # both in the order of adding, and whole once finished
        self.hashes: list[bytes] = []
        self._copies: Counter[bytes] = Counter()
        self._rows: dict[str, list[Row]] = {name: [] for name in TABLES}
        self._counts: dict[str, list[int]] = {name: [] for name in TABLES}  # rows of each run
        self._tables: dict[str, list[pa.Table]] = {name: [] for name in TABLES}

    def add(self, run: Run) -> None:
        if len(self._rows["spans"]) >= _BATCH:
            self._close_batch()
        # Keyed by identity: a reply is usually the same object as a message of the next request.
        replies = {id(s.reply): dump_parts(s.reply) for s in run.spans if s.reply is not None}
        messages, pointers = _message_rows(run.spans, replies)
        spans = _span_rows(run.spans, pointers, replies)
        for name, rows in (("runs", [_run_row(run)]), ("spans", spans), ("messages", messages)):
            self._rows[name] += rows
            self._counts[name].append(len(rows))

    def finish(self) -> Shard:
        self._close_batch()
        # The sort is stable, so rows keep their order within a run.
        return Shard(*(pa.concat_tables(self._tables[name]).sort_by("run_id") for name in TABLES))

    def _close_batch(self) -> None:
        tables = {name: table_of(rows, _FIELDS[name]) for name, rows in self._rows.items()}
        runs, spans, messages = tables.values()
        counts, sizes = self._counts["spans"], self._counts["messages"]
        of_runs, of_spans = hashing.row_hashes(runs, spans, counts, messages, sizes)
        run_ids = [self._new_id(digest) for digest in of_runs]
        self.run_ids += run_ids
        self.hashes += of_runs
        hashes = {"runs": of_runs, "spans": list(chain.from_iterable(of_spans))}
        for name, table in tables.items():
            owners = list(chain.from_iterable(map(repeat, run_ids, self._counts[name])))
            columns = [pa.array(owners, pa.string()), *table.columns]
            if name in hashes:
                columns.append(pa.array(hashes[name], pa.binary()))
            self._tables[name].append(pa.table(columns, schema=TABLES[name]))
            self._rows[name].clear()
            self._counts[name].clear()

    def _new_id(self, digest: bytes) -> str:
        self._copies[digest] = copy = self._copies.get(digest, 0) + 1
        return digest.hex()[:RUN_ID_DIGITS] + (f"-{copy}" if copy > 1 else "")


def _message_rows(spans: Sequence[Span], replies: dict[int, str]) -> tuple[list[Row], _Pointers]:
    """A run's messages in order of first use, with a shared prefix once."""
    rows: list[Row] = []
    pointers: _Pointers = {None: None}
    stored: dict[Row, int] = {}
    for span in spans:
        if span.history is None:
            continue
        for link in unseen_links(span.history, pointers):
            role, parts = link.message.role, link.message.parts
            row = pointers[link.previous], role, replies.get(id(parts)) or dump_parts(parts)
            pointers[link] = pos = stored.setdefault(row, unused := len(rows))
            if pos == unused:
                rows.append((pos, *row))
    return rows, pointers


def _span_rows(spans: Sequence[Span], pointers: _Pointers, replies: dict[int, str]) -> list[Row]:
    """One tuple a span, in the schema's order. A loop over the column names is slower."""
    return [
        (
            span.pos,
            span.seq,
            span.step,
            span.kind,
            span.name,
            span.span_id,
            span.parent_id,
            span.derived,
            span.caller,
            span.start_ns,
            span.end_ns,
            pointers[span.history],
            span.agent,
            span.tool,
            span.call_id,
            span.input,
            span.output if span.reply is None else replies[id(span.reply)],
            span.error,
            span.error_type,
            None if span.params is None else dumps(span.params),
            span.tools,
            span.model,
            span.response_model,
            span.provider,
            span.fingerprint,
            span.region,
            span.response_id,
            span.finish_reason,
            span.logprobs,
            span.input_tokens,
            span.output_tokens,
            span.cached_tokens,
            span.input_digest,
            span.output_digest,
            span.wire,
            span.provenance,
            dumps(span.gaps) if span.gaps else None,
            dumps(span.attributes) if span.attributes else None,
            dumps(span.events) if span.events else None,
            span.resource,
            span.scope,
        )
        for span in spans
    ]


def _run_row(run: Run) -> Row:
    steps = run.steps
    calls = [step for step in steps if step.kind == "llm"]
    return (
        *(run.name, run.source, run.trace_id, run.session_id, run.start_ns, run.end_ns),
        *(run.input, run.outcome, run.error, dumps(run.attributes), dumps(run.gaps)),
        *(run.origin, run.parent_run, run.fork_point),
        len([span for span in run.spans if not span.derived]),
        len(calls),
        len([step for step in steps if step.kind == "tool"]),
        _total([call.input_tokens for call in calls if call.input_tokens is not None]),
        _total([call.output_tokens for call in calls if call.output_tokens is not None]),
    )


def _total(tokens: list[int]) -> int | None:
    return min(sum(tokens), _INT_LIMIT) if tokens else None


def text_array(values: Sequence[str | None]) -> pa.Array:
    try:
        column = pa.array(values, pa.string())
        if not _may_need_escape(column):
            return column
    except UnicodeEncodeError:
        pass
    return pa.array([value and escape(value) for value in values], pa.string())


def table_of(rows: Sequence[Row], fields: Sequence[pa.Field]) -> pa.Table:
    cells = zip(*rows, strict=True) if rows else [()] * len(fields)
    return pa.table(list(map(_column_of, cells, fields)), schema=pa.schema(fields))


def _column_of(cells: Row, field: pa.Field) -> pa.Array:
    # Half the columns are usually all null, and Arrow takes as long over a null as over a value.
    if not any(cells) and cells.count(None) == len(cells):
        return pa.nulls(len(cells), field.type)
    return text_array(cells) if field.type == pa.string() else pa.array(cells, field.type)


def _may_need_escape(column: pa.Array | pa.ChunkedArray) -> bool:
    """Searches the bytes of all the cells at once."""
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    texts = (chunk.buffers()[2] for chunk in chunks)
    return any(text and may_need_escape(memoryview(text).cast("B")) for text in texts)
