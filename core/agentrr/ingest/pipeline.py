"""Run an ingest. Memory is bounded by the size of a bucket, whatever the size of the input."""

import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from agentrr.assembly.run import VERSION
from agentrr.bundle.manifest import Source
from agentrr.bundle.writer import FRAME, finish_bundle, write_source
from agentrr.errors import AgentrrError
from agentrr.ingest import report
from agentrr.ingest.build import BuildPlan, BuildResult, RegroupResult, build, regroup
from agentrr.ingest.detect import DetectedInput, byte_ranges, detect_all
from agentrr.ingest.discover import Input
from agentrr.ingest.explain.lineage import column_origins
from agentrr.ingest.live_files import NotAtRest, changed, copy_live, watching
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.readable import is_compressed
from agentrr.ingest.reader import Reader
from agentrr.ingest.regroup import SESSION, Grouping
from agentrr.ingest.rejects import lines_at, list_rejects, rejects_table
from agentrr.ingest.report import LISTED
from agentrr.ingest.spill import RunKey, Segment
from agentrr.ingest.split import ByteRange, SplitResult, split, unused_attachments
from agentrr.ingest.unread.account import Coverage
from agentrr.ingest.unread.rejected import rejected_records
from agentrr.ingest.unread.sources import MostlyUnread, partial_sources, refuse_mostly_unread
from agentrr.text.decoding import UTF_8
from agentrr.workers import Progress, executor_for, no_progress, run_all

_TYPICAL_COMPRESSION = 10
_RANGES_PER_TASK = 4  # small ones reuse their memory, where each large one is given fresh pages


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
    if options.pulled:  # a reply's number is no name for a run
        inputs = [replace(item, run_name=None, pulled=True) for item in inputs]
    inputs = copy_live(inputs, scratch / "live")
    (work := scratch / "reading").mkdir()
    # The tasks of a caller's executor cannot be waited for, so they are not stopped half way.
    watched = progress if isinstance(options.workers, Executor) else watching(inputs, progress)
    try:
        written = _read(inputs, readers, options, folder, work, watched, explain)
        if not changed(inputs):
            return written
    except NotAtRest:
        pass
    except Exception:
        changed(inputs)  # raises if that is the cause
        raise
    for used in (folder, work):
        shutil.rmtree(used)
        used.mkdir(mode=0o700)
    inputs = copy_live(inputs, work / "copies", every=True)
    return _read(inputs, readers, options, folder, work, progress, explain)


def _read(
    inputs: Sequence[Input],
    readers: Sequence[Reader],
    options: IngestOptions,
    folder: Path,
    scratch: Path,
    progress: Progress,
    explain: bool,
) -> report.IngestReport:
    """Only reading a file shows that it is mostly unread. It is then skipped, in a new start."""
    while True:
        work = Path(tempfile.mkdtemp(dir=scratch))
        try:
            return _read_once(inputs, readers, options, folder, work, progress, explain)
        except MostlyUnread as found:
            why = found.reasons
        inputs = [replace(i, skip_reason=why.get(i.label, i.skip_reason)) for i in inputs]
        shutil.rmtree(work)
        shutil.rmtree(folder)
        folder.mkdir(mode=0o700)


def _read_once(
    inputs: Sequence[Input],
    readers: Sequence[Reader],
    options: IngestOptions,
    folder: Path,
    scratch: Path,
    progress: Progress,
    explain: bool,
) -> report.IngestReport:
    size = sum(item.size * (_TYPICAL_COMPRESSION if is_compressed(item) else 1) for item in inputs)
    with executor_for(size, options.workers) as executor:
        sources, skipped = detect_all(executor, inputs, readers, options, scratch, progress)
        stored_sources, splits = _split_all(executor, sources, options, folder, scratch, progress)
        read = [source.input for source in sources]
        with_one_run = {n for n, keys in _keys_by_source(splits).items() if len(keys) == 1}
        plan = BuildPlan(
            folder,
            [source.reader for source in sources],
            [item.name for item in read],
            _run_names(sources, splits, options.name),
            Grouping.of(options.run_by, read, options.name) if options.run_by else None,
            partial_sources(sources),
            rejected_records((r for part in splits for r in part.rejects), sources, with_one_run),
        )
        regrouped = _regroup_all(executor, plan, splits, scratch, progress)
        tasks: list[Callable[[], BuildResult]] = [
            partial(build, plan, *bucket) for bucket in _by_bucket(regrouped or splits)
        ]
        built = run_all(executor, tasks, "Building", progress)

    coverage = [Coverage() for _ in sources]
    for number, own in (item for part in regrouped or built for item in part.coverage.items()):
        coverage[number].add(own)
    if not options.format and options.mapping is None:
        refuse_mostly_unread(sources, coverage)
    parts: list[SplitResult | RegroupResult | BuildResult] = [*splits, *regrouped, *built]
    located = [reject for part in parts for reject in part.rejects]
    rejects = rejects_table(located + unused_attachments(sources, splits), sources)
    shards = [part.shard for part in built if part.shard]
    _refuse_bad_input(sources, splits, rejects, bool(shards), options.strict)
    manifest = finish_bundle(
        folder,
        shards,
        stored_sources,
        rejects,
        readers={"steps": VERSION} | {s.reader.name: s.reader.version for s in sources},
        options=options.stored(),
        derived_from=options.reread_of,
        derivation=options.reread_of and "reread",
    )
    listed = [run for part in built for run in part.first_runs]
    listed.sort(key=lambda item: (item[0].name is None, item[0].name, item[1], item[0].id))
    return report.IngestReport(
        root=manifest.root,
        **msgspec.structs.asdict(manifest.header.counts),
        sources=list(_sources_read(sources, coverage, explain)),
        skipped=[report.Skipped(item.input.label, item.summary) for item in skipped],
        first_rejected=list_rejects(rejects.slice(0, LISTED), sources),
        first_runs=[run for run, _ in listed[:LISTED]],
        gaps=dict(sorted(sum((part.gaps for part in built), Counter[str]()).items())),
        credentials=list(_credentials(sources, splits)),
        ungrouped=sum(part.ungrouped for part in regrouped),
    )


