"""Decompress an input, make it UTF-8 and take off its envelopes, so that readers need not."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import zstandard

from agentrr.errors import AgentrrError
from agentrr.ingest.archives import beyond_limit, expansion_limit
from agentrr.ingest.discover import Input
from agentrr.ingest.envelope import FindEnvelope, Origin, unwrap
from agentrr.text.decoding import UTF_8, CutTextError, detect_encoding, to_utf8

_HEAD = 2**20
_LONGEST_FIRST_LINE = 64 * 2**20
_MOST_ENVELOPES = 4
_DECOMPRESSORS: dict[bytes, tuple[str, Callable[[], Any]]] = {
    b"\x1f\x8b": ("gzip", partial(zlib.decompressobj, 31)),
    b"\x28\xb5\x2f\xfd": (
        "zstd",
        lambda: zstandard.ZstdDecompressor(max_window_size=2**31).decompressobj(),
    ),
}


@dataclass(frozen=True)
class ReadableFile:
    path: Path
    size: int
    error: str | None = None  # why it ends before the input does
    encoding: str = UTF_8  # of the input
    origin: Origin | None = None  # if its lines were taken out of an envelope

    @property
    def input_path(self) -> Path:
        """The input, decompressed and in UTF-8. Lines and offsets that users see are of this."""
        return self.origin.input_path if self.origin else self.path

    def locate(self, offset: int, size: int = 0) -> tuple[int, int]:
        """The offset and size, at `input_path`, of these bytes."""
        return self.origin.locate(offset, size) if self.origin else (offset, size)

    def head(self) -> bytes:
        """The start of the file, to the end of a line unless that is very far."""
        with self.path.open("rb") as file:
            head = file.read(min(_HEAD, self.size))
            rest = file.readline(min(_LONGEST_FIRST_LINE, self.size - len(head)))
        return head + rest if len(rest) < _LONGEST_FIRST_LINE else head


class _Broken(Exception):
    pass


def is_compressed(item: Input) -> bool:
    try:
        return next(item.blocks(4), b"").startswith(tuple(_DECOMPRESSORS))
    except OSError:
        return False  # `detect` names the cause


def readable_form(item: Input, copy: Path) -> ReadableFile:
    """For a search of an input's bytes: as UTF-8 if it converts, and otherwise as it is."""
    file = decompress(item, copy)
    with suppress(AgentrrError):
        return convert(item, file, copy)
    return file


def decompress(item: Input, copy: Path) -> ReadableFile:
    """The input itself, or if it is compressed, a copy at `copy`."""
    first = next(item.blocks(4), b"")
    compression = next((v for magic, v in _DECOMPRESSORS.items() if first.startswith(magic)), None)
    if compression is None:
        return ReadableFile(item.path, item.size)
    # Small blocks bound what one of them can expand to.
    return _write(_decompressed(item.blocks(2**12), *compression, item.size), copy)


def convert(
    item: Input, file: ReadableFile, copy: Path, encoding: str | None = None
) -> ReadableFile:
    """The file itself if it is UTF-8, and otherwise a converted copy beside `copy`."""
    if encoding is None:
        with file.path.open("rb") as opened:
            encoding = detect_encoding(opened)
    if encoding == UTF_8:
        return file
    blocks = replace(item, path=file.path, size=file.size).blocks()
    try:
        converted = _write(to_utf8(blocks, encoding), copy.with_name(f"{copy.name}.utf8"))
    except AgentrrError as error:
        raise AgentrrError(f"{error}\nName its encoding with `ingest --encoding`.") from None
    return replace(converted, error=file.error or converted.error, encoding=encoding)


def unwrapped_forms(
    file: ReadableFile, head: bytes, find: FindEnvelope, copy: Path
) -> Iterator[tuple[ReadableFile, bytes]]:
    """The forms in which to try a file, each with its head.

    First without its known envelopes, then without one that is guessed at, and last as it is.
    """
    known = _unwrapped(file, head, find, copy.with_name(f"{copy.name}-known"), guess=False)
    yield known
    guessed = _unwrapped(*known, find, copy.with_name(f"{copy.name}-guessed"), guess=True)
    if guessed[0] is not known[0]:
        yield guessed
    if known[0] is not file:
        yield file, head


def _unwrapped(
    file: ReadableFile, head: bytes, find: FindEnvelope, copy: Path, guess: bool
) -> tuple[ReadableFile, bytes]:
    for depth in range(_MOST_ENVELOPES):
        if (envelope := find(head, guess and not depth)) is None:
            break
        path = copy.with_name(f"{copy.name}-{depth}")
        origin = unwrap(envelope, file.path, file.size, file.origin, path)
        file = replace(file, path=path, size=path.stat().st_size, origin=origin)
        head = file.head()
    return file, head


def _write(blocks: Iterable[bytes], copy: Path) -> ReadableFile:
    with copy.open("wb") as file:
        try:
            file.writelines(blocks)
        except (_Broken, CutTextError) as error:
            return ReadableFile(copy, file.tell(), str(error))
        return ReadableFile(copy, file.tell())


def _decompressed(
    blocks: Iterable[bytes], name: str, start: Callable[[], Any], size: int
) -> Iterator[bytes]:
    stream, left = start(), expansion_limit(size)
    try:
        for block in blocks:
            while block:
                if stream.eof:  # appending to a compressed log starts another stream
                    if not block.strip(b"\0"):
                        break
                    stream = start()
                if data := stream.decompress(block):
                    if (left := left - len(data)) < 0:
                        raise AgentrrError(
                            f"the {name} stream grows {beyond_limit(size)}; "
                            "if you trust it, decompress it yourself"
                        )
                    yield data
                block = stream.unused_data if stream.eof else b""
    except (zlib.error, zstandard.ZstdError) as error:
        raise _Broken(f"the {name} stream is damaged ({error})") from None
    if not stream.eof:
        raise _Broken(f"the {name} stream ends early")
