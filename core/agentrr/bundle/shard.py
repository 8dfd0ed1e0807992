"""Runs to tables and back. A shard is three tables that hold the same whole runs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import msgspec
import pyarrow as pa

from agentrr.bundle import hashing
from agentrr.bundle.escape import MARK, escape, may_need_escape, unescape
from agentrr.bundle.manifest import Counts
from agentrr.bundle.schema import MESSAGES, RUN_ID_DIGITS, RUNS, SPANS, TABLES
from agentrr.jsontext import dumps, loads
from agentrr.model import History, Message, Run, Span, dump_parts, load_parts

_JSON_COLUMNS = ("gaps", "attributes", "events")
COUNTED = ("spans", "llm_calls", "tool_calls")
_TOTALS = (*COUNTED, "input_tokens", "output_tokens")
_INT_LIMIT = 2**63 - 1
_BATCH = 4096  # spans: enough to hide the cost of a call to Arrow, and few enough to stay in cache


@dataclass(frozen=True)
class Shard:
    runs: pa.Table
    spans: pa.Table
    messages: pa.Table

    def counts(self) -> Counts:
        return counts_of(self.runs)


def counts_of(runs: pa.Table) -> Counts:
    return Counts(runs.num_rows, *(sum(filter(None, runs[name].to_pylist())) for name in COUNTED))


class _MessageRows:
    """Numbers each run's messages in order of first use, storing a shared prefix once."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, int | None, str, str]] = []
        self.counts: list[int] = []

    def add(self, spans: Iterable[Span]) -> list[int | None]:
        known: dict[History, int] = {}
        stored: dict[tuple[int | None, str, str], int] = {}
        pointers = []
        for span in spans:
            link, new = span.history, []
            while link is not None and link not in known:
                new.append(link)
                link = link.previous
            pos = None if link is None else known[link]
            for link in reversed(new):
                row = pos, link.message.role, dump_parts(link.message.parts)
                known[link] = pos = stored.setdefault(row, len(stored))
            pointers.append(pos)
        self.rows += [(pos, *row) for row, pos in stored.items()]
        self.counts.append(len(stored))
        return pointers


def encode(runs: Iterable[Run]) -> Shard:
    """The tables for these runs, sorted by run. Sets each run's `hash` and `run_id`."""
    copies: Counter[bytes] = Counter()
    batches = [_encode_batch(batch, copies) for batch in _batches(runs)]
    tables = (pa.concat_tables([getattr(batch, name) for batch in batches]) for name in TABLES)
    # The sort is stable, so rows keep their order within a run.
    return Shard(*(table.sort_by("run_id") for table in tables))


def _batches(runs: Iterable[Run]) -> Iterator[list[Run]]:
    batch: list[Run] = []
    size = 0
    for run in runs:
        if size >= _BATCH:
            yield batch
            batch, size = [], 0
        batch.append(run)
        size += len(run.spans)
    yield batch


def _encode_batch(runs: list[Run], copies: Counter[bytes]) -> Shard:
    rows = _MessageRows()
    cells = _fields(Span, [span for run in runs for span in run.spans])
    cells["history"] = [pointer for run in runs for pointer in rows.add(run.spans)]
    cells["output"] = [
        output if reply is None else dump_parts(reply)
        for output, reply in zip(cells["output"], cells["reply"], strict=True)
    ]
    cells["params"] = [None if value is None else dumps(value) for value in cells["params"]]
    for name in _JSON_COLUMNS:
        cells[name] = [dumps(value) if value else None for value in cells[name]]
    span_table = _table(SPANS, cells)
    message_table = _table(MESSAGES, _columns(MESSAGES.names[1:], rows.rows))
    cells = _fields(Run, runs) | _columns(_TOTALS, map(_totals, runs))
    for name in ("attributes", "gaps"):
        cells[name] = [dumps(value) for value in cells[name]]
    run_table = _table(RUNS, cells)

    span_counts = [len(run.spans) for run in runs]
    message_hashes = hashing.message_hashes(message_table, rows.counts)
    span_hashes = hashing.span_hashes(span_table, span_counts, message_hashes)
    run_hashes = hashing.run_hashes(run_table, span_hashes, message_hashes)
    for run, digest in zip(runs, run_hashes, strict=True):
        copies[digest] += 1
        run.hash = digest
        run.run_id = digest.hex()[:RUN_ID_DIGITS]
        if copies[digest] > 1:
            run.run_id += f"-{copies[digest]}"
    flat = [digest for hashes in span_hashes for digest in hashes]
    return Shard(
        _keyed(run_table, RUNS, runs, [1] * len(runs), run_hashes),
        _keyed(span_table, SPANS, runs, span_counts, flat),
        _keyed(message_table, MESSAGES, runs, rows.counts, None),
    )


