"""Make one run of a trace's parts, by reading its records again from each bundle's sources.

Parts cannot be merged as they are stored: what a span means depends on the others in its trace.
"""

import base64
import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick
from msgspec.structs import replace

from agentrr.bundle.findings import Damage
from agentrr.bundle.lineage import original_ingests
from agentrr.bundle.reader import Bundle
from agentrr.errors import AgentrrError
from agentrr.ingest.build import BuildPlan, BuildResult, build_trace
from agentrr.ingest.detect import DetectedInput, byte_ranges, detect_all
from agentrr.ingest.options import IngestOptions
from agentrr.ingest.reader import Reader, Record
from agentrr.ingest.split import ByteRange, SplitResult, split_range
from agentrr.ingest.stored import stored_inputs
from agentrr.model import Run, gaps, is_global_id
from agentrr.store.entries import CatalogEntry
from agentrr.store.parts import SplitTrace, span_ids
from agentrr.workers import executor_for, no_progress

_RANGE = 2**19  # split traces are near a file's ends, so most ranges need not be parsed
_ID_TAIL = 12  # an id's last characters are the same with dashes or leading zeros


class _Stretch(NamedTuple):
    """What one source has of one trace."""

    bundle: Path
    reader: Reader
    source_name: str
    records: list[Record]


def join_parts(readers: Sequence[Reader], traces: Sequence[SplitTrace]) -> Iterator[Run | None]:
    """Each bundle is read once, and its records are kept only until its last trace is done."""
    wanted: dict[Path, set[str]] = defaultdict(set)
    last: dict[Path, SplitTrace] = {}
    for trace in traces:
        for part in trace.parts:
            wanted[part.bundle].add(trace.trace_id)
            last[part.bundle] = trace
    found: dict[Path, dict[str, list[_Stretch]]] = {}
    for trace in traces:
        stretches = []
        for bundle in dict.fromkeys(part.bundle for part in trace.parts):
            if bundle not in found:
                found[bundle] = _stretches(bundle, wanted[bundle], readers)
            stretches += found[bundle][trace.trace_id]
            if last[bundle] is trace:
                del found[bundle]
        yield _joined(trace, stretches)


def _stretches(
    path: Path, trace_ids: Collection[str], readers: Sequence[Reader]
) -> dict[str, list[_Stretch]]:
    found: dict[str, list[_Stretch]] = defaultdict(list)
    with suppress(Damage, AgentrrError), executor_for(0, 1) as executor:
        bundle = Bundle(path)
        for ingest in original_ingests(bundle.manifest):
            with tempfile.TemporaryDirectory(prefix="agentrr-") as name:
                inputs, options = stored_inputs(bundle, ingest, Path(name), IngestOptions())
                sources, _ = detect_all(executor, inputs, readers, options, Path(name), no_progress)
                for source in () if options.run_by else sources:
                    for trace_id, records in _records(source, trace_ids).items():
                        found[trace_id].append(
                            _Stretch(path, source.reader, source.input.name, records)
                        )
    return found


def _records(source: DetectedInput, trace_ids: Collection[str]) -> dict[str, list[Record]]:
    found: dict[str, list[Record]] = defaultdict(list)
    for start, end in _ranges_to_read(source, trace_ids):
        for (_, trace_id, _), records in split_range(
            ByteRange(0, source, start, end), SplitResult()
        ):
            if trace_id in trace_ids:
                found[trace_id] += records
    return found


def _ranges_to_read(source: DetectedInput, trace_ids: Collection[str]) -> Iterator[tuple[int, int]]:
    ranges = byte_ranges(source, _RANGE)
    if not source.by_line or source.group or not all(map(is_global_id, trace_ids)):
        yield from ranges
        return
    search = BytesAhoCorasick([text for id_ in trace_ids for text in _spellings(id_)])
    with source.readable.path.open("rb") as file:
        for start, end in ranges:
            file.seek(start)
            if search.find_matches_as_indexes(file.read(end - start)):
                yield start, end


def _spellings(trace_id: str) -> list[bytes]:
    tail, raw = trace_id[-_ID_TAIL:].encode(), bytes.fromhex(trace_id.replace("-", ""))
    return [tail.lower(), tail.upper(), base64.b64encode(raw), base64.urlsafe_b64encode(raw)]


def _joined(trace: SplitTrace, stretches: list[_Stretch]) -> Run | None:
    """None unless the records give one run, with every span of the parts."""
    parts, spans, is_partial = trace
    if not is_global_id(parts[0].trace_id):
        stretches = [stretch for stretch in stretches if _is_during(stretch, parts)]
    is_found = {stretch.bundle for stretch in stretches} == {part.bundle for part in parts}
    if not is_found or len({stretch.reader.family for stretch in stretches}) > 1:
        return None
    runs = _build(stretches)
    if len(runs) != 1 or not span_ids(runs[0]) >= spans:
        return None
    if is_partial:
        runs[0].add_gap(gaps.PARTIAL)
    names = {part.name for part in parts} - {None}
    if runs[0].name is None and len(names) == 1:
        runs[0].name = names.pop()
    return runs[0]


def _is_during(stretch: _Stretch, parts: Sequence[CatalogEntry]) -> bool:
    """Another file of the bundle may use a short id for another run."""
    first, last = parts[0].start_ns or 0, max(part.end_ns or 0 for part in parts)
    return any(first <= (run.start_ns or 0) <= last for run in _build([stretch]))


def _build(stretches: Sequence[_Stretch]) -> list[Run]:
    """A record that several exports repeat counts as often as in the one that has it most."""
    records: list[Record] = []
    taken: Counter[tuple[bytes, bytes]] = Counter()
    for number, stretch in enumerate(stretches):
        seen: Counter[tuple[bytes, bytes]] = Counter()
        for record in stretch.records:
            seen[key := (bytes(record.data), record.context)] += 1
            if seen[key] > taken[key]:
                records.append(replace(record, source=number))
        taken |= seen
    readers, names = [s.reader for s in stretches], [s.source_name for s in stretches]
    trace = readers[0].family, records[0].trace_id, None
    return build_trace(BuildPlan(Path(), readers, names, {}), trace, records, BuildResult())
