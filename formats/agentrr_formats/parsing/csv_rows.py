"""CSV as people save it: any common delimiter, a title above the header, blank rows, huge cells."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import msgspec

from agentrr.ingest.reader import MAX_RECORD, Reject
from agentrr.text.decoding import Buffer, lossy_text, utf8_text

_DELIMITERS = ",;\t|"
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n|\n|\r|\Z)")
_NAME = re.compile(r"(?![-+]?[\d.,:/ -]+\Z)[^\x00-\x1f{}\"=]{1,200}")
_HEAD = 2**20
_SAMPLE = 40
_CUT = "the row is cut off"


class CsvHeader(msgspec.Struct, frozen=True):
    columns: tuple[str, ...]  # unique; an unnamed one is `column 3`, and a repeat `name.1`
    delimiter: str
    offset: int


class CsvRow(msgspec.Struct, gc=False):
    offset: int
    size: int
    cells: dict[str, str]  # by column, without the empty ones


class _Line(msgspec.Struct, gc=False):
    offset: int
    size: int
    cells: list[str]


def columns_in(head: bytes) -> tuple[str, ...]:
    """The column names of a file that begins like this; none if it is not a table."""
    header = header_in(head[:_HEAD])
    return header.columns if header else ()


@lru_cache(maxsize=1)
def header_in(head: bytes) -> CsvHeader | None:
    if head.removeprefix(codecs.BOM_UTF8).lstrip()[:1] in (b"{", b"["):
        return None
    found = filter(None, (_header(head, delimiter) for delimiter in _DELIMITERS))
    return max(found, key=lambda header: len(header.columns), default=None)


def rows(data: Buffer) -> Iterator[CsvRow | Reject]:
    """The rows under the header of a whole file. A cell may hold line ends, so it cannot be cut."""
    header = header_in(data[:_HEAD])
    if header is None:
        yield Reject(0, len(data), "not a table: no row of column names was found")
        return
    width, names = len(header.columns), None
    for line in _lines(data, header.offset, header.delimiter):
        if isinstance(line, Reject):
            yield line
        elif names is None or line.cells == names:  # files joined end to end repeat the header
            names = line.cells
        elif any(line.cells[width:]):
            reason = f"the row has {len(line.cells)} cells and the header {width}"
            yield Reject(line.offset, line.size, reason)
        elif len(line.cells) < width and data[line.offset + line.size - 1] not in b"\r\n":
            yield Reject(line.offset, line.size, _CUT)
        else:
            cells = {k: cell for k, cell in zip(header.columns, line.cells, strict=False) if cell}
            yield CsvRow(line.offset, line.size, cells)


def _header(head: bytes, delimiter: str) -> CsvHeader | None:
    """The first row of names that is about as wide as the table. A title is narrower."""
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    sample = islice(_lines(head, start, delimiter), _SAMPLE)
    every = [line for line in sample if isinstance(line, _Line)]
    lines = [line for line in every if len(line.cells) > 1]
    if not lines:
        return None
    widths = Counter(len(line.cells) for line in lines)
    width = max(widths, key=lambda cells: (widths[cells] * cells, cells))
    fullest = max(sum(map(bool, line.cells)) for line in lines)
    for line in lines:
        names = [name for cell in line.cells if (name := cell.strip())]
        if len(line.cells) >= width and len(names) > max(1, fullest // 2):
            # Prose has commas too, but not in most of its lines.
            below = [len(other.cells) > 1 for other in every if other.offset >= line.offset]
            is_even = 4 * sum(below) > 3 * len(below) - 4 and 2 * widths[width] >= sum(below)
            is_header = is_even and all(_NAME.fullmatch(name) for name in names)
            return CsvHeader(_unique(line.cells), delimiter, line.offset) if is_header else None
    return None


def _unique(cells: list[str]) -> tuple[str, ...]:
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for number, cell in enumerate(cells, 1):
        name = stem = cell.strip() or f"column {number}"
        while name in names:
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        names[name] = None
    return tuple(names)


def _lines(data: Buffer, start: int, delimiter: str) -> Iterator[_Line | Reject]:
    """Each row that is not blank."""
    end = start
    damage: list[str] = []  # of the current row

    def texts() -> Iterator[str]:
        nonlocal end
        while (match := _LINE.match(data, end)) and match[0]:
            end = match.end()
            try:
                yield utf8_text(match[0])
            except ValueError as error:
                damage.append(str(error))
                yield lossy_text(match[0])  # only to find where the row ends

    csv.field_size_limit(MAX_RECORD)
    reader = csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while (start := end) < len(data):
        damage.clear()
        try:
            cells = next(reader)
        except csv.Error as error:
            is_cut = "end of data" in str(error)
            yield Reject(start, end - start, _CUT if is_cut else f"not CSV: {error}")
        else:
            if damage:
                yield Reject(start, end - start, damage[0])
            elif any(cell.strip() for cell in cells):
                yield _Line(start, end - start, cells)