def _sources_read(
    sources: Sequence[DetectedInput], coverage: list[Coverage], explain: bool
) -> Iterator[report.SourceRead]:
    formats = set()
    for number, source in enumerate(sources):
        name = source.reader.name
        read = report.SourceRead(source.input.label, name, source.input.size, source.setup.notes)
        read.unread = list(coverage[number].fields)
        if source.readable.encoding != UTF_8:
            read.encoding = source.readable.encoding
        if explain and not source.attachment_key and (number < LISTED or name not in formats):
            formats.add(name)
            read.columns = column_origins(source)
        yield read


def _by_bucket(parts: Iterable[SplitResult | RegroupResult]) -> list[tuple[int, list[Segment]]]:
    buckets: dict[int, list[Segment]] = defaultdict(list)
    for part in parts:
        for bucket, segments in part.segments.items():
            buckets[bucket] += segments
    return sorted(buckets.items())


def _regroup_all(
    executor: Executor,
    plan: BuildPlan,
    splits: Sequence[SplitResult],
    scratch: Path,
    progress: Progress,
) -> list[RegroupResult]:
    if plan.grouping is None:
        return []
    buckets = _by_bucket(splits)
    tasks: list[Callable[[], RegroupResult]] = [
        partial(regroup, plan, segments, len(buckets), scratch / f"regrouped-{number}")
        for number, segments in buckets
    ]
    regrouped = run_all(executor, tasks, "Grouping", progress)
    if 0 < sum(part.runs for part in regrouped) == sum(part.ungrouped for part in regrouped):
        by = plan.grouping.by
        what = "a session id" if by == SESSION else f"the attribute {by}"
        raise AgentrrError(f"--run-by {by}: no trace has {what}; --run-by file needs none")
    return regrouped


def _store(folder: Path, number: int, source: DetectedInput) -> tuple[Source, str]:
    return write_source(
        folder, number, source.input.name, source.reader.name, source.input.blocks(FRAME)
    )


def _split_all(
    executor: Executor,
    sources: Sequence[DetectedInput],
    options: IngestOptions,
    folder: Path,
    scratch: Path,
    progress: Progress,
) -> tuple[list[tuple[Source, str]], list[SplitResult]]:
    step = options.bucket_size
    batches: list[list[ByteRange]] = []
    filled = step
    for number, source in enumerate(sources):
        for start, end in byte_ranges(source, step // _RANGES_PER_TASK):
            if filled >= step:
                batches.append([])
                filled = 0
            batches[-1].append(ByteRange(number, source, start, end))
            filled += end - start
    buckets = sum(source.readable.size for source in sources) // step + 1
    tasks: list[Callable[[], Any]] = [partial(_store, folder, *item) for item in enumerate(sources)]
    tasks += [partial(split, b, buckets, scratch / f"spill-{n}") for n, b in enumerate(batches)]
    results = run_all(executor, tasks, "Reading", progress)
    return results[: len(sources)], results[len(sources) :]


def _keys_by_source(splits: Sequence[SplitResult]) -> dict[int, set[RunKey]]:
    keys: dict[int, set[RunKey]] = defaultdict(set)
    for result in splits:
        for number, found in result.keys.items():
            keys[number] |= found
    return keys


def _run_names(
    sources: Sequence[DetectedInput], splits: Sequence[SplitResult], name: str | None
) -> dict[RunKey, str]:
    keys = _keys_by_source(splits)
    all_keys = {key for found in keys.values() for key in found}
    if name and len(all_keys) == 1:
        return {all_keys.pop(): name}
    names: dict[RunKey, str] = {}
    for number, source in sorted(enumerate(sources), key=lambda item: item[1].setup.is_supplement):
        if len(keys[number]) == 1 and source.input.run_name:
            names.setdefault(keys[number].pop(), source.input.run_name)
    return names


def _refuse_bad_input(
    sources: Sequence[DetectedInput],
    splits: Sequence[SplitResult],
    rejects: pa.Table,
    has_runs: bool,
    strict: bool,
) -> None:
    keys = _keys_by_source(splits)
    for number, source in enumerate(sources):
        if not has_runs or (source.input.named and not keys[number] and not source.attachment_key):
            owners = rejects["source"].to_pylist()
            first = rejects.slice(owners.index(number), 1) if number in owners else rejects[:0]
            cause = "".join(f" (line {r.line}: {r.reason})" for r in list_rejects(first, sources))
            shown = source.input.label
            raise AgentrrError(f"{shown}: read as {source.reader.name}, it holds no run{cause}")
    if strict and rejects.num_rows:
        lines = [str(record) for record in list_rejects(rejects.slice(0, 5), sources)]
        lines.append(f"--strict: {rejects.num_rows:,} unreadable record(s), so nothing was written")
        raise AgentrrError("\n".join(lines))


def _credentials(
    sources: Sequence[DetectedInput], splits: Sequence[SplitResult]
) -> Iterator[report.CredentialFound]:
    counts = sum((result.credentials for result in splits), Counter[tuple[int, str]]())
    first = {key: at for result in reversed(splits) for key, at in result.first_credential.items()}
    for (number, kind), count in sorted(counts.items()):
        source = sources[number]
        offset, _ = source.readable.locate(first[number, kind])
        line = next(lines_at(source.readable.input_path, [offset]))
        yield report.CredentialFound(source.input.label, line, kind, count)
