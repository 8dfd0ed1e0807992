"""Which run a rejected record was part of, so that the run has a gap for what the record held."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeAlias

from agentrr.ingest.detect import DetectedInput
from agentrr.ingest.split import LocatedReject
from agentrr.ingest.unread.content import without_log_text
from agentrr.model import Json
from agentrr.text.decoding import lossy_text
from agentrr.text.jsontext import load_prefix, parsed

# By source and trace id. In a source with only one run, the id is None.
Rejected: TypeAlias = dict[tuple[int, str | None], list[str]]

_MOST = 4 * 2**20  # bytes of each source that are looked at
_ID = re.compile(r'": ?"?([\w.-]{1,64})["\s,}]')


def rejected_records(
    rejects: Iterable[LocatedReject], sources: Sequence[DetectedInput], with_one_run: Container[int]
) -> Rejected:
    found: Rejected = defaultdict(list)
    for number, own in groupby(sorted(set(rejects)), key=lambda reject: reject[0]):
        left = _MOST
        with sources[number].readable.path.open("rb") as file:
            for _, offset, size, _ in own:
                file.seek(offset)
                if left and (data := file.read(min(size, left))).startswith(b"{"):
                    left, text = left - len(data), lossy_text(data)
                    for trace_id in [None] if number in with_one_run else set(_ID.findall(text)):
                        found[number, trace_id].append(text)
    return dict(found)


def documents_in(texts: Iterable[str]) -> Iterator[Json]:
    """As much as can be parsed. Of a string that is cut off, its start."""
    for text in texts:
        value = parsed(text)
        value = load_prefix(text + '",') or load_prefix(text) if value is text else value
        if isinstance(value, dict):
            yield without_log_text(value)
