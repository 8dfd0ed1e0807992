"""Open a bundle and load runs from it. A run that fails its hashes is never handed out."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import zstandard

from agentrr.bundle import limits
from agentrr.bundle.files import BundleFiles, bundles_in, reading
from agentrr.bundle.findings import Damage, VerifyFinding
from agentrr.bundle.from_tables import decode
from agentrr.bundle.manifest import Manifest, Source, parse_manifest
from agentrr.bundle.parquet.table_file import TableFile
from agentrr.bundle.schema import MANIFEST, TABLES, shard_file
from agentrr.bundle.shard import Shard, check_rows
from agentrr.errors import AgentrrError
from agentrr.model.run import Run

_BLOCK = 2**20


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
