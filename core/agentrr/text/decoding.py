"""Where bytes become text. Files are converted to UTF-8 here, so readers know no other encoding."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from mmap import mmap
from pathlib import Path
from typing import BinaryIO, TypeAlias

from agentrr.errors import AgentrrError

Buffer: TypeAlias = bytes | mmap

UTF_8 = "utf-8"
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
_NARROW = [UTF_8, "cp1252"]  # a few accented letters cannot tell further code pages apart
_BLOCK, _AROUND = 2**18, 200
_MOST_SEARCHED = 2**28  # no other work can start meanwhile
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


class CutTextError(AgentrrError):
    """The bytes end in the middle of a character."""


def detect_encoding(file: BinaryIO) -> str:
    """UTF-16 or UTF-32 by the first bytes, or else what chardet finds in the first non-ASCII line.

    It is shown no more, so that one damaged line cannot change how a whole log is read.
    """
    if (encoding := json.detect_encoding(block := file.read(_BLOCK))) in _WIDE:
        return encoding
    while block and block.isascii() and file.tell() < _MOST_SEARCHED:
        block = file.read(_BLOCK)
    if (at := _NOT_ASCII.search(block)) is None:
        return UTF_8
    import chardet

    start = max(block.rfind(b"\n", 0, at.start()) + 1, at.start() - _AROUND)
    line, end, _ = (block[start:] + file.read(_AROUND))[: 2 * _AROUND].partition(b"\n")
    # Padded, since chardet would take a whole line's last letter for a character cut in two.
    line += b"\n    " if end else b""
    found = chardet.detect(line, include_encodings=_NARROW, no_match_encoding=UTF_8)
    return codec_name(found["encoding"] or UTF_8)


def codec_name(name: str) -> str:
    """The standard name of a text encoding. Raises AgentrrError if there is no such encoding."""
    try:
        "a".encode(name)  # unlike a look-up, this refuses codecs such as base64
    except (LookupError, ValueError):
        raise AgentrrError(
            f"the encoding {name} is not known; try a name such as utf-8, utf-16-le or cp1252"
        ) from None
    return codecs.lookup(name).name.removesuffix("-sig")


def to_utf8(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Convert text block by block. Raises AgentrrError with the line of an undecodable byte."""
    decoder, line = codecs.getincrementaldecoder(encoding)("surrogatepass"), 1
    for block in blocks:
        try:
            text = decoder.decode(block)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            byte = error.object[error.start]
            raise AgentrrError(f"line {line} is not {encoding} (byte 0x{byte:02x})") from None
        except UnicodeError as error:
            raise AgentrrError(f"line {line} is not {encoding} ({error})") from None
        line += text.count("\n")
        yield text.encode(UTF_8, "surrogatepass")
    try:
        yield decoder.decode(b"", final=True).encode(UTF_8, "surrogatepass")
    except UnicodeError:
        raise CutTextError(f"the {encoding.upper()} text is damaged or ends early") from None


def read_text(path: Path, warn: Callable[[str], None] | None = None) -> str:
    """A small file that someone typed, in whichever encoding the editor chose."""
    data = path.read_bytes()
    encoding = detect_encoding(io.BytesIO(data))
    try:
        text = utf8_text(b"".join(to_utf8([data], encoding)))
    except AgentrrError as error:
        raise AgentrrError(f"{path}: {error}; save it as UTF-8") from None
    if warn and encoding != UTF_8:
        warn(f"{path} is read as {encoding}")
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def utf8_text(data: bytes, may_be_cut: bool = False) -> str:
    """Raises ValueError with the place of a bad byte. Lone surrogates are allowed."""
    try:
        return codecs.utf_8_decode(data, "surrogatepass", not may_be_cut)[0]
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 at byte {error.start + 1}") from None


def lossy_text(data: bytes) -> str:
    """For names and messages, which must be shown whatever they hold. Bad bytes become U+FFFD."""
    return data.decode(UTF_8, "replace")


def reversible_text(data: bytes) -> str:
    """For HTTP bodies, which must round-trip. Each bad byte becomes a lone surrogate."""
    return data.decode(UTF_8, "surrogateescape")
