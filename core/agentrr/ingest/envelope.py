"""Take a program's lines out of what a container runtime or a log store put round them.

The lines go into a copy, in time order and with their pieces joined, which any reader can read.
An index leads from each line of the copy back to its place in the file.

Entries with the same id and time, as in pages that overlap, count once. An application log that has
no times of its own takes the envelope's.
"""

import mmap
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import IO, TypeAlias

import msgspec

from agentrr.ingest.reader import MAX_RECORD, Reader, Reject
from agentrr.text.decoding import Buffer

NO_TIME = -(2**63)
_FIELDS = 4  # of a row of the index: the offset in the copy, the offset and size in the file, time


class LogLine(msgspec.Struct, array_like=True, gc=False):
    """What a program printed: one line, or a piece of one."""

    offset: int  # of its entry in the file
    size: int
    text: bytes
    time: int = NO_TIME
    stream: str = ""  # only the pieces of one stream are joined
    goes_on: bool = False  # the stream's next entry continues this line
    id: str = ""  # entries with the same time and id are copies


class Incomplete:
    """The file says that the store has more than it holds."""


Item: TypeAlias = LogLine | Reject | Incomplete


@dataclass(frozen=True)
class Envelope:
    name: str  # such as "Docker's log"
    lines: Callable[[Buffer], Iterable[Item]]  # of a whole file
    cuts_characters: bool = False  # so that the file's bytes do not tell its encoding


# Given a file's head, and whether to guess at a wrapper that is of no known product.
FindEnvelope: TypeAlias = Callable[[bytes, bool], Envelope | None]


def envelope_finder(readers: Iterable[Reader]) -> FindEnvelope:
    """The reader of logs knows their envelopes, as `find_envelope`, whichever format is inside."""
    finders = (getattr(reader, "find_envelope", None) for reader in readers)
    return next(filter(None, finders), lambda head, guess: None)


@dataclass(frozen=True)
class Origin:
    """Where the lines of a copy came from."""

    envelope: str
    path: Path  # the file in the envelope
    index: Path
    outer: "Origin | None"  # if that file is itself such a copy
    is_partial: bool

    @property
    def names(self) -> list[str]:
        """Of all the envelopes, the outermost first."""
        return [*(self.outer.names if self.outer else ()), self.envelope]

    @property
    def input_path(self) -> Path:
        return self.outer.input_path if self.outer else self.path

    def locate(self, offset: int, size: int) -> tuple[int, int]:
        """The offset and size in the input of the entries that hold these bytes of the copy."""
        rows = [self._row(at) for at in (offset, offset + max(size, 1) - 1)]
        start = min(row[1] for row in rows)
        return self._outward(start, max(row[1] + row[2] for row in rows) - start)

    def time_at(self, offset: int) -> int | None:
        """When the line at this offset of the copy was logged."""
        _, start, _, time = self._row(offset)
        if time != NO_TIME:
            return time
        return self.outer.time_at(start) if self.outer else None

    def rejects(self) -> Iterator[Reject]:
        """What could not be taken out, with its place in the input."""
        listed = self.index.with_suffix(".rejects").read_bytes()
        for reject in msgspec.msgpack.decode(listed, type=list[Reject]):
            yield Reject(*self._outward(reject.offset, reject.size), reject.reason)
        yield from self.outer.rejects() if self.outer else ()

    def _outward(self, offset: int, size: int) -> tuple[int, int]:
        return self.outer.locate(offset, size) if self.outer else (offset, size)

    def _row(self, offset: int) -> list[int]:
        index = _open_index(self.index, self.index.stat().st_mtime_ns)
        at = max(bisect_right(index[::_FIELDS], offset) - 1, 0) * _FIELDS
        return index[at : at + _FIELDS].tolist() or [0, 0, 0, NO_TIME]


@lru_cache(maxsize=4)
def _open_index(path: Path, version: int) -> memoryview:
    return memoryview(_mapped(path)).cast("q")


def _mapped(path: Path, size: int | None = None) -> Buffer:
    size = path.stat().st_size if size is None else size
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if size else b""


