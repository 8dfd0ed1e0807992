"""The second pass: turn one bucket of records into one shard."""

import gc
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agentrr.assembly.run import assemble
from agentrr.bundle.shard import encode
from agentrr.bundle.writer import WrittenShard, write_shard
from agentrr.ingest.reader import Reader, Record
from agentrr.ingest.split import PlacedReject, RunKey, Segment, read_segment, run_key
from agentrr.model import Run

LISTED = 20  # runs that a report names


@dataclass(frozen=True)
class Plan:
    """What every bucket needs to know."""

    folder: Path
    readers: list[Reader]  # by source
    source_names: list[str]
    run_names: dict[RunKey, str]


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


def build(plan: Plan, bucket: int, segments: Sequence[Segment]) -> Built:
    built = Built()
    # The collector would walk a bucket's million live objects again and again, to free nothing.
    gc.disable()
    try:
        runs = _runs(plan, segments, built)
        if runs:
            built.shard = write_shard(plan.folder, f"{bucket:05d}", encode(runs))
    finally:
        gc.enable()
    built.gaps.update(gap for run in runs for gap in run.gaps)
    built.listed = [Listed(r.run_id, r.name, r.trace_id, r.start_ns) for r in runs[:LISTED]]
    return built


def _runs(plan: Plan, segments: Sequence[Segment], built: Built) -> list[Run]:
    def refuse(record: Record, reason: str) -> None:
        built.rejects.append((record.source, record.offset, len(record.data), reason))

    families = [reader.family for reader in plan.readers]
    traces: dict[RunKey, list[Record]] = {}
    for segment in segments:
        for record in read_segment(segment):
            traces.setdefault(run_key(families[record.source], record), []).append(record)
    runs = []
    for key in list(traces):
        records = traces.pop(key)
        source = records[0].source
        drafts = [draft for draft in plan.readers[source].build(records, refuse) if draft.spans]
        for draft in drafts:
            run = assemble(draft)
            run.source = plan.source_names[source]
            if len(drafts) == 1:
                run.name = plan.run_names.get(key, run.name)
            runs.append(run)
    return runs
