"""The second pass: turn one bucket of records into one shard."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa

from agentrr.bundle.to_tables import Encoder
from agentrr.bundle.writer import WrittenShard, write_shard
from agentrr.errors import AgentrrError
from agentrr.ingest.reader import Reader, Record
from agentrr.ingest.regroup import Grouping
from agentrr.ingest.report import LISTED, NewRun
from agentrr.ingest.spill import RunKey, Segment, Spill, traces_in
from agentrr.ingest.split import LocatedReject
from agentrr.ingest.unread.account import Coverage
from agentrr.ingest.unread.rejected import Rejected
from agentrr.ingest.unread.runs import read_runs
from agentrr.model import Run, gaps
from agentrr.text.jsontext import dumps, loads


@dataclass(frozen=True)
class BuildPlan:
    """What every bucket needs to know."""

    folder: Path
    readers: list[Reader]  # by source
    source_names: list[str]
    run_names: dict[RunKey, str]
    grouping: Grouping | None = None
    partial: frozenset[int] = frozenset()  # the sources that say that they are not all there is
    rejected: Rejected = field(default_factory=dict)


@dataclass
class BuildResult:
    shard: WrittenShard | None = None
    rejects: list[LocatedReject] = field(default_factory=list)
    gaps: Counter[str] = field(default_factory=Counter)  # runs that have each
    first_runs: list[tuple[NewRun, int]] = field(default_factory=list)  # each with its start
    coverage: dict[int, Coverage] = field(default_factory=partial(defaultdict, Coverage))


@dataclass
class RegroupResult:
    segments: dict[int, list[Segment]] = field(default_factory=dict)
    rejects: list[LocatedReject] = field(default_factory=list)
    runs: int = 0
    ungrouped: int = 0  # runs that lack what they were to be grouped by
    coverage: dict[int, Coverage] = field(default_factory=partial(defaultdict, Coverage))


def build(plan: BuildPlan, bucket: int, segments: Sequence[Segment]) -> BuildResult:
    built = BuildResult()
    with _lean_memory():
        runs: Iterable[Run]
        if plan.grouping is None:  # lazily, so that only one run is ever in memory
            traces = traces_in(segments)
            runs = (run for trace in traces for run in build_trace(plan, *trace, built))
        else:
            runs = _joined(plan, plan.grouping, segments)
        encoder, first = Encoder(), list[tuple[str | None, str, int]]()
        for run in runs:
            encoder.add(run)
            if run.gaps:
                built.gaps.update(run.gaps)
            if len(first) < LISTED:
                first.append((run.name, run.trace_id, run.start_ns or 0))
        if first:
            built.shard = write_shard(plan.folder, f"{bucket:05d}", encoder.finish())
    for run_id, (name, trace_id, start) in zip(encoder.run_ids, first, strict=False):
        built.first_runs.append((NewRun(run_id, name, trace_id), start))
    return built


@contextmanager
def _lean_memory() -> Iterator[None]:
    """Pause the garbage collector, which would free nothing, and avoid Arrow's caching pool."""
    pool = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        pa.set_memory_pool(pool)


def regroup(
    plan: BuildPlan, segments: Sequence[Segment], buckets: int, path: Path
) -> RegroupResult:
    """Move each run's records to its group's bucket. The group is known only once it is built."""
    assert plan.grouping is not None
    result, spill = RegroupResult(), Spill(path, buckets)
    for key, records in traces_in(segments):
        runs = build_trace(plan, key, records, result)
        groups = [plan.grouping.group(run, records[0].source) for run in runs]
        result.runs += len(runs)
        result.ungrouped += groups.count(None)
        family, trace_id, source_number = key
        for group in set(groups):
            # One trace may hold runs of several groups, so each copy says which it is for.
            tagged = family, dumps([group, trace_id]), source_number
            spill.add(trace_id if group is None else group, tagged, records)
    result.segments = spill.flush()
    return result


def _joined(plan: BuildPlan, grouping: Grouping, segments: Sequence[Segment]) -> list[Run]:
    members: dict[str | None, list[tuple[int, int, Run]]] = defaultdict(list)
    for (family, tagged, source_number), records in traces_in(segments):
        group, trace_id = loads(tagged)
        source, offset = records[0].source, records[0].offset
        for run in build_trace(plan, (family, trace_id, source_number), records, BuildResult()):
            if grouping.group(run, source) == group:
                members[group].append((source, offset, run))
    runs = [run for _, _, run in members.pop(None, [])]
    for group, found in members.items():
        found.sort(key=lambda member: member[:2])
        runs.append(grouping.join(group or "", [run for _, _, run in found], found[0][0]))
    return runs


def build_trace(
    plan: BuildPlan, key: RunKey, records: list[Record], result: BuildResult | RegroupResult
) -> list[Run]:
    def refuse(record: Record, reason: str) -> None:
        result.rejects.append((record.source, record.offset, len(record.data), reason))

    source = records[0].source
    reader = plan.readers[source]
    try:
        runs, coverage = read_runs(reader, records, refuse, _rejected_of(plan, key, records))
    except (AgentrrError, MemoryError):
        raise
    except Exception as error:  # a reader's bug costs one trace, not the whole ingest
        reason = f"internal error in the {reader.name} reader, {type(error).__name__}: {error}"
        for record in records:
            refuse(record, reason)
        return []
    result.coverage[source].add(coverage)
    is_partial = plan.partial and any(record.source in plan.partial for record in records)
    for run in runs:
        run.source = plan.source_names[source]
        if is_partial:
            run.add_gap(gaps.PARTIAL)
    if len(runs) == 1:
        runs[0].name = plan.run_names.get(key, runs[0].name)
    return runs


def _rejected_of(plan: BuildPlan, key: RunKey, records: list[Record]) -> list[str]:
    sources = {record.source for record in records} if plan.rejected else ()
    return [t for n in sources for run in (None, key[1]) for t in plan.rejected.get((n, run), ())]
