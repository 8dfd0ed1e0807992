"""Open a bundle and load runs from it. A run that fails its hashes is never handed out."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import zstandard

from agentrr.bundle import limits
from agentrr.bundle.files import Files, bundles_in, reading
from agentrr.bundle.findings import Damage, VerifyFinding
from agentrr.bundle.from_tables import decode
from agentrr.bundle.manifest import Manifest, Source, parse_manifest
from agentrr.bundle.parquet.table_file import TableFile
from agentrr.bundle.rows import check_rows
from agentrr.bundle.schema import MANIFEST, TABLES, shard_file
from agentrr.bundle.shard import Shard
from agentrr.errors import AgentrrError
from agentrr.model.run import Run

_BLOCK = 2**20


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """For commands that need an intact bundle to do their job."""
    try:
        yield
    except Damage as damage:
        raise AgentrrError(
            f"bundle {path} is damaged: {damage.finding}. `agentrr verify` lists all the damage"
        ) from None


class Bundle:
    """Every method raises Damage, and so does opening one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = Files(path)
        if len(parts := bundles_in(path)) > 1:
            raise AgentrrError(f"{path} holds {len(parts)} bundles; name one, such as {parts[0]}")
        with reading(MANIFEST):
            data = self.files.read(MANIFEST, limits.FREE)
        try:
            self.manifest: Manifest = parse_manifest(data, str(path))
        except ValueError as error:
            raise Damage(VerifyFinding("manifest_invalid", str(error), MANIFEST)) from None

    def table_file(self, name: str, schema: pa.Schema) -> TableFile:
        with reading(name):
            return TableFile(name, self.files.read(name), schema)

    def table(self, name: str, schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
        with reading(name):
            return self.table_file(name, schema).read(columns)

    def load(self, shard: str, run_ids: Collection[str] | None = None) -> list[Run]:
        """Some or all of a shard's runs."""
        tables = self.rows(shard, run_ids)
        with reading(shard_file("spans", shard)):
            return decode(tables)

    def rows(self, shard: str, run_ids: Collection[str] | None = None) -> Shard:
        """The stored rows of some or all of a shard's runs, checked against their hashes."""
        tables = Shard(*(self._rows_of(table, shard, run_ids) for table in TABLES))
        if findings := check_rows(tables, shard):
            raise Damage(findings[0])
        return tables

    def _rows_of(self, table: str, shard: str, run_ids: Collection[str] | None) -> pa.Table:
        name = shard_file(table, shard)
        with reading(name):
            return self.table_file(name, TABLES[table]).read(run_ids=run_ids)

    def source_blocks(self, source: Source) -> Iterator[bytes]:
        """An input's original bytes. Stops just past the stated size, whatever the file holds."""
        left = source.size + 1
        with reading(source.path), self.files.open(source.path) as file:
            limits.check_expansion(source.size, self.files.size(source.path))
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            while left and (block := stream.read(min(_BLOCK, left))):
                left -= len(block)
                yield block