def unwrap(envelope: Envelope, path: Path, size: int, outer: Origin | None, copy: Path) -> Origin:
    """Write the lines of the first `size` bytes at `path` to `copy`."""
    others: list[Reject | Incomplete] = []
    spool_path, index_path = (copy.with_name(f"{copy.name}.{end}") for end in ("spool", "index"))
    with spool_path.open("w+b") as spool, copy.open("wb") as file, index_path.open("wb") as index:
        entries = _in_time_order(envelope.lines(_mapped(path, size)), spool, others)
        for line in _with_blocks_joined(_with_pieces_joined(_without_copies(entries))):
            index.write(array("q", (file.tell(), line.offset, line.size, line.time)))
            file.write(line.text + b"\n")
    spool_path.unlink()
    rejects = [item for item in others if isinstance(item, Reject)]
    index_path.with_suffix(".rejects").write_bytes(msgspec.msgpack.encode(rejects))
    is_partial = len(rejects) < len(others) or (outer is not None and outer.is_partial)
    return Origin(envelope.name, path, index_path, outer, is_partial)


def _in_time_order(
    items: Iterable[Item], spool: IO[bytes], others: list[Reject | Incomplete]
) -> Iterator[LogLine]:
    """Only the times are sorted in memory. In a file that runs backwards, so do the ties."""
    encode, decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(LogLine).decode
    times, starts = array("q"), array("q", [0])
    for item in items:
        if not isinstance(item, LogLine):
            others.append(item)
        else:
            times.append(times[-1] if item.time == NO_TIME and times else item.time)
            starts.append(starts[-1] + spool.write(encode(item)))
    trend = sum((later > time) - (later < time) for time, later in pairwise(times))
    numbers = range(len(times))[:: -1 if trend < 0 else 1]
    for number in sorted(numbers, key=times.__getitem__):
        spool.seek(starts[number])
        yield decode(spool.read(starts[number + 1] - starts[number]))


def _without_copies(lines: Iterable[LogLine]) -> Iterator[LogLine]:
    """Pages that were fetched one after another may overlap."""
    time, seen = NO_TIME, set[tuple[str, str]]()
    for line in lines:
        if line.time != time:
            time, seen = line.time, set()
        if not line.id or (line.stream, line.id) not in seen:
            seen.add((line.stream, line.id))
            yield line


class _Unfinished:
    """For each stream, the pieces of a line that has not ended."""

    def __init__(self, separator: bytes) -> None:
        self._separator = separator
        self.lines: dict[str, tuple[LogLine, bytearray]] = {}

    def add(self, line: LogLine) -> bool:
        """False once it is too long to be a record."""
        if line.stream not in self.lines:
            self.lines[line.stream] = line, bytearray(line.text)
            return True
        first, text = self.lines[line.stream]
        end = max(first.offset + first.size, line.offset + line.size)
        first.offset = min(first.offset, line.offset)
        first.size = end - first.offset
        text += self._separator + line.text
        return len(text) <= MAX_RECORD

    def finish(self, stream: str) -> LogLine:
        first, text = self.lines.pop(stream)
        first.text = bytes(text)
        return first


def _with_pieces_joined(lines: Iterable[LogLine]) -> Iterator[LogLine]:
    unfinished = _Unfinished(b"")
    for line in lines:
        if not line.goes_on and line.stream not in unfinished.lines:
            yield line
        elif not unfinished.add(line) or not line.goes_on:
            yield unfinished.finish(line.stream)
    yield from map(unfinished.finish, list(unfinished.lines))


def _with_blocks_joined(lines: Iterable[LogLine]) -> Iterator[LogLine]:
    """Keep indented JSON together, though other streams' lines came in between."""
    unfinished = _Unfinished(b"\n")
    for line in lines:
        if line.stream in unfinished.lines:
            if line.text[:1] in b" \t}":
                if not unfinished.add(line) or line.text[:1] == b"}":
                    yield unfinished.finish(line.stream)
                continue
            yield unfinished.finish(line.stream)
        if line.text == b"{":
            unfinished.add(line)
        else:
            yield line
    yield from map(unfinished.finish, list(unfinished.lines))
