"""The second pass: turn one bucket of records into one shard."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
from msgspec.structs import replace

from agentrr.assembly.run import assemble
from agentrr.bundle.shard import encode
from agentrr.bundle.writer import WrittenShard, write_shard
from agentrr.errors import AgentrrError
from agentrr.ingest.reader import Reader, Record
from agentrr.ingest.regroup import Grouping
from agentrr.ingest.split import PlacedReject, RunKey, Segment, Spill, read_segment, run_key
from agentrr.jsontext import dumps, loads
from agentrr.model import Run

LISTED = 20  # runs that a report names


@dataclass(frozen=True)
class Plan:
    """What every bucket needs to know."""

    folder: Path
    readers: list[Reader]  # by source
    source_names: list[str]
    run_names: dict[RunKey, str]
    grouping: Grouping | None = None


@dataclass(frozen=True)
class Listed:
    run_id: str
    name: str | None
    trace_id: str
    start_ns: int | None


@dataclass
class Built:
    shard: WrittenShard | None = None
    rejects: list[PlacedReject] = field(default_factory=list)
    gaps: Counter[str] = field(default_factory=Counter)  # runs that have each
    listed: list[Listed] = field(default_factory=list)


@dataclass
class Regrouped:
    segments: dict[int, list[Segment]] = field(default_factory=dict)
    rejects: list[PlacedReject] = field(default_factory=list)
    runs: int = 0
    loose: int = 0  # runs that lack what they were to be grouped by


def build(plan: Plan, bucket: int, segments: Sequence[Segment]) -> Built:
    built = Built()
    with _lean_memory():
        runs: Iterable[Run]
        if plan.grouping is None:  # lazily, so that only a batch of runs is ever in memory
            traces = _traces(plan, segments)
            runs = (run for trace in traces for run in _runs(plan, *trace, built.rejects))
        else:
            runs = _joined(plan, plan.grouping, segments)
        first: list[Run] = []
        shard = encode(_noted(runs, built.gaps, first))
        if first:
            built.shard = write_shard(plan.folder, f"{bucket:05d}", shard)
    built.listed = [Listed(r.run_id, r.name, r.trace_id, r.start_ns) for r in first]
    return built


@contextmanager
def _lean_memory() -> Iterator[None]:
    """The collector would walk live objects to free nothing, and Arrow's own pool hoards pages."""
    pool = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        pa.set_memory_pool(pool)


def _noted(runs: Iterable[Run], gaps: Counter[str], first: list[Run]) -> Iterator[Run]:
    for run in runs:
        gaps.update(run.gaps)
        if len(first) < LISTED:
            first.append(run)
        yield run


def regroup(plan: Plan, segments: Sequence[Segment], buckets: int, path: Path) -> Regrouped:
    """A run's group is known only once it is built. Its records then move to the group's bucket."""
    assert plan.grouping is not None
    result, spill = Regrouped(), Spill(path, buckets)
    for key, records in _traces(plan, segments):
        runs = _runs(plan, key, records, result.rejects)
        groups = [plan.grouping.group(run, records[0].source) for run in runs]
        result.runs += len(runs)
        result.loose += groups.count(None)
        for group in set(groups):
            for record in records:
                # One trace may hold runs of several groups, so each copy says which it is for.
                copy = replace(record, trace_id=dumps([group, record.trace_id]))
                spill.add(record.trace_id if group is None else group, copy)
    result.segments = spill.flush()
    return result


def _joined(plan: Plan, grouping: Grouping, segments: Sequence[Segment]) -> list[Run]:
    members: dict[str | None, list[tuple[int, int, Run]]] = defaultdict(list)
    for (family, tagged, owner), copies in _traces(plan, segments):
        group, trace_id = loads(tagged)
        records = [replace(record, trace_id=trace_id) for record in copies]
        source, offset = records[0].source, records[0].offset
        for run in _runs(plan, (family, trace_id, owner), records, []):
            if grouping.group(run, source) == group:
                members[group].append((source, offset, run))
    runs = [run for _, _, run in members.pop(None, [])]
    for group, own in members.items():
        own.sort(key=lambda member: member[:2])
        runs.append(grouping.join(group or "", [run for _, _, run in own], own[0][0]))
    return runs


def _traces(plan: Plan, segments: Sequence[Segment]) -> Iterator[tuple[RunKey, list[Record]]]:
    families = [reader.family for reader in plan.readers]
    traces: dict[RunKey, list[Record]] = {}
    for segment in segments:
        for record in read_segment(segment):
            traces.setdefault(run_key(families[record.source], record), []).append(record)
    for key in list(traces):
        yield key, traces.pop(key)


def _runs(plan: Plan, key: RunKey, records: list[Record], rejects: list[PlacedReject]) -> list[Run]:
    def refuse(record: Record, reason: str) -> None:
        rejects.append((record.source, record.offset, len(record.data), reason))

    source = records[0].source
    reader = plan.readers[source]
    try:
        runs = [assemble(draft) for draft in reader.build(records, refuse) if draft.spans]
    except (AgentrrError, MemoryError):
        raise
    except Exception as error:  # a reader's bug costs one trace, not the whole ingest
        reason = f"internal error in the {reader.name} reader, {type(error).__name__}: {error}"
        for record in records:
            refuse(record, reason)
        return []
    for run in runs:
        run.source = plan.source_names[source]
    if len(runs) == 1:
        runs[0].name = plan.run_names.get(key, runs[0].name)
    return runs