def _totals(run: Run) -> tuple[int | None, ...]:
    steps = run.steps
    calls = [step for step in steps if step.kind == "llm"]
    read = [call.input_tokens for call in calls if call.input_tokens is not None]
    written = [call.output_tokens for call in calls if call.output_tokens is not None]
    return (
        len(run.spans) - sum(span.derived for span in run.spans),
        len(calls),
        sum(step.kind == "tool" for step in steps),
        min(sum(read), _INT_LIMIT) if read else None,
        min(sum(written), _INT_LIMIT) if written else None,
    )


def _fields(kind: type[msgspec.Struct], items: Sequence[Any]) -> dict[str, Sequence[Any]]:
    return _columns(kind.__struct_fields__, map(msgspec.structs.astuple, items))


def _columns(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> dict[str, Sequence[Any]]:
    return dict(zip(names, list(zip(*rows, strict=True)) or [()] * len(names), strict=True))


def _table(schema: pa.Schema, cells: dict[str, Sequence[Any]]) -> pa.Table:
    """Every column but the id and the hash."""
    columns = {}
    for field in schema:
        if field.name not in ("run_id", "hash"):
            values = cells[field.name]
            if values == (None,) * len(values):
                columns[field.name] = pa.nulls(len(values), field.type)
            elif field.type == pa.string():
                columns[field.name] = text_array(values)
            else:
                columns[field.name] = pa.array(values, field.type)
    return pa.table(columns)


def text_array(values: Sequence[str | None]) -> pa.Array:
    try:
        column = pa.array(values, pa.string())
        if not any(map(may_need_escape, _text_blocks(column))):
            return column
    except UnicodeEncodeError:
        pass
    return pa.array([value and escape(value) for value in values], pa.string())


def _text_blocks(column: pa.Array | pa.ChunkedArray) -> Iterator[bytes]:
    """The bytes of a text column's cells, joined, to search them all at once."""
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        if (text := chunk.buffers()[2]) is not None:
            yield text.to_pybytes()


def _keyed(
    table: pa.Table,
    schema: pa.Schema,
    runs: Sequence[Run],
    counts: Sequence[int],
    hashes: list[bytes] | None,
) -> pa.Table:
    ids = chain.from_iterable(map(repeat, (run.run_id for run in runs), counts))
    table = table.add_column(0, "run_id", pa.array(list(ids), pa.string()))
    if hashes is not None:
        table = table.append_column("hash", pa.array(hashes, pa.binary()))
    return pa.table(table.columns, schema=schema)


def decode(shard: Shard) -> list[Run]:
    """The runs in tables whose hashes have been checked. Raises ValueError for a senseless cell."""
    histories: dict[str, list[History]] = {}
    spans: dict[str, list[Span]] = {}
    try:
        for row in _rows(shard.messages):
            links = histories.setdefault(row["run_id"], [])
            previous = None if row["previous"] is None else links[row["previous"]]
            message = Message(row["role"], load_parts(row["parts"]))
            links.append(History(previous, message, previous.length + 1 if previous else 1))
        for row in _rows(shard.spans):
            run_id = row.pop("run_id")
            spans.setdefault(run_id, []).append(_span(row, histories.get(run_id, [])))
        return [_run(row, spans[row["run_id"]]) for row in _rows(shard.runs)]
    except (LookupError, TypeError, msgspec.ValidationError) as error:
        raise ValueError(f"a row makes no sense: {error}") from None


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    columns = {name: _cells(table[name]) for name in table.column_names}
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _cells(column: pa.ChunkedArray) -> list[Any]:
    if column.null_count == len(column):
        return [None] * len(column)
    cells: list[Any] = column.to_pylist()
    if isinstance(next(filter(None, cells), None), str) and MARK in "".join(filter(None, cells)):
        return [cell and unescape(cell) for cell in cells]
    return cells


def _span(row: dict[str, Any], histories: list[History]) -> Span:
    pointer = row.pop("history")
    for name in (*_JSON_COLUMNS, "params"):
        if (text := row.pop(name)) is not None:
            row[name] = loads(text)
    span = msgspec.convert(row, Span)
    span.history = None if pointer is None else histories[pointer]
    if span.kind == "llm" and span.output is not None:
        span.reply, span.output = load_parts(span.output), None
    return span


def _run(row: dict[str, Any], spans: list[Span]) -> Run:
    row |= {"spans": [], "attributes": loads(row["attributes"]), "gaps": loads(row["gaps"])}
    run = msgspec.convert(row, Run)
    run.spans = spans
    if any(span.caller is not None and not 0 <= span.caller < len(spans) for span in spans):
        raise ValueError("a row makes no sense: a span's caller is not in its run")
    return run
