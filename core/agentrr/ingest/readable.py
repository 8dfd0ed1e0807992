"""Undo compression and UTF-16, so that readers see one kind of file."""

import codecs
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import zstandard

from agentrr.errors import AgentrrError
from agentrr.ingest.archives import expansion_limit
from agentrr.ingest.discover import Input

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


class _Broken(Exception):
    pass


def is_compressed(item: Input) -> bool:
    try:
        return next(item.blocks(4), b"").startswith(tuple(_DECOMPRESSORS))
    except OSError:
        return False  # `detect` names the cause


def readable_form(item: Input, copy: Path) -> ReadableFile:
    """The input itself where it is readable already, and otherwise a copy at `copy`."""
    # Small blocks bound what one of them can expand to.
    blocks: Iterable[bytes] = item.blocks(2**12)
    first = next(item.blocks(64), b"")
    compression = next((v for magic, v in _DECOMPRESSORS.items() if first.startswith(magic)), None)
    if compression is None and _wide_encoding(first) is None:
        return ReadableFile(item.path, item.size)
    if compression is not None:
        blocks = _decompressed(blocks, *compression, expansion_limit(item.size))
    with copy.open("wb") as file:
        try:
            file.writelines(_narrowed(iter(blocks)))
        except _Broken as error:
            return ReadableFile(copy, file.tell(), str(error))
        return ReadableFile(copy, file.tell())


def _decompressed(
    blocks: Iterable[bytes], name: str, start: Callable[[], Any], left: int
) -> Iterator[bytes]:
    stream = start()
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
                            f"the {name} stream grows beyond all proportion; "
                            "if you trust it, decompress it yourself"
                        )
                    yield data
                block = stream.unused_data if stream.eof else b""
    except (zlib.error, zstandard.ZstdError) as error:
        raise _Broken(f"the {name} stream is damaged ({error})") from None
    if not stream.eof:
        raise _Broken(f"the {name} stream ends early")


def _wide_encoding(first: bytes) -> str | None:
    if first.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = first[0:16:2], first[1:16:2]
    if len(odd) == 8 and all(even) and not any(odd):
        return "utf-16-le"
    return "utf-16-be" if len(odd) == 8 and all(odd) and not any(even) else None


def _narrowed(blocks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(blocks, b"")
    encoding = _wide_encoding(first)
    if encoding is None:
        yield from chain([first], blocks)
        return
    decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
    try:
        for block in chain([first], blocks):
            yield decoder.decode(block).encode("utf-8", "surrogatepass")
        yield decoder.decode(b"", final=True).encode("utf-8", "surrogatepass")
    except UnicodeError:
        raise _Broken(f"the {encoding.upper()} text is damaged or ends early") from None


def read_text(path: Path) -> str:
    """A small file that someone typed, in whichever encoding the editor chose."""
    try:
        text = b"".join(_narrowed(iter([path.read_bytes()]))).decode("utf-8-sig")
    except (_Broken, UnicodeError):
        raise AgentrrError(f"{path} is not UTF-8 or UTF-16 text") from None
    return text.replace("\r\n", "\n")
