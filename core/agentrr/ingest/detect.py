"""Find out what each input is, and where it can be cut."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agentrr.errors import AgentrrError
from agentrr.ingest.discover import Input
from agentrr.ingest.plain import Plain, plain_form
from agentrr.ingest.reader import MAX_RECORD, Fit, Fitting, Reader

_HEAD = 2**20
_LONGEST_FIRST_LINE = 64 * 2**20


@dataclass(frozen=True)
class Surveyed:
    input: Input
    plain: Plain
    fit: Fit
    by_line: bool
    group: str | None = None  # the trace that all its records join, with those of tied files

    @property
    def reader(self) -> Reader:
        return self.fit.reader


@dataclass(frozen=True)
class Unread:
    input: Input
    reason: str  # lines after the first say what to do

    @property
    def summary(self) -> str:
        return self.reason.partition("\n")[0]


def survey(
    item: Input, copy: Path, readers: Sequence[Reader], forced: Reader | None
) -> Surveyed | Unread:
    if item.fault:
        return Unread(item, item.fault)
    try:
        plain = plain_form(item, copy)
        head = _head(plain)
        if plain.size <= len(head) and not head.removeprefix(b"\xef\xbb\xbf").strip():
            return Unread(item, plain.fault or "the file is empty")
        if head[257:262] == b"ustar":
            return Unread(item, "a tar file under another name\nName it *.tar or *.tar.gz.")
        reader = forced or _surest(readers, head)
        if reader is None:
            return Unread(item, plain.fault or _unknown(head, readers))
        fit = reader.fit(head) if isinstance(reader, Fitting) else Fit(reader)
        return Surveyed(item, plain, fit, fit.reader.by_line(head))
    except (PermissionError, FileNotFoundError) as error:
        return Unread(item, error.strerror or "cannot be read")
    except AgentrrError as error:
        return Unread(item, str(error))


def _surest(readers: Sequence[Reader], head: bytes) -> Reader | None:
    best, found = 0.0, None
    for reader in readers:
        with suppress(Exception):  # one reader's bug must not keep the others from a file
            if (score := reader.score(head)) > best:
                best, found = score, reader
        if best >= 1:
            break
    return found


def _unknown(head: bytes, readers: Sequence[Reader]) -> str:
    if head.startswith(b"PK\x03\x04"):
        return "a zip file under another name\nSave a workbook as CSV; name an archive *.zip."
    names = ", ".join(dict.fromkeys(reader.name for reader in readers))
    return "no known format\n" + textwrap.fill(f"Tried {names}.", 78, break_on_hyphens=False)


def tie(sources: Sequence[Surveyed]) -> list[Surveyed]:
    """Give files of one family that share an id, even by way of a third, one group."""
    leader: dict[tuple[str, str], tuple[str, str]] = {}

    def top(key: tuple[str, str]) -> tuple[str, str]:
        while (above := leader.setdefault(key, key)) != key:
            leader[key], key = leader[above], above
        return key

    ids = [[(source.reader.family, each) for each in source.fit.ties] for source in sources]
    for own in ids:
        tops = sorted({top(key) for key in own})
        leader.update((key, tops[0]) for key in tops)
    return [
        replace(source, group=top(own[0])[1]) if own else source
        for source, own in zip(sources, ids, strict=True)
    ]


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
