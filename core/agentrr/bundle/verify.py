"""Recompute every hash of a bundle from its rows and source bytes."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from blake3 import blake3

from agentrr.bundle import hashing, limits, schema
from agentrr.bundle.files import BundleFiles, reading
from agentrr.bundle.findings import Code, Damage, VerifyFinding
from agentrr.bundle.lineage import roots_behind
from agentrr.bundle.manifest import Counts, Manifest, Source, sources_hash
from agentrr.bundle.parquet.statistics import false_statistics
from agentrr.bundle.parquet.table_file import TableFile
from agentrr.bundle.reader import Bundle
from agentrr.bundle.schema import CHECKSUMS, MANIFEST, REJECTS_FILE, TABLES, shard_file
from agentrr.bundle.shard import Shard, check_rows, counts_of
from agentrr.workers import Progress, Workers, executor_for, no_progress, run_all

_CHECKSUM_LINE = re.compile(rb"([0-9a-f]{64})  ([!-~]+)\n")
_MAX_BAD_LINES = 100


class VerifyResult(msgspec.Struct, kw_only=True):
    """A bundle's integrity. `agentrr.evidence.audit` adds who signed it, and when."""

    path: str
    ok: bool = False
    root: str | None = None  # as the manifest states it
    counts: Counts | None = None  # those of the whole bundle, also in a subset
    subset: bool = False
    absent: int = 0
    derived_from: str | None = None
    derivation: str | None = None
    from_roots: list[str] = []  # of the bundles that were compacted or joined into it
    original_runs: int | None = None  # how many a redacted bundle says that its original has
    findings: list[VerifyFinding]


@dataclass
class _PartResult:
    """The result of checking one part of a bundle."""

    findings: list[VerifyFinding] = field(default_factory=list)
    leaves: list[bytes] = field(default_factory=list)
    run_ids: list[pa.Array] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    is_readable: bool = True  # whether every file of the part could be read

    def note(self, code: Code, message: str, file: str) -> None:
        self.findings.append(VerifyFinding(code, message, file))

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        try:
            yield
        except Damage as damage:
            self.findings.append(damage.finding)
            self.is_readable = False


