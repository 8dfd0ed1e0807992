"""The first pass: cut inputs into records, and spill them into buckets by trace id."""

import mmap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from agentrr.errors import AgentrrError
from agentrr.ingest.attachments import Attachments
from agentrr.ingest.detect import DetectedInput
from agentrr.ingest.envelope import Origin
from agentrr.ingest.reader import MAX_RECORD, Chunk, Record, Reject
from agentrr.ingest.spill import RunKey, Segment, Spill
from agentrr.text.secrets import find_credentials

LocatedReject: TypeAlias = tuple[int, int, int, str]  # source, offset, size, reason

_MAPPED_FROM = 48 * 2**20
_HELD = 12 * 2**20  # bytes of records that are gathered by trace before they are packed
_ROW_SIZE = 200  # what a record costs besides its data
_LISTED_SINGLY = 10_000
_TOO_LARGE = f"the record is larger than {MAX_RECORD // 2**20} MiB"


@dataclass(frozen=True)
class ByteRange:
    number: int  # of the source
    source: DetectedInput
    start: int
    end: int


@dataclass
class SplitResult:
    segments: dict[int, list[Segment]] = field(default_factory=lambda: defaultdict(list))
    rejects: list[LocatedReject] = field(default_factory=list)
    # For each source, up to two of its runs: enough to tell whether it holds just one.
    keys: dict[int, set[RunKey]] = field(default_factory=dict)
    attachments: set[str] = field(default_factory=set)  # the keys of those that were read
    credentials: Counter[tuple[int, str]] = field(default_factory=Counter)
    first_credential: dict[tuple[int, str], int] = field(default_factory=dict)


def split(parts: Sequence[ByteRange], buckets: int, path: Path) -> SplitResult:
    result, spill = SplitResult(), Spill(path, buckets)
    for part in parts:
        keys = result.keys.setdefault(part.number, set())
        for key, records in split_range(part, result):
            # Many files may call their run by one name, and must not all land in one bucket.
            _, trace_id, source = key
            spill.add(trace_id if source is None else f"{source} {trace_id}", key, records)
            if len(keys) < 2:
                keys.add(key)
    result.segments = spill.flush()
    return result


def split_range(part: ByteRange, result: SplitResult) -> Iterator[tuple[RunKey, list[Record]]]:
    """The range's records by trace, in order. In a large range, a trace may come several times."""
    number, start, group = part.number, part.start, part.source.group
    family, chunk = part.source.reader.family, _chunk(part)
    pulled = part.source.input.pulled
    rejects: list[Reject] = []
    earlier = takewhile(lambda reject: reject[0] == number, reversed(result.rejects))
    singly = _LISTED_SINGLY - len(list(earlier))
    traces: dict[RunKey, list[Record]] = defaultdict(list)
    held, follows_reject = 0, False
    for kind, offset in find_credentials(chunk.data):
        result.credentials[number, kind] += 1
        result.first_credential.setdefault((number, kind), start + offset)
    try:
        for item in _read(part, chunk):
            if isinstance(item, Reject):
                # A log may be mostly other lines. Past a point, neighbours are listed as one.
                if follows_reject and len(rejects) > singly:
                    rejects[-1].size = item.offset + item.size - rejects[-1].offset
                else:
                    rejects.append(item)
                follows_reject = True
                continue
            follows_reject = False
            if (size := len(item.data)) > MAX_RECORD:
                rejects.append(Reject(item.offset, size, _TOO_LARGE))
                continue
            item.offset += start
            item.source = number
            if group is not None:
                item.trace_id, item.is_global = group, True
            elif pulled:
                item.is_global = True
            traces[family, item.trace_id, None if item.is_global else number].append(item)
            if (held := held + size + _ROW_SIZE) > _HELD:
                yield from traces.items()
                traces, held = defaultdict(list), 0
    except (AgentrrError, ValueError) as error:  # the second is how `loads` refuses text
        if part.source.input.named:
            raise AgentrrError(f"{part.source.input.label}: {error}") from None
        rejects.append(Reject(0, len(chunk.data), str(error)))  # other files are still read
    yield from traces.items()
    result.attachments |= chunk.attachments.used
    result.rejects += [(number, start + r.offset, r.size, r.reason) for r in rejects]


def unused_attachments(
    sources: Sequence[DetectedInput], splits: Sequence[SplitResult]
) -> list[LocatedReject]:
    used = set[str]().union(*(result.attachments for result in splits))
    return [
        (number, 0, source.readable.size, "the body of a record that is not among the files")
        for number, source in enumerate(sources)
        if source.attachment_key and source.attachment_key not in used
    ]


def _read(part: ByteRange, chunk: Chunk) -> Iterator[Record | Reject]:
    if part.source.attachment_key:
        return iter(())
    items, origin = part.source.reader.split(chunk), part.source.readable.origin
    wants_times = getattr(part.source.reader, "wants_line_times", False)
    return _with_times(items, origin, part.start) if origin and wants_times else items


def _with_times(
    items: Iterator[Record | Reject], origin: Origin, start: int
) -> Iterator[Record | Reject]:
    """A record's context becomes the time at which its envelope says that it was logged."""
    for item in items:
        if isinstance(item, Record) and (time := origin.time_at(start + item.offset)) is not None:
            item.context = b"%d" % time
        yield item


def _chunk(part: ByteRange) -> Chunk:
    path, name = part.source.readable.path, part.source.input.name
    attachments = Attachments(part.source.attachments)
    with path.open("rb") as file:
        if part.start == 0 and part.end > _MAPPED_FROM:
            # Left to the collector to close, since a reader may still hold views of it.
            mapped = mmap.mmap(file.fileno(), part.end, access=mmap.ACCESS_READ)
            return Chunk(mapped, 0, path, name, attachments)
        file.seek(part.start)
        return Chunk(file.read(part.end - part.start), part.start, path, name, attachments)
