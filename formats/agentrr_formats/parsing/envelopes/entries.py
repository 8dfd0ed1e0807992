"""Envelopes that are a JSON object or a table's row for each line, perhaps listed in pages."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from agentrr.ingest.envelope import NO_TIME, Envelope, Incomplete, Item, LogLine
from agentrr.ingest.reader import Reject
from agentrr.model import Json
from agentrr.model.paths import Pattern, select
from agentrr.text.decoding import Buffer
from agentrr.text.jsontext import dumps, is_json, loads, parsed, text_of, to_bytes
from agentrr_formats.parsing import csv_rows
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.parsing.envelopes import stores
from agentrr_formats.parsing.envelopes.prefixes import PIECE
from agentrr_formats.parsing.envelopes.stores import ANY_LOGGER, PAGE_KEYS, STORES, Entry, LogStore
from agentrr_formats.parsing.framing import Document, documents, elements, load_cut, samples
from agentrr_formats.parsing.json_values import first

_SAMPLE, _DEEPEST = 50, 8
_MEMBERS = {key: re.compile(rb'"%b"\s*:\s*' % key.encode()) for key in PAGE_KEYS}


class _Found(NamedTuple):
    entry: Entry | None  # None for anything else that stands where an entry should
    offset: int
    size: int


def envelope_of(head: bytes, guess: bool, mapped: Sequence[Pattern]) -> Envelope | None:
    values = samples(head)
    is_table = not values or (head.lstrip()[:1] not in b"{[" and bool(csv_rows.columns_in(head)))
    if is_table:
        rows = csv_rows.rows(head) if csv_rows.columns_in(head) else ()
        whole = (row for row in islice(rows, _SAMPLE) if not isinstance(row, Reject))
        values = [stores.in_usual_case(row.cells) for row in whole]
        guess = guess or all(map(stores.is_bare, values))  # such as CloudWatch's download
    known = [ANY_LOGGER] if guess else STORES
    pages = (islice(_entries(value, {}, known, b"", 0, 0), _SAMPLE) for value in values)
    sample = [found.entry or {} for page in pages for found in page]
    votes = Counter(next((store for store in known if store.holds(e)), None) for e in sample)
    store = next((store for store in known if 2 * votes[store] >= len(sample) > 0), None)
    if guess and any(map(stores.holds_json, sample)):
        store = ANY_LOGGER
    if store is None or any(_leads_through(path, store, sample) for path in mapped):
        return None
    return Envelope(store.name, partial(_table_lines if is_table else _json_lines, store))


def _leads_through(path: Pattern, store: LogStore, sample: list[Entry]) -> bool:
    if len(path) < 2 or path[0] not in store.texts:
        return False
    return any(next(select(parsed(entry.get(str(path[0]))), path[1:]), None) for entry in sample)


def _entries(
    value: Json,
    page: Entry,
    known: Sequence[LogStore],
    data: bytes,
    at: int,
    size: int,
    depth: int = 0,
) -> Iterator[_Found]:
    """The entries in a value that stands at `at` in `data`."""
    entry = stores.as_entry(value, page)
    if depth == _DEEPEST or (entry is not None and any(store.holds(entry) for store in known)):
        yield _Found(entry, at, size)
    elif isinstance(value, list) and entry is None:
        items = (item for item in elements(data, at) if isinstance(item, Document)) if data else ()
        places = iter([(item.offset, len(item.data)) for item in items])
        for item in value:
            yield from _entries(item, page, known, data, *next(places, (at, size)), depth + 1)
    elif entry and (keys := [key for key in PAGE_KEYS if isinstance(entry.get(key), list | dict)]):
        for key in keys:
            start = found.end() if (found := _MEMBERS[key].search(data, at)) else at
            yield from _entries(entry[key], entry, known, data, start, at + size - start, depth + 1)
    else:
        yield _Found(entry, at, size)


def _json_lines(store: LogStore, data: Buffer) -> Iterator[Item]:
    page: Entry = {}
    count = 0
    for item in documents(data):
        if isinstance(item, Reject):
            yield item
            text = data[item.offset : item.offset + item.size]
            value = load_cut(text)  # of a page that is cut off, the whole entries are still read
            if not isinstance(value, dict) or value.keys().isdisjoint(PAGE_KEYS):
                continue
        else:
            try:
                text, value = item.data, loads(item.data)
            except ValueError as error:
                yield Reject(item.offset, len(item.data), str(error))
                continue
        for found in _entries(value, {}, [store], text, 0, len(text)):
            count += 1
            yield _line(store, found.entry, item.offset + found.offset, max(found.size, 0))
        page = value if isinstance(value, dict) else {}
    if stores.is_partial(page, count):
        yield Incomplete()


def _table_lines(store: LogStore, data: Buffer) -> Iterator[LogLine | Reject]:
    for row in csv_rows.rows(data):
        if isinstance(row, Reject):
            yield row
        else:
            yield _line(store, stores.in_usual_case(row.cells), row.offset, row.size)


def _line(store: LogStore, entry: Entry | None, offset: int, size: int) -> LogLine | Reject:
    if entry is None:
        return Reject(offset, size, f"not an entry of {store.name}")
    printed = first(entry, *store.texts)
    if not store.holds(entry):
        printed = entry  # a shipper may have merged the line's JSON into it
    elif store.complete:
        printed = store.complete(printed, entry)
    text = text_of(printed)
    line = LogLine(offset, size, to_bytes(text))
    # Stores that are fed by Docker pass its pieces on without a mark.
    is_piece = len(line.text) == PIECE and not text.endswith("\n") and not is_json(text)
    line.goes_on = is_piece or stores.is_marked_partial(entry, text)
    line.text = line.text if line.goes_on else line.text.rstrip(b"\r\n")
    line.stream = dumps([entry.get(key) for key in store.streams])
    line.id = "" if (id_ := first(entry, *store.ids)) is None else dumps(id_)
    with suppress(ValueError):
        line.time = time_of(stores.time_in(entry, store)) or NO_TIME
    return line
