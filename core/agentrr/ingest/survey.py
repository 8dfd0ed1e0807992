"""Find out what each input is, and where it can be cut."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentrr.ingest.inputs import Input
from agentrr.ingest.plain import Plain, plain_form
from agentrr.ingest.reader import MAX_RECORD, Reader

_HEAD = 2**20
_LONGEST_FIRST_LINE = 64 * 2**20


@dataclass(frozen=True)
class Surveyed:
    input: Input
    plain: Plain
    reader: Reader
    by_line: bool


@dataclass(frozen=True)
class Unread:
    input: Input
    reason: str


def survey(
    item: Input, copy: Path, readers: Sequence[Reader], forced: Reader | None
) -> Surveyed | Unread:
    try:
        plain = plain_form(item, copy)
        head = _head(plain)
    except (PermissionError, FileNotFoundError) as error:
        return Unread(item, error.strerror or "cannot be read")
    if plain.size <= len(head) and not head.removeprefix(b"\xef\xbb\xbf").strip():
        return Unread(item, plain.fault or "the file is empty")
    reader = forced
    if reader is None:
        score, best = max((reader.score(head), -at) for at, reader in enumerate(readers))
        if score == 0:
            names = ", ".join(reader.name for reader in readers)
            return Unread(item, plain.fault or f"no known format (tried {names})")
        reader = readers[-best]
    return Surveyed(item, plain, reader, reader.by_line(head))


def _head(plain: Plain) -> bytes:
    """The start of the file, to the end of a line unless that is very far."""
    with plain.path.open("rb") as file:
        head = file.read(min(_HEAD, plain.size))
        rest = file.readline(min(_LONGEST_FIRST_LINE, plain.size - len(head)))
    return head + rest if len(rest) < _LONGEST_FIRST_LINE else head


def ranges(source: Surveyed, step: int) -> Iterator[tuple[int, int]]:
    """Byte ranges of about `step` that end at line ends."""
    start, size = 0, source.plain.size
    with source.plain.path.open("rb") as file:
        while source.by_line and size - start > step:
            file.seek(start + step)
            while (line := file.readline(MAX_RECORD // 16)) and not line.endswith(b"\n"):
                pass
            end = min(file.tell(), size)
            yield start, end
            start = end
    if start < size:
        yield start, size
