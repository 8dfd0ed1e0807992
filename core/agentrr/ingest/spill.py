"""Records wait on disk between the passes, packed by trace, in one bucket for each shard."""

import pickle
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import TypeAlias

import zstandard
from msgspec.structs import astuple

from agentrr.ingest.reader import Record
from agentrr.text.jsontext import to_bytes

# The reader's family, the trace id, and the source unless the id is global.
RunKey: TypeAlias = tuple[str, str, int | None]

_FLUSH_AT = 32 * 2**20
_PACKET_SIZE = 300  # what a packet costs besides its bytes
_PROTOCOL = pickle.HIGHEST_PROTOCOL
_LEVEL = -10  # nearly as fast as writing the plain bytes, in a fraction of the space


@dataclass(frozen=True)
class Segment:
    path: Path
    offset: int
    size: int


class Spill:
    """Records on their way to buckets. Little is held in memory."""

    def __init__(self, path: Path, buckets: int) -> None:
        # A task that was given up for dead may still be writing while it is run again.
        self._path, self._buckets = path.with_name(f"{path.name}-{uuid.uuid4().hex}"), buckets
        self._compress = zstandard.ZstdCompressor(_LEVEL).compress
        self._held: dict[int, list[tuple[RunKey, bytes]]] = defaultdict(list)
        self._size = 0
        self._segments: dict[int, list[Segment]] = defaultdict(list)

    def add(self, group: str, key: RunKey, records: Iterable[Record]) -> None:
        """Some records of one trace. The traces of a group end up in one bucket."""
        packet = self._compress(pickle.dumps(list(map(astuple, records)), _PROTOCOL))
        self._held[zlib.crc32(to_bytes(group)) % self._buckets].append((key, packet))
        self._size += len(packet) + _PACKET_SIZE
        if self._size > _FLUSH_AT:
            self.flush()

    def flush(self) -> dict[int, list[Segment]]:
        """Returns where each bucket's records are."""
        with self._path.open("ab") as file:
            for bucket, packets in self._held.items():
                offset = file.tell()
                size = file.write(pickle.dumps(packets, _PROTOCOL))
                self._segments[bucket].append(Segment(self._path, offset, size))
        self._held.clear()
        self._size = 0
        return self._segments


def traces_in(segments: Iterable[Segment]) -> Iterator[tuple[RunKey, list[Record]]]:
    """A bucket's traces, each unpacked only when its turn comes.

    Spill files are this ingest's own, in a folder that only its owner can enter.
    """
    packets: dict[RunKey, list[bytes]] = defaultdict(list)
    for segment in segments:
        with segment.path.open("rb") as file:
            file.seek(segment.offset)
            for key, packet in pickle.loads(file.read(segment.size)):
                packets[key].append(packet)
    decompress = zstandard.ZstdDecompressor().decompress
    for key in list(packets):
        records: list[Record] = []
        for packet in packets.pop(key):
            records += starmap(Record, pickle.loads(decompress(packet)))
        yield key, records
