"""The first pass: cut inputs into records, and spill them into buckets by trace id."""

import mmap
import pickle
import uuid
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import zstandard
from msgspec.structs import astuple

from agentrr.errors import AgentrrError
from agentrr.ingest.credentials import find_credentials
from agentrr.ingest.reader import MAX_RECORD, Chunk, Record, Reject
from agentrr.ingest.survey import Surveyed
from agentrr.jsontext import to_bytes

# The reader's family, the trace id, and the source unless the id is global.
RunKey: TypeAlias = tuple[str, str, int | None]
PlacedReject: TypeAlias = tuple[int, int, int, str]  # source, offset, size, reason

_FLUSH_AT = 48 * 2**20
_SPILL_LEVEL = -3  # as fast as writing the plain bytes, in a fraction of the space
_LISTED_SINGLY = 10_000
_ROW_SIZE = 200  # what a record costs besides its data
_TOO_LARGE = f"the record is larger than {MAX_RECORD // 2**20} MiB"


@dataclass(frozen=True)
class Piece:
    number: int  # of the source
    source: Surveyed
    start: int
    end: int


@dataclass(frozen=True)
class Segment:
    path: Path
    offset: int
    size: int


@dataclass
class Split:
    segments: dict[int, list[Segment]] = field(default_factory=lambda: defaultdict(list))
    rejects: list[PlacedReject] = field(default_factory=list)
    # For each source, up to two of its runs: enough to tell whether it holds just one.
    keys: dict[int, set[RunKey]] = field(default_factory=dict)
    credentials: Counter[tuple[int, str]] = field(default_factory=Counter)
    first_credential: dict[tuple[int, str], int] = field(default_factory=dict)


def run_key(family: str, record: Record) -> RunKey:
    return family, record.trace_id, None if record.is_global else record.source


class Spill:
    """Records on their way to buckets. Little is held in memory."""

    def __init__(self, path: Path, buckets: int) -> None:
        # A task that was given up for dead may still be writing while it is run again.
        self._path, self._buckets = path.with_name(f"{path.name}-{uuid.uuid4().hex}"), buckets
        self._held: dict[int, list[tuple[object, ...]]] = defaultdict(list)
        self._size = 0
        self._segments: dict[int, list[Segment]] = defaultdict(list)

    def add(self, key: str, record: Record) -> None:
        self._held[zlib.crc32(to_bytes(key)) % self._buckets].append(astuple(record))
        self._size += len(record.data) + _ROW_SIZE
        if self._size > _FLUSH_AT:
            self.flush()

    def flush(self) -> dict[int, list[Segment]]:
        """Returns where each bucket's records are."""
        compress = zstandard.ZstdCompressor(_SPILL_LEVEL).compress
        with self._path.open("ab") as file:
            for bucket, rows in self._held.items():
                packed = compress(pickle.dumps(rows, pickle.HIGHEST_PROTOCOL))
                self._segments[bucket].append(Segment(self._path, file.tell(), len(packed)))
                file.write(packed)
        self._held.clear()
        self._size = 0
        return self._segments


def split(pieces: Sequence[Piece], buckets: int, path: Path) -> Split:
    result, spill = Split(), Spill(path, buckets)
    for piece in pieces:
        for record in piece_records(piece, result):
            # Many files may call their run by one name, and must not all land in one bucket.
            key = record.trace_id if record.is_global else f"{record.source} {record.trace_id}"
            spill.add(key, record)
    result.segments = spill.flush()
    return result


def read_segment(segment: Segment) -> list[Record]:
    """Spill files are this ingest's own, in a folder that only its owner can enter."""
    with segment.path.open("rb") as file:
        file.seek(segment.offset)
        rows = pickle.loads(zstandard.decompress(file.read(segment.size)))
    return [Record(*row) for row in rows]


def piece_records(piece: Piece, result: Split) -> Iterator[Record]:
    number, reader, group = piece.number, piece.source.reader, piece.source.group
    keys = result.keys.setdefault(number, set())
    with _chunk(piece) as chunk:
        for kind, offset in find_credentials(chunk.data):
            result.credentials[number, kind] += 1
            result.first_credential.setdefault((number, kind), piece.start + offset)
        for item in _items(piece, chunk):
            item.offset += piece.start
            if isinstance(item, Reject):
                result.rejects.append((number, item.offset, item.size, item.reason))
            elif len(item.data) > MAX_RECORD:
                result.rejects.append((number, item.offset, len(item.data), _TOO_LARGE))
            else:
                item.source = number
                if group is not None:
                    item.trace_id, item.is_global = group, True
                if len(keys) < 2:
                    keys.add(run_key(reader.family, item))
                yield item


def _items(piece: Piece, chunk: Chunk) -> Iterator[Record | Reject]:
    """A log may be mostly other lines. Past a point, neighbouring rejects are listed as one."""
    rejects = 0
    last: Reject | None = None
    try:
        for item in piece.source.reader.split(chunk):
            if not isinstance(item, Reject) or (rejects := rejects + 1) <= _LISTED_SINGLY:
                if last is not None:
                    yield last
                    last = None
                yield item
            elif last is None:
                last = item
            else:
                last.size = item.offset + item.size - last.offset
    except (AgentrrError, ValueError) as error:  # the second is how `loads` refuses text
        if piece.source.input.named:
            raise AgentrrError(f"{piece.source.input.shown}: {error}") from None
        yield Reject(0, len(chunk.data), str(error))  # the folder's other files are still read
    if last is not None:
        yield last


@contextmanager
def _chunk(piece: Piece) -> Iterator[Chunk]:
    path, name = piece.source.plain.path, piece.source.input.name
    with path.open("rb") as file:
        if piece.start == 0 and piece.end > _FLUSH_AT:
            # Left to the collector to close, since a reader may still hold views of it.
            yield Chunk(mmap.mmap(file.fileno(), piece.end, access=mmap.ACCESS_READ), 0, path, name)
        else:
            file.seek(piece.start)
            yield Chunk(file.read(piece.end - piece.start), piece.start, path, name)
