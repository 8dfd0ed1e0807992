"""Find the JSON documents in a file: one, one a line, an array of them, or several among prints."""

import re
from collections.abc import Callable, Generator, Iterator
from functools import lru_cache
from itertools import islice
from typing import TypeVar

import msgspec

from agentrr.ingest.reader import Reject
from agentrr.model import Json
from agentrr.text.decoding import Buffer, utf8_text
from agentrr.text.jsontext import MAX_DEPTH, is_json, load_prefix, loads

_SPACE = re.compile(rb"(?:[ \t\r\n\x1e]|\xef\xbb\xbf)*+")
_SEPARATOR = re.compile(rb"[ \t\r\n,]*+")
_NULS = re.compile(rb"\0++")
_LINE = re.compile(rb"[^\n\0]*+")
_ARRAY = re.compile(rb"\[\s*+[{\[\]]")
# Up to the next bracket, a string that does not close, or a line that starts with a brace.
_FILLER = re.compile(rb'(?:[^"{}\[\]\n\0]++|"(?:[^"\\\n]++|\\.)*+"|\n(?!\{))*+')
# The rest of a broken document that is spread over indented lines.
_CONTINUATION = re.compile(rb"(?:\n[ \t][^\n\0]*+)*+(?:\n[}\]][ \t\r,]*+(?=\n|\Z))?")
_RECORD_START = re.compile(rb'\{\s*"')
_OPENING_LINE = re.compile(rb"[\[{]+[ \t\r]*\n")
_SAMPLES = 50
_T = TypeVar("_T")

_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode
_whole = msgspec.json.Decoder(msgspec.Raw).decode


class Document(msgspec.Struct, gc=False):
    offset: int
    data: bytes  # valid JSON
    array: int | None = None  # the offset of the array that it is an element of


def documents(
    data: Buffer, open_arrays: bool = True, start: int = 0
) -> Iterator[Document | Reject]:
    """Each top-level object, and all else as rejects. An array gives its elements, if opened."""
    at, size, first = start, len(data), start == 0
    while (at := _after(_SPACE, data, at)) < size:
        if data[at] == 0:
            end = _after(_NULS, data, at)
            yield Reject(at, end - at, f"{end - at:,} NUL byte(s); what was written here is lost")
        elif open_arrays and _ARRAY.match(data, at):
            end = yield from elements(data, at, first)
        elif (document := _document(data, at, first)) is not None:
            end = at + len(document)
            yield Document(at, document)
        else:
            end = yield from _reject_broken(data, at)
        at, first = end, False


def read_each(data: Buffer, read: Callable[[Document], _T]) -> Iterator[_T | Reject]:
    """What `read` makes of each document. One for which it raises ValueError is rejected."""
    for item in documents(data):
        if isinstance(item, Reject):
            yield item
            continue
        try:
            yield read(item)
        except (ValueError, msgspec.ValidationError) as error:
            yield Reject(item.offset, len(item.data), str(error))


def _after(pattern: re.Pattern[bytes], data: Buffer, at: int) -> int:
    match = pattern.match(data, at)
    return match.end() if match else at


def _document(data: Buffer, at: int, first: bool) -> bytes | None:
    if data[at] not in b"{[":
        return None
    end = data.find(b"\n", at)
    line = data[at : len(data) if end < 0 else end].rstrip()
    if line[-1] in b"}]" and is_json(line):
        return line if line[0] != ord("[") or _ARRAY.match(line) else None
    if first:
        try:
            return bytes(_whole(memoryview(data)[at:]))
        except (msgspec.DecodeError, RecursionError):
            pass
    document = data[at : _closing(data, at)]
    is_record = document[:1] == b"{" or _ARRAY.match(document)
    return document if is_record and is_json(document) else None


def _closing(data: Buffer, at: int) -> int:
    """Where the bracket at `at` is closed, or `at` if it never is."""
    depth, here, size = 0, at, len(data)
    while here < size and depth <= MAX_DEPTH:
        mark = data[here]
        if mark in b"{[":
            depth += 1
        elif mark in b"}]":
            depth -= 1
            if depth == 0:
                return here + 1
        elif mark != ord("\n") or data[max(at, here - 2) : here].rstrip()[-1:] not in b"[,:":
            break
        here = _after(_FILLER, data, here + 1)
    return at


def elements(data: Buffer, at: int, alone: bool = False) -> Generator[Document | Reject, None, int]:
    """The items of the array at `at`, which may be `alone` in the file. Returns where it ends."""
    try:
        known = iter(_elements(memoryview(data)[at:]) if alone else ())
    except (msgspec.DecodeError, RecursionError):
        known = iter(())
    here = at + 1
    while (here := _after(_SEPARATOR, data, here)) < len(data):
        if data[here] == ord("]"):
            return here + 1
        if (element := next(known, None)) is not None:
            document = bytes(element)
        elif not is_json(document := data[here : _closing(data, here)]):
            return (yield from _reject_broken(data, here))
        yield Document(here, document, at)
        here += len(document)
    yield Reject(len(data) - 1, 0, "the array is never closed; the file may be cut short")
    return here


def _reject_broken(data: Buffer, at: int) -> Generator[Document | Reject, None, int]:
    """Reject text up to where a record could start again."""
    end = _after(_LINE, data, at)
    line = data[at:end].rstrip()
    # A record may follow a logger's prefix, or what a crash left of a record on the same line.
    starts = [match.start() for match in islice(_RECORD_START.finditer(line, 1), 1)]
    if line[:1] == b"{":
        starts = [start] if (start := line.rfind(line[:10], 1)) > 0 else []
    for start in starts:
        if is_json(line[start:]) and not line[:start].rstrip().endswith((b'":', b"[", b",")):
            yield Reject(at, start, _reject_reason(line[:start]))
            yield Document(at + start, line[start:])
            return end
    if line in (b"{", b"["):
        end = _after(_CONTINUATION, data, end)
    yield Reject(at, end - at, _reject_reason(data[at:end].rstrip()))
    return max(end, at + 1)


def _reject_reason(text: bytes) -> str:
    if text[:1] == b"{" or _ARRAY.match(text):
        try:
            loads(text)
        except ValueError as error:
            is_cut = load_cut(text) is not None
            return "the record is cut off" if is_cut and "deeper" not in str(error) else str(error)
    return "not a JSON record"


def load_cut(data: bytes) -> Json:
    """The whole members of a document that ends early, even within a character; else None."""
    try:
        return load_prefix(utf8_text(data, may_be_cut=True))
    except ValueError:
        return None


@lru_cache(maxsize=1)
def samples(head: bytes) -> list[Json]:
    """The first documents of a file, parsed, to tell its format by. The last may be partial."""
    found = []
    for item in documents(head):
        if isinstance(item, Document):
            try:
                found.append(loads(item.data))
            except ValueError:
                continue
        elif head[item.offset : item.offset + 1] in (b"{", b"["):
            text = head[item.offset : item.offset + min(item.size, 2**20)]
            if partial := load_cut(text):
                found.append(partial)
        if len(found) == _SAMPLES or (item.offset > 2**16 and found):
            break
    return found


def is_line_framed(head: bytes) -> bool:
    """Whether each record is on one line of its own."""
    found = False
    for item in islice(documents(head, open_arrays=False), _SAMPLES):
        if isinstance(item, Document):
            if b"\n" in item.data:
                return False
            found = True
        elif not found and _OPENING_LINE.match(head, item.offset):
            return False
    return found