def verify(
    path: Path, root: str | None = None, workers: Workers = None, progress: Progress = no_progress
) -> VerifyResult:
    """Check the bundle at `path`, and that it has `root` if one is given."""
    files = BundleFiles(path)
    try:
        with reading(None):
            names = set(files.names())
    except Damage as damage:
        return VerifyResult(path=str(path), findings=[damage.finding])
    top = _PartResult()
    checksums: dict[str, str] = {}
    with top.noting_damage():
        checksums = _read_checksums(files, top)
    try:
        bundle = Bundle(path)
    except Damage as damage:
        findings = [damage.finding, *top.findings]
        for name in sorted(checksums.keys() & names):
            findings += _check_file(files, name, checksums[name]).findings
        return VerifyResult(path=str(path), findings=list(dict.fromkeys(findings)))
    manifest = bundle.manifest
    shards = [shard_file(table, shard) for shard in manifest.shards for table in TABLES]
    rejects = [] if manifest.is_subset else [REJECTS_FILE]
    expected = [MANIFEST, *rejects, *shards, *(source.path for source in manifest.sources)]
    signature_files = set(filter(schema.SIGNATURE_PATH.fullmatch, names | checksums.keys()))
    original_files = {name for name in signature_files if name.startswith(schema.ORIGINAL)}
    if manifest.is_subset:
        expected += sorted(original_files)
    for name in sorted(checksums.keys() ^ set(expected)) if top.is_readable else ():
        problem = "is listed but not part of the bundle" if name in checksums else "is not listed"
        top.note("checksums_invalid", f"{name} {problem}", CHECKSUMS)
    for name in sorted(names - {*expected, CHECKSUMS} - (signature_files - original_files)):
        top.note("file_extra", "the file is not part of the bundle", name)

    # Each task may be sent to another process, and must not take the lists of all others along.
    bundle.manifest = msgspec.structs.replace(manifest, sources=[], shards=[], proof=None)
    tasks: list[Callable[[], _PartResult]] = [
        *(partial(_check_source, bundle, source) for source in manifest.sources),
        *(partial(_check_shard, bundle, shard) for shard in manifest.shards),
        *([] if manifest.is_subset else [partial(_check_rejects, bundle)]),
        *(partial(_check_file, files, name, checksums.get(name)) for name in expected),
    ]
    counts = manifest.header.counts
    spans = counts.spans * (counts.runs - manifest.absent) // max(counts.runs, 1)
    size = max(sum(source.size for source in manifest.sources), 1000 * spans)
    with executor_for(size // 4, workers) as executor:
        parts = run_all(executor, tasks, "Verifying", progress)
    findings = top.findings + [finding for part in parts for finding in part.findings]
    findings += _check_root(manifest, parts)
    if root is not None and root != manifest.root:
        message = f"the root is {manifest.root}, not the expected {root}"
        findings.append(VerifyFinding("root_unexpected", message, MANIFEST))
    stated = manifest.header.options.get("original_runs", "")
    return VerifyResult(
        path=str(path),
        ok=not findings,
        root=manifest.root,
        counts=counts,
        subset=manifest.is_subset,
        absent=manifest.absent,
        derived_from=manifest.header.derived_from,
        derivation=manifest.header.derivation,
        from_roots=roots_behind(manifest.header),
        original_runs=int(stated) if re.fullmatch(r"[0-9]{1,18}", stated) else None,
        findings=list(dict.fromkeys(findings)),
    )


def _read_checksums(files: BundleFiles, top: _PartResult) -> dict[str, str]:
    checksums: dict[str, str] = {}
    with reading(CHECKSUMS):
        for number, line in enumerate(io.BytesIO(files.read(CHECKSUMS, limits.ALWAYS_ALLOWED)), 1):
            if len(top.findings) == _MAX_BAD_LINES:
                raise ValueError("too many of its lines are malformed")
            match = _CHECKSUM_LINE.fullmatch(line)
            if match is None or match[2].decode() in checksums:
                top.note("checksums_invalid", f"line {number} is malformed or repeated", CHECKSUMS)
            else:
                checksums[match[2].decode()] = match[1].decode()
    return checksums


def _check_file(files: BundleFiles, name: str, stated: str | None) -> _PartResult:
    part = _PartResult()
    with part.noting_damage(), reading(name):
        if stated not in (None, files.sha256(name)):
            part.note("checksum_mismatch", f"the file does not match its line in {CHECKSUMS}", name)
    return part


def _check_source(bundle: Bundle, source: Source) -> _PartResult:
    part = _PartResult()
    with part.noting_damage():
        digest, size = blake3(), 0
        for block in bundle.source_blocks(source):
            digest.update(block)
            size += len(block)
        if (size, digest.hexdigest()) != (source.size, source.blake3):
            message = f"these are not the bytes of {source.name} that were ingested"
            part.note("source_mismatch", message, source.path)
    return part


def _checked_table(bundle: Bundle, name: str, columns: pa.Schema, part: _PartResult) -> pa.Table:
    with reading(name):
        file = TableFile(name, bundle.files.read(name), columns)
        table = file.read()
        for message in false_statistics(file, table):
            part.note("statistics_mismatch", message, name)
    return table


def _check_shard(bundle: Bundle, name: str) -> _PartResult:
    part = _PartResult()
    tables = []
    for table, columns in TABLES.items():
        with part.noting_damage():
            tables.append(_checked_table(bundle, shard_file(table, name), columns, part))
    if part.is_readable:
        shard = Shard(*tables)
        part.findings += check_rows(shard, name)
        part.leaves, part.counts = hashing.leaf_hashes(shard.runs), counts_of(shard.runs)
        part.run_ids = shard.runs["run_id"].chunks
    return part


def _check_rejects(bundle: Bundle) -> _PartResult:
    part = _PartResult()
    with part.noting_damage():
        rejects = _checked_table(bundle, REJECTS_FILE, schema.REJECTS, part)
        part.counts = Counts(rejected=rejects.num_rows)
        if hashing.rejects_hash(rejects).hex() != bundle.manifest.rejects_hash:
            part.note("rejects_mismatch", "the list of rejected records was changed", REJECTS_FILE)
    return part


def _check_root(manifest: Manifest, parts: list[_PartResult]) -> Iterator[VerifyFinding]:
    if not manifest.is_subset and sources_hash(manifest.sources) != manifest.sources_hash:
        yield VerifyFinding("source_mismatch", "the list of sources was changed", MANIFEST)
    if not all(part.is_readable for part in parts):
        return
    ids = pa.chunked_array([chunk for part in parts for chunk in part.run_ids], pa.string())
    if pc.count_distinct(ids, mode="all").as_py() < len(ids):
        yield VerifyFinding("row_unexpected", "a run's id occurs more than once", "runs/")
    counts = sum((part.counts for part in parts), Counts(runs=manifest.absent))
    stated = manifest.header.counts
    for name, count in msgspec.structs.asdict(counts).items():
        may_be_fewer = manifest.is_subset and name != "runs"
        if count > getattr(stated, name) or (count < getattr(stated, name) and not may_be_fewer):
            message = f"the header counts {getattr(stated, name)} {name}, and the rows {count}"
            yield VerifyFinding("counts_mismatch", message, MANIFEST)
    if manifest.root_over(leaf for part in parts for leaf in part.leaves) != manifest.root:
        message = "the root does not follow from the header and the runs' names and hashes in runs/"
        yield VerifyFinding("root_mismatch", message, MANIFEST)
