"""From a shard's tables to runs."""

from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from agentrr.bundle.escape import MARK, unescape
from agentrr.bundle.shard import Shard
from agentrr.model.run import History, Message, Run, Span
from agentrr.text.jsontext import load_parts, loads

_JSON_COLUMNS = ("params", "gaps", "attributes", "events")


def decode(shard: Shard) -> list[Run]:
    """Decode tables whose hashes have been checked. Raises ValueError for an invalid cell."""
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
    for name in _JSON_COLUMNS:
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
