"""Run an ingest. Memory is bounded by the size of a bucket, whatever the size of the input."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from agentrr.assembly.run import VERSION
from agentrr.bundle.manifest import Source
from agentrr.bundle.writer import finish, write_source
from agentrr.errors import AgentrrError
from agentrr.ingest import report
from agentrr.ingest.build import LISTED, Built, Plan, build
from agentrr.ingest.inputs import Input
from agentrr.ingest.places import lines_at, rejects_table
from agentrr.ingest.plain import is_compressed
from agentrr.ingest.reader import Reader
from agentrr.ingest.split import Piece, RunKey, Segment, Split, split
from agentrr.ingest.survey import Surveyed, Unread, ranges, survey
from agentrr.workers import Progress, executor_for, no_progress, run_all

BUCKET_SIZE = 32 * 2**20
_USUAL_COMPRESSION = 10


@dataclass(frozen=True)
class Options:
    format: str | None = None
    name: str | None = None
    strict: bool = False
    workers: int | None = None
    bucket_size: int = BUCKET_SIZE
    reread_of: str | None = None  # the root of the bundle that the inputs came from

    def shaping(self) -> dict[str, str]:
        """The options that shape the result, which the header keeps."""
        return {key: value for key in ("format", "name") if (value := getattr(self, key))}


def write_bundle(
    inputs: Sequence[Input],
    readers: Sequence[Reader],
    options: Options,
    folder: Path,
    scratch: Path,
    progress: Progress = no_progress,
) -> report.Report:
    """Read `inputs` into a bundle at `folder`, for the caller to publish."""
    size = sum(item.size * (_USUAL_COMPRESSION if _compressed(item) else 1) for item in inputs)
    with executor_for(size, options.workers) as executor:
        sources, skipped = _survey_all(executor, inputs, readers, options, scratch, progress)
        kept, splits = _split_all(executor, sources, options, folder, scratch, progress)
        plan = Plan(
            folder,
            [source.reader for source in sources],
            [source.input.name for source in sources],
            _run_names(sources, splits, options.name),
        )
        buckets: dict[int, list[Segment]] = defaultdict(list)
        for result in splits:
            for bucket, segments in result.segments.items():
                buckets[bucket] += segments
        tasks: list[Callable[[], Built]] = [
            partial(build, plan, *b) for b in sorted(buckets.items())
        ]
        built = run_all(executor, tasks, "Building", progress)

    placed = [reject for part in splits for reject in part.rejects]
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
    return report.Report(
        root=manifest.root,
        **msgspec.structs.asdict(manifest.header.counts),
        sources=[report.SourceRead(s.input.shown, s.reader.name, s.input.size) for s in sources],
        skipped=[report.Skipped(item.input.shown, item.reason) for item in skipped],
        first_rejected=_described(rejects.slice(0, LISTED), sources),
        first_runs=[report.NewRun(r.run_id, r.name, r.trace_id) for r in listed[:LISTED]],
        gaps=dict(sorted(sum((part.gaps for part in built), Counter[str]()).items())),
        credentials=list(_credentials(sources, splits)),
    )


def _compressed(item: Input) -> bool:
    try:
        return is_compressed(item)
    except OSError:
        return False  # the survey names the cause


def _survey_all(
    executor: Executor,
    inputs: Sequence[Input],
    readers: Sequence[Reader],
    options: Options,
    scratch: Path,
    progress: Progress,
) -> tuple[list[Surveyed], list[Unread]]:
    forced = next((reader for reader in readers if reader.name == options.format), None)
    if options.format and forced is None:
        names = ", ".join(reader.name for reader in readers)
        raise AgentrrError(f"--format {options.format} is not known; the formats are {names}")
    tasks: list[Callable[[], Surveyed | Unread]] = [
        partial(survey, item, scratch / f"plain-{number}", readers, forced)
        for number, item in enumerate(inputs)
    ]
    results = run_all(executor, tasks, "Opening", progress)
    sources = [result for result in results if isinstance(result, Surveyed)]
    unread = [result for result in results if isinstance(result, Unread)]
    if fatal := [item for item in unread if item.input.named or not sources]:
        raise AgentrrError(
            "\n".join(f"{item.input.shown}: {item.reason}" for item in fatal[:LISTED])
        )
    return sources, unread


def _keep(folder: Path, number: int, source: Surveyed) -> tuple[Source, str]:
    return write_source(
        folder, number, source.input.name, source.reader.name, source.input.blocks()
    )


def _split_all(
    executor: Executor,
    sources: Sequence[Surveyed],
    options: Options,
    folder: Path,
    scratch: Path,
    progress: Progress,
) -> tuple[list[tuple[Source, str]], list[Split]]:
    step = options.bucket_size
    batches: list[list[Piece]] = []
    filled = step
    for number, source in enumerate(sources):
        for start, end in ranges(source, step):
            if filled + end - start > step:
                batches.append([])
                filled = 0
            batches[-1].append(Piece(number, source, start, end))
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
    for number, source in enumerate(sources):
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
) -> Iterator[report.Credential]:
    counts = sum((result.credentials for result in splits), Counter[tuple[int, str]]())
    first = {key: at for result in reversed(splits) for key, at in result.first_credential.items()}
    for (number, kind), count in sorted(counts.items()):
        source = sources[number]
        line = next(lines_at(source.plain.path, [first[number, kind]]))
        yield report.Credential(source.input.shown, line, kind, count)
