"""What is judged for a file as a whole: that it is one page of several, or is mostly unread.

Mostly is over half for message lists and logs, which are told by their shape alone. For a format
with a signature it is over 95%, and what the run keeps as attributes does not count.
"""

from collections import defaultdict
from collections.abc import Sequence

from agentrr.ingest.detect import DetectedInput
from agentrr.ingest.reader import Reader
from agentrr.ingest.unread.account import Coverage
from agentrr.ingest.unread.pages import ExportPage, lacks_pages
from agentrr.model import gaps

# A file with a format's signature may rightly hold much that no model saw.
_NEARLY_ALL = 20


class MostlyUnread(Exception):
    """Has ingest start again and skip these files, which is an error for one that was named."""

    def __init__(self, reasons: dict[str, str]) -> None:
        self.reasons = reasons  # by the file's label


def partial_sources(sources: Sequence[DetectedInput]) -> frozenset[int]:
    pages: dict[str, list[ExportPage]] = defaultdict(list)
    for source in sources:
        if not source.input.pulled:
            pages[source.reader.family].append(source.page)
    lacking = {family for family in pages if lacks_pages(pages[family])}
    return frozenset(
        number
        for number, source in enumerate(sources)
        if source.page.is_partial or (source.page.has_more and source.reader.family in lacking)
    )


def refuse_mostly_unread(sources: Sequence[DetectedInput], coverage: Sequence[Coverage]) -> None:
    pairs = zip(sources, coverage, strict=True)
    if reasons := {s.input.label: why for s, own in pairs if (why := _why_refused(s.reader, own))}:
        raise MostlyUnread(reasons)


def _why_refused(reader: Reader, coverage: Coverage) -> str | None:
    if getattr(reader, "is_generic", False):
        is_misread = coverage.unread > coverage.read
    else:
        is_misread = coverage.lost > _NEARLY_ALL * max(coverage.read, 1)
    if not is_misread:
        return None
    fields = gaps.list_fields(coverage.fields)
    return (
        f"it only looks like {reader.name}: most of its content would not be read ({fields})\n"
        f"--format {reader.name} reads the rest, with that gap. If it is a log with one record\n"
        "for each step, --map can say what its keys mean."
    )
