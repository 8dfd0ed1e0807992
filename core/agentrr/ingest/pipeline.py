"""Run an ingest. Memory is bounded by the size of a bucket, whatever the size of the input."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from agentrr.assembly.run import VERSION
from agentrr.bundle.manifest import Source
from agentrr.bundle.writer import FRAME, finish, write_source
from agentrr.errors import AgentrrError
from agentrr.ingest import report
from agentrr.ingest.build import LISTED, BuildPlan, Built, Regrouped, build, regroup
from agentrr.ingest.detect import Surveyed, ranges
from agentrr.ingest.discover import Input
from agentrr.ingest.explain.lineage import trace_fields
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.places import lines_at, rejects_table
from agentrr.ingest.plain import is_compressed
from agentrr.ingest.reader import Reader
from agentrr.ingest.regroup import SESSION, Grouping
from agentrr.ingest.sources import survey_all
from agentrr.ingest.spill import RunKey, Segment
from agentrr.ingest.split import ByteRange, Split, split
from agentrr.workers import Progress, executor_for, no_progress, run_all

_USUAL_COMPRESSION = 10
_PIECES = 4  # to a task: small ones reuse their memory, where each large one is given fresh pages


def write_bundle(
    inputs: Sequence[Input],
    readers: Sequence[Reader],
    options: IngestOptions,
    folder: Path,
    scratch: Path,
    progress: Progress = no_progress,
    explain: bool = False,
) -> report.IngestReport:
    """Read `inputs` into a bundle at `folder`, for the caller to publish."""
    size = sum(item.size * (_USUAL_COMPRESSION if _compressed(item) else 1) for item in inputs)
    with executor_for(size, options.workers) as executor:
        sources, skipped = survey_all(executor, inputs, readers, options, scratch, progress)
        kept, splits = _split_all(executor, sources, options, folder, scratch, progress)
        read = [source.input for source in sources]
        plan = BuildPlan(
            folder,
            [source.reader for source in sources],
            [item.name for item in read],
            _run_names(sources, splits, options.name),
            Grouping.of(options.run_by, read, options.name) if options.run_by else None,
        )
        moved = _regroup_all(executor, plan, splits, scratch, progress)
        tasks: list[Callable[[], Built]] = [
            partial(build, plan, *bucket) for bucket in _by_bucket(moved or splits)
        ]
        built = run_all(executor, tasks, "Building", progress)

    placed = [reject for part in splits for reject in part.rejects]
    placed += [reject for part in moved for reject in part.rejects]
    placed += [reject for part in built for reject in part.rejects]
    placed += [(n, s.plain.size, 0, s.plain.fault) for n, s in enumerate(sources) if s.plain.fault]
    rejects = rejects_table(placed, sources)
    shards = [part.shard for part in built if part.shard]
    _refuse_bad_input(sources, splits, rejects, bool(shards), options.strict)
    manifest = finish(
        folder,
        shards,
        kept,
        rejects,
        readers={"steps": VERSION} | {s.reader.name: s.reader.version for s in sources},
        options=options.shaping(),
        derived_from=options.reread_of,
        derivation=options.reread_of and "reread",
    )
    listed = [run for part in built for run in part.listed]
    listed.sort(key=lambda run: (run.name is None, run.name, run.start_ns or 0, run.run_id))
    return report.IngestReport(
        root=manifest.root,
        **msgspec.structs.asdict(manifest.header.counts),
        sources=list(_sources_read(sources, explain)),
        skipped=[report.Skipped(item.input.shown, item.summary) for item in skipped],
        first_rejected=_described(rejects.slice(0, LISTED), sources),
        first_runs=[report.NewRun(r.run_id, r.name, r.trace_id) for r in listed[:LISTED]],
        gaps=dict(sorted(sum((part.gaps for part in built), Counter[str]()).items())),
        credentials=list(_credentials(sources, splits)),
        ungrouped=sum(part.loose for part in moved),
    )


def _sources_read(sources: Sequence[Surveyed], explain: bool) -> Iterator[report.SourceRead]:
    formats = set()
    for number, source in enumerate(sources):
        name = source.reader.name
        read = report.SourceRead(source.input.shown, name, source.input.size, source.fit.notes)
        if explain and (number < LISTED or name not in formats):
            formats.add(name)
            read.columns = trace_fields(source)
        yield read


def _compressed(item: Input) -> bool:
    try:
        return is_compressed(item)
    except OSError:
        return False  # the survey names the cause


def _by_bucket(parts: Iterable[Split | Regrouped]) -> list[tuple[int, list[Segment]]]:
    buckets: dict[int, list[Segment]] = defaultdict(list)
    for part in parts:
        for bucket, segments in part.segments.items():
            buckets[bucket] += segments
    return sorted(buckets.items())


def _regroup_all(
    executor: Executor, plan: BuildPlan, splits: Sequence[Split], scratch: Path, progress: Progress
) -> list[Regrouped]:
    if plan.grouping is None:
        return []
    buckets = _by_bucket(splits)
    tasks: list[Callable[[], Regrouped]] = [
        partial(regroup, plan, segments, len(buckets), scratch / f"regrouped-{number}")
        for number, segments in buckets
    ]
    moved = run_all(executor, tasks, "Grouping", progress)
    if 0 < sum(part.runs for part in moved) == sum(part.loose for part in moved):
        by = plan.grouping.by
        what = "a session id" if by == SESSION else f"the attribute {by}"
        raise AgentrrError(f"--run-by {by}: no trace has {what}; --run-by file needs none")
    return moved


def _keep(folder: Path, number: int, source: Surveyed) -> tuple[Source, str]:
    return write_source(
        folder, number, source.input.name, source.reader.name, source.input.blocks(FRAME)
    )


def _split_all(
    executor: Executor,
    sources: Sequence[Surveyed],
    options: IngestOptions,
    folder: Path,
    scratch: Path,
    progress: Progress,
) -> tuple[list[tuple[Source, str]], list[Split]]:
    step = options.bucket_size
    batches: list[list[ByteRange]] = []
    filled = step
    for number, source in enumerate(sources):
        for start, end in ranges(source, step // _PIECES):
            if filled >= step:
                batches.append([])
                filled = 0
            batches[-1].append(ByteRange(number, source, start, end))
            filled += end - start
    buckets = sum(source.plain.size for source in sources) // step + 1
    tasks: list[Callable[[], Any]] = [partial(_keep, folder, *item) for item in enumerate(sources)]
    tasks += [partial(split, b, buckets, scratch / f"spill-{n}") for n, b in enumerate(batches)]
    results = run_all(executor, tasks, "Reading", progress)
    return results[: len(sources)], results[len(sources) :]


def _keys_by_source(splits: Sequence[Split]) -> dict[int, set[RunKey]]:
    keys: dict[int, set[RunKey]] = defaultdict(set)
    for result in splits:
        for number, found in result.keys.items():
            keys[number] |= found
    return keys


def _run_names(
    sources: Sequence[Surveyed], splits: Sequence[Split], given: str | None
) -> dict[RunKey, str]:
    keys = _keys_by_source(splits)
    every = {key for found in keys.values() for key in found}
    if given and len(every) == 1:
        return {every.pop(): given}
    names: dict[RunKey, str] = {}
    for number, source in sorted(enumerate(sources), key=lambda item: item[1].fit.is_annex):
        if len(keys[number]) == 1 and source.input.run_name:
            names.setdefault(keys[number].pop(), source.input.run_name)
    return names


def _described(rejects: pa.Table, sources: Sequence[Surveyed]) -> list[report.RejectedRecord]:
    return [
        report.RejectedRecord(sources[row["source"]].input.shown, row["line"], row["reason"])
        for row in rejects.to_pylist()
    ]


def _refuse_bad_input(
    sources: Sequence[Surveyed],
    splits: Sequence[Split],
    rejects: pa.Table,
    has_runs: bool,
    strict: bool,
) -> None:
    keys = _keys_by_source(splits)
    for number, source in enumerate(sources):
        if not has_runs or (source.input.named and not keys[number]):
            owners = rejects["source"].to_pylist()
            own = rejects.slice(owners.index(number), 1) if number in owners else rejects[:0]
            cause = "".join(f" (line {r.line}: {r.reason})" for r in _described(own, sources))
            shown = source.input.shown
            raise AgentrrError(f"{shown}: read as {source.reader.name}, it holds no run{cause}")
    if strict and rejects.num_rows:
        lines = [str(record) for record in _described(rejects.slice(0, 5), sources)]
        lines.append(f"--strict: {rejects.num_rows:,} unreadable record(s), so nothing was written")
        raise AgentrrError("\n".join(lines))


def _credentials(
    sources: Sequence[Surveyed], splits: Sequence[Split]
) -> Iterator[report.CredentialFound]:
    counts = sum((result.credentials for result in splits), Counter[tuple[int, str]]())
    first = {key: at for result in reversed(splits) for key, at in result.first_credential.items()}
    for (number, kind), count in sorted(counts.items()):
        source = sources[number]
        line = next(lines_at(source.plain.path, [first[number, kind]]))
        yield report.CredentialFound(source.input.shown, line, kind, count)
