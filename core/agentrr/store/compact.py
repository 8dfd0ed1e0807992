"""Make one bundle of many. Its runs keep their ids and hashes, and its sources their bytes.

The new bundle names the old roots, so the catalog ignores those from the moment that it appears.
Only then are they deleted. A compaction that was killed has thus changed no answer.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa

from agentrr.bundle import hashing
from agentrr.bundle.escape import unescape
from agentrr.bundle.files import bundles_in, reading
from agentrr.bundle.findings import Damage, VerifyFinding
from agentrr.bundle.lineage import COMPACTED, INGESTS, ROOTS, OriginalIngest, original_ingests
from agentrr.bundle.manifest import Manifest, Source
from agentrr.bundle.parquet.table_file import TableFile
from agentrr.bundle.reader import Bundle, refusing_damage
from agentrr.bundle.schema import REJECTS, REJECTS_FILE
from agentrr.bundle.shard import Shard
from agentrr.bundle.verify import verify
from agentrr.bundle.writer import FRAME, finish_bundle, write_file, write_shard
from agentrr.errors import AgentrrError
from agentrr.store.catalog import Catalog
from agentrr.store.entries import as_entries, by_shard
from agentrr.store.folder import StoreFolder, staging
from agentrr.store.grown import holds
from agentrr.store.references import RunFinder
from agentrr.store.removal import remove_bundles, why_kept
from agentrr.store.scan import scan_paths, stamp
from agentrr.store.update import catalog_of
from agentrr.workers import Progress

_SHARD_SIZE = 16 * 2**20  # of its tables in memory: about that of an ingest's shard


class KeptBundle(msgspec.Struct):
    path: str
    reason: str


class Compaction(msgspec.Struct):
    bundle: str | None = None  # None if fewer than two could be compacted
    root: str | None = None
    runs: int = 0
    from_roots: list[str] = []
    removed: list[str] = []
    kept: list[KeptBundle] = []
    lost_names: list[str] = []  # of copies and parts, which are no longer runs of their own


def compact(
    finder: RunFinder, references: Sequence[str], include_signed: bool, progress: Progress
) -> Compaction:
    """With no references, the whole store."""
    store, result = finder.store, Compaction()
    if store.is_bundle:
        raise AgentrrError(f"{store.path} is one bundle, and not a store of many")
    paths = _chosen(finder, references, include_signed, result.kept)
    if len(paths) < 2:
        return result
    # What the cache says is not trusted here, since the result is kept for good.
    catalog = catalog_of(scan_paths(store.path, paths), finder.join)
    for path, problem in catalog.damaged.items():
        raise AgentrrError(f"bundle {path} is damaged: {problem}")
    live = [Bundle(store.path / name) for name in _by_time(catalog) if name not in catalog.replaced]
    for name in sorted(catalog.replaced):
        if not _is_held(Bundle(store.path / name), live):
            raise AgentrrError(
                f"another bundle claims to replace {name}, and lacks its sources; "
                "name the bundles to compact without it"
            )
    result.from_roots = sorted({known.root for known in catalog.stored.values()})
    with staging(store) as staged:
        manifest = _write(staged.folder, catalog, live, progress)
        if not (checked := verify(staged.folder, progress=progress)).ok:
            raise AgentrrError(
                f"nothing was changed, since a bundle is damaged: {checked.findings[0]}"
            )
        path, _ = staged.publish(manifest.root, COMPACTED)
    result.bundle, result.root, result.runs = str(path), manifest.root, manifest.header.counts.runs
    names = [
        set(rows["name"].drop_null().to_pylist()) for rows in (catalog.entries, catalog.counted)
    ]
    result.lost_names = sorted(map(unescape, names[0] - names[1]))
    for name, known in catalog.stored.items():
        if stamp(old := store.path / name) == known.stamp:
            result.removed.append(str(old))
        else:
            result.kept.append(KeptBundle(str(old), "it was changed or signed meanwhile"))
    for verdict in (v for old in result.removed for v in _verdicts(store, Path(old))):
        (store.experiments / path.name).mkdir(mode=0o700, exist_ok=True)
        verdict.rename(store.experiments / path.name / verdict.name)
    remove_bundles(finder, map(Path, result.removed))
    return result


def _verdicts(store: StoreFolder, bundle: Path) -> list[Path]:
    folder = store.experiments / bundle.name
    return [] if folder.is_symlink() or folder.parent.is_symlink() else list(folder.glob("*.json"))


def _chosen(
    finder: RunFinder, references: Sequence[str], include_signed: bool, kept: list[KeptBundle]
) -> list[Path]:
    store, catalog = finder.store, finder.catalog
    stored = {(store.path / name).resolve(): name for name in catalog.stored}
    names = set(catalog.stored) if not references else set()
    for path in (part for reference in references for part in bundles_in(store.find(reference))):
        if path.resolve() not in stored:
            raise AgentrrError(f"{path} is not among the intact bundles of {store.path}")
        names.add(stored[path.resolve()])
    reasons = {}
    for name in names:
        known = catalog.bundles[name]
        reason = why_kept(store, store.path / name, known.signed and not include_signed)
        if reason or not known.has_sources:
            reasons[name] = reason or "it has no sources: a fork, a subset or a redaction"
    # Its runs would count again, beside those that replaced them.
    for name in (catalog.replaced & names) - catalog.within(names - reasons.keys()).replaced:
        reasons.setdefault(name, "a bundle that stays has replaced it")
    kept += [KeptBundle(str(store.path / name), reasons[name]) for name in sorted(reasons)]
    return [store.path / name for name in sorted(names - reasons.keys())]


def _by_time(catalog: Catalog) -> list[str]:
    starts = catalog.entries.group_by("bundle").aggregate([("start_ns", "min")])
    names = starts.sort_by([("start_ns_min", "ascending"), ("bundle", "ascending")])["bundle"]
    return [name for name in names.to_pylist() if name in catalog.stored]


def _is_held(replaced: Bundle, live: Sequence[Bundle]) -> bool:
    """Whether deleting it loses no byte of its sources."""
    with refusing_damage(replaced.path):
        ingests = [(bundle, i) for bundle in live for i in original_ingests(bundle.manifest)]
        return all(
            any(holds(bundle, theirs, replaced, ours) for bundle, theirs in ingests)
            for ours in original_ingests(replaced.manifest)
        )


def _write(folder: Path, catalog: Catalog, live: Sequence[Bundle], progress: Progress) -> Manifest:
    shards = [
        write_shard(folder, f"{number:05d}", shard)
        for number, shard in enumerate(_shards(catalog, progress))
    ]
    sources: list[tuple[Source, str]] = []
    ingests: list[OriginalIngest] = []
    rejects = []
    for bundle in live:
        first = len(sources)
        with refusing_damage(bundle.path):
            for ingest in original_ingests(bundle.manifest):
                places = [first + place for place in ingest.sources]
                ingests.append(msgspec.structs.replace(ingest, sources=places))
            for source in bundle.manifest.sources:
                sources.append(_copy(bundle, source, folder, len(sources)))
            rejects.append(_rejects(bundle, first))
    roots = {
        root
        for known in catalog.stored.values()
        for root in (known.root, known.rereads, *known.compacts)
    }
    options = {
        ROOTS: " ".join(sorted(filter(None, roots))),
        INGESTS: msgspec.json.encode(ingests).decode(),
    }
    readers = dict(sorted(pair for ingest in ingests for pair in ingest.readers.items()))
    return finish_bundle(
        folder, shards, sources, pa.concat_tables(rejects), readers, options, None, COMPACTED
    )


def _shards(catalog: Catalog, progress: Progress) -> Iterator[Shard]:
    """The rows of each run that counts. Runs that are near in time stay together."""
    counted = catalog.counted.sort_by([("start_ns", "ascending"), ("run_id", "ascending")])
    places = by_shard(as_entries(counted, catalog.folder))
    held: list[Shard] = []
    size = 0
    for done, ((path, name), run_ids) in enumerate(places.items(), 1):
        with refusing_damage(path):
            held.append(Bundle(path).rows(name, run_ids))
        size += sum(table.nbytes for table in held[-1])
        if size >= _SHARD_SIZE or done == len(places):
            tables = zip(*held, strict=True)  # the sort is stable, so a run's rows keep their order
            yield Shard(*(pa.concat_tables(parts).sort_by("run_id") for parts in tables))
            held, size = [], 0
        progress("Compacting", done, len(places))


def _copy(bundle: Bundle, source: Source, folder: Path, number: int) -> tuple[Source, str]:
    path = f"sources/{number}-{source.path.partition('-')[2]}"
    with reading(source.path):
        file = bundle.files.open(source.path)
    with file:
        checksum = write_file(folder, path, iter(partial(file.read, FRAME), b""))
    return msgspec.structs.replace(source, path=path), checksum


def _rejects(bundle: Bundle, first_source: int) -> pa.Table:
    with reading(REJECTS_FILE):
        table = TableFile(REJECTS_FILE, bundle.files.read(REJECTS_FILE), REJECTS).read()
    if hashing.rejects_hash(table).hex() != bundle.manifest.rejects_hash:
        raise Damage(VerifyFinding("rejects_mismatch", "the list was changed", REJECTS_FILE))
    numbers = [number + first_source for number in table["source"].to_pylist()]
    return table.set_column(0, REJECTS.field(0), pa.array(numbers, pa.int64()))
