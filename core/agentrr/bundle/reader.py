"""Open a bundle and load runs from it. A run that fails its hashes is never handed out."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import zstandard

from agentrr.bundle.files import Files
from agentrr.bundle.findings import Damage, Finding
from agentrr.bundle.manifest import Manifest, Source, parse_manifest
from agentrr.bundle.rows import check_rows
from agentrr.bundle.schema import MANIFEST, TABLES, shard_file
from agentrr.bundle.shard import Shard, decode
from agentrr.errors import AgentrrError
from agentrr.model import Run

_BLOCK = 2**20


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever goes wrong with one of a bundle's files into a finding."""
    try:
        yield
    except FileNotFoundError:
        raise Damage(Finding("file_missing", "the file is missing", name)) from None
    except (OSError, ValueError, pa.ArrowException, zstandard.ZstdError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise Damage(Finding("file_unreadable", f"cannot be read: {reason}", name)) from None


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
        with reading(MANIFEST), self.files.open(MANIFEST) as file:
            data = file.read()
        try:
            self.manifest: Manifest = parse_manifest(data, str(path))
        except ValueError as error:
            raise Damage(Finding("manifest_invalid", str(error), MANIFEST)) from None

    @contextmanager
    def parquet(self, name: str, schema: pa.Schema) -> Iterator[pq.ParquetFile]:
        with reading(name), self.files.open(name) as file:
            parquet = pq.ParquetFile(file, pre_buffer=False)
            if not parquet.schema_arrow.equals(schema):
                message = "the columns are not those of this format"
                raise Damage(Finding("schema_mismatch", message, name))
            yield parquet

    def table(self, name: str, schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
        with self.parquet(name, schema) as parquet:
            table = parquet.read(columns, use_threads=False)
            table.validate(full=True)
            return table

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
        if run_ids is None:
            return self.table(name, TABLES[table])
        with self.parquet(name, TABLES[table]) as parquet:
            # A forged statistic could hide rows here, but then the run's hash fails.
            groups = [
                group
                for group in range(parquet.num_row_groups)
                if _may_hold(parquet.metadata.row_group(group).column(0).statistics, run_ids)
            ]
            rows = parquet.read_row_groups(groups, use_threads=False)
            rows = rows.filter(pc.is_in(rows["run_id"], pa.array(list(run_ids), pa.string())))
            rows.validate(full=True)
            return rows

    def source_blocks(self, source: Source) -> Iterator[bytes]:
        """An input's original bytes. Stops just past the stated size, whatever the file holds."""
        left = source.size + 1
        with reading(source.path), self.files.open(source.path) as file:
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            while left and (block := stream.read(min(_BLOCK, left))):
                left -= len(block)
                yield block


def _may_hold(statistics: pq.Statistics | None, run_ids: Collection[str]) -> bool:
    if statistics is None or not statistics.has_min_max:
        return True
    low, high = statistics.min, statistics.max
    return any(low <= run_id <= high for run_id in run_ids)
