"""Whether a saved API answer says that it is not all there is."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agentrr.ingest.reader import MAX_RECORD
from agentrr.model import Json
from agentrr.text.jsontext import loads

# Names are in lower case, without separators. A key of the first kind holds those of the others.
_PAGING = {"meta", "cursors", "pagination", "paging", "pageinfo", "links", "page"}
_NEXT = re.compile(r"(next|continuation)(page)?(cursor|token|url|link|offset)?|cursor")
_MORE = {"hasmore", "hasnext", "hasnextpage"}
_PARTIAL = {"partial", "ispartial", "truncated", "istruncated"}
_LONGEST_MARK = 4096
_MOST_KEYS, _TAIL = 8, 2**21
_ROWS = re.compile(rb'(?:\{\s*"\w+":\s*)?\[\s*[\[\]{]')
_BETWEEN = re.compile(rb"\}\s*\{")

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(frozen=True)
class ExportPage:
    has_more: bool = False
    is_last: bool = False  # it is paged, and names no next page
    is_partial: bool = False
    number: int | None = None
    of: int | None = None


def page_in(path: Path) -> ExportPage:
    """By the file's last JSON object, since pages that are fetched in a loop are appended."""
    members = _last_object(path)
    holds_rows = any(_ROWS.match(value) for value in members.values())
    if not holds_rows or len(members) > _MOST_KEYS:  # it is a record, whose keys are its own
        return ExportPage()
    marks = dict(_marks(members))
    status = str(marks.get("status")).lower()
    is_partial = status == "partial" or any(marks.get(key) is True for key in _PARTIAL)
    nexts = [value for key, value in marks.items() if _NEXT.fullmatch(key)]
    more = [marks[key] for key in _MORE & marks.keys()]
    number, of = marks.get("page"), marks.get("totalpages")
    if type(number) is int and type(of) is int:
        return ExportPage(number < of, number >= of, is_partial, number, of)
    has_more = True in more if more else any(isinstance(n, str | int) and n for n in nexts)
    is_paged = bool(nexts or more or _PAGING & marks.keys())
    return ExportPage(has_more, is_paged and not has_more, is_partial)


def lacks_pages(pages: list[ExportPage]) -> bool:
    """For the files of one format. Cursors cannot show that a page in the middle is missing."""
    numbered = [page for page in pages if page.of is not None and page.has_more]
    given = {(page.number, page.of) for page in pages}
    if any(((page.number or 0) + 1, page.of) not in given for page in numbered):
        return True
    return any(page.has_more for page in pages) and not any(page.is_last for page in pages)


def _marks(members: dict[str, msgspec.Raw]) -> Iterator[tuple[str, Json]]:
    for key, raw in members.items():
        if len(raw) < _LONGEST_MARK:
            with suppress(ValueError):
                yield (name := _folded(key)), (value := loads(bytes(raw)))
                if name in _PAGING and isinstance(value, dict):
                    yield from ((_folded(inner), each) for inner, each in value.items())


def _folded(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")


def _last_object(path: Path) -> dict[str, msgspec.Raw]:
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(size - _TAIL, 0))
        if b"\n{" not in (data := file.read(_TAIL)) and size > _TAIL:
            file.seek(max(size - MAX_RECORD // 4, 0))
            data = file.read(MAX_RECORD // 4)
    data = data.removeprefix(b"\xef\xbb\xbf")
    last = memoryview(data)[data.rfind(b"\n{") + 1 :]
    try:
        return _members(last)
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    for found in list(_BETWEEN.finditer(last))[-1:]:  # curl ends no line
        with suppress(ValueError, msgspec.DecodeError, RecursionError):
            return _members(last[found.end() - 1 :])
    return {}
