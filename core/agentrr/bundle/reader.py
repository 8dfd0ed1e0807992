"""Open a bundle and load runs from it. A run that fails its hashes is never handed out."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import zstandard

from agentrr.bundle import limits
from agentrr.bundle.escape import MARK, unescape
from agentrr.bundle.files import BundleFiles, bundles_in, reading
from agentrr.bundle.findings import Damage, VerifyFinding
from agentrr.bundle.manifest import Manifest, Source, parse_manifest
from agentrr.bundle.parquet.table_file import TableFile
from agentrr.bundle.schema import MANIFEST, TABLES, shard_file
from agentrr.bundle.shard import Shard, check_rows
from agentrr.errors import AgentrrError
from agentrr.model import History, Message, Run, Span
from agentrr.text.jsontext import load_parts, loads

_BLOCK = 2**20
_JSON_COLUMNS = ("params", "gaps", "attributes", "events")


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turn Damage into a user's error, for commands that need an intact bundle."""
    try:
        yield
    except Damage as damage:
        raise AgentrrError(
            f"bundle {path} is damaged: {damage.finding}. `agentrr verify` lists all the damage"
        ) from None


class Bundle:
    """An open bundle. Opening it, and every method, may raise Damage."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = BundleFiles(path)
        if len(bundles := bundles_in(path)) > 1:
            raise AgentrrError(
                f"{path} holds {len(bundles)} bundles; name one, such as {bundles[0]}"
            )
        with reading(MANIFEST):
            data = self.files.read(MANIFEST, limits.ALWAYS_ALLOWED)
        try:
            self.manifest: Manifest = parse_manifest(data, str(path))
        except ValueError as error:
            raise Damage(VerifyFinding("manifest_invalid", str(error), MANIFEST)) from None

    def table(self, table: str, shard: str, run_ids: Collection[str] | None = None) -> pa.Table:
        """One table of a shard, with no check of its hashes."""
        with reading(name := shard_file(table, shard)):
            return TableFile(name, self.files.read(name), TABLES[table]).read(run_ids=run_ids)

    def load(self, shard: str, run_ids: Collection[str] | None = None) -> list[Run]:
        """Some or all of a shard's runs."""
        tables = self.rows(shard, run_ids)
        with reading(shard_file("spans", shard)):
            return decode(tables)

    def rows(self, shard: str, run_ids: Collection[str] | None = None) -> Shard:
        """The stored rows of some or all of a shard's runs, checked against their hashes."""
        tables = Shard(*(self.table(table, shard, run_ids) for table in TABLES))
        if findings := check_rows(tables, shard):
            raise Damage(findings[0])
        return tables

    def source_blocks(self, source: Source) -> Iterator[bytes]:
        """An input's original bytes. Stops just past the stated size, whatever the file holds."""
        left = source.size + 1
        with reading(source.path), self.files.open(source.path) as file:
            limits.check_expansion(source.size, self.files.size(source.path))
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            while left and (block := stream.read(min(_BLOCK, left))):
                left -= len(block)
                yield block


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
