"""Runs to tables and back. A shard is three tables that hold the same whole runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from agentrr.bundle import hashing
from agentrr.bundle.escape import SUSPECT, escape, unescape
from agentrr.bundle.manifest import Counts
from agentrr.bundle.schema import MESSAGES, RUN_ID_DIGITS, RUNS, SPANS
from agentrr.jsontext import dumps, loads
from agentrr.model import History, Message, Run, Span, dump_parts, load_parts

_JSON_COLUMNS = ("gaps", "attributes", "events")
COUNTED = ("spans", "llm_calls", "tool_calls")
_TOTALS = (*COUNTED, "input_tokens", "output_tokens")
_INT_LIMIT = 2**63 - 1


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
        stored: dict[tuple[int | None, Message], int] = {}
        pointers = []
        for span in spans:
            link, new = span.history, []
            while link is not None and link not in known:
                new.append(link)
                link = link.previous
            pos = None if link is None else known[link]
            for link in reversed(new):
                message = link.message
                previous, count = pos, len(stored)
                known[link] = pos = stored.setdefault((previous, message), count)
                if pos == count:
                    self.rows.append((pos, previous, message.role, dump_parts(message.parts)))
            pointers.append(pos)
        self.counts.append(len(stored))
        return pointers


def encode(runs: Sequence[Run]) -> Shard:
    """The tables for these runs, sorted by run. Sets each run's `hash` and `run_id`."""
    rows = _MessageRows()
    spans = [span for run in runs for span in run.spans]
    cells: dict[str, Sequence[Any]] = {
        "history": [pointer for run in runs for pointer in rows.add(run.spans)],
        "output": [s.output if s.reply is None else dump_parts(s.reply) for s in spans],
        "params": [None if s.params is None else dumps(s.params) for s in spans],
    }
    for name in _JSON_COLUMNS:
        cells[name] = [dumps(value) if value else None for value in map(attrgetter(name), spans)]
    span_table = _table(SPANS, cells, spans)
    cells = {name: [row[at] for row in rows.rows] for at, name in enumerate(MESSAGES.names[1:])}
    message_table = _table(MESSAGES, cells, ())
    cells = dict(zip(_TOTALS, zip(*map(_totals, runs), strict=True), strict=False))
    cells["attributes"] = [dumps(run.attributes) for run in runs]
    cells["gaps"] = [dumps(run.gaps) for run in runs]
    run_table = _table(RUNS, cells, runs)

    span_counts = [len(run.spans) for run in runs]
    message_hashes = hashing.message_hashes(message_table, rows.counts)
    span_hashes = hashing.span_hashes(span_table, span_counts, message_hashes)
    run_hashes = hashing.run_hashes(run_table, span_hashes, message_hashes)
    copies: Counter[bytes] = Counter()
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


def _table(schema: pa.Schema, cells: dict[str, Sequence[Any]], items: Sequence[Any]) -> pa.Table:
    """Every column but the id and the hash: from `cells`, or else the items' field of that name."""
    columns = {}
    for field in schema:
        name = field.name
        if name not in ("run_id", "hash"):
            values = cells[name] if name in cells else list(map(attrgetter(name), items))
            is_text = field.type == pa.string()
            columns[name] = text_array(values) if is_text else pa.array(values, field.type)
    return pa.table(columns)


def text_array(values: Sequence[str | None]) -> pa.Array:
    try:
        column = pa.array(values, pa.string())
        if not pc.any(pc.match_substring_regex(column, SUSPECT)).as_py():
            return column
    except UnicodeEncodeError:
        pass
    return pa.array([value and escape(value) for value in values], pa.string())


def _keyed(
    table: pa.Table,
    schema: pa.Schema,
    runs: Sequence[Run],
    counts: Sequence[int],
    hashes: list[bytes] | None,
) -> pa.Table:
    ids = [run.run_id for run, count in zip(runs, counts, strict=True) for _ in range(count)]
    table = table.add_column(0, "run_id", pa.array(ids, pa.string()))
    if hashes is not None:
        table = table.append_column("hash", pa.array(hashes, pa.binary()))
    return table.cast(schema).sort_by("run_id")  # stable, so rows keep their order within a run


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


def _rows(table: pa.Table) -> list[dict[str, Any]]:
    return [
        {name: unescape(cell) if isinstance(cell, str) else cell for name, cell in row.items()}
        for row in table.to_pylist()
    ]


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
