"""Merge the versions of a row that platforms export as it starts, ends, or is edited."""

from collections.abc import Callable, Iterable, Sequence

from agentrr.ingest.reader import Record, Refuse
from agentrr.model import Json
from agentrr.text.jsontext import loads
from agentrr_formats.conventions.raw_span import RawSpan
from agentrr_formats.parsing.dates import time_of
from agentrr_formats.readers.row_reader import Row

_EMPTY: tuple[Json, ...] = (None, "", {}, [])


def merged_rows(records: Iterable[Record], form: str) -> list[tuple[Record, Row]]:
    """One row for each id of this form, whatever the order of the export."""
    versions: dict[object, list[tuple[Record, Row]]] = {}
    for number, record in enumerate(record for record in records if record.form == form):
        row = loads(record.data)
        versions.setdefault(str(row["id"]) if "id" in row else number, []).append((record, row))
    rows = []
    for listed in versions.values():
        merged: Row = {}
        for _, row in sorted(listed, key=lambda version: _age(*version)):
            for key, value in row.items():
                if isinstance(known := merged.get(key), dict) and isinstance(value, dict):
                    merged[key] = known | value
                elif key not in merged or value not in _EMPTY:
                    merged[key] = value
        rows.append((listed[0][0], merged))
    return rows


def _age(record: Record, row: Row) -> tuple[bool, str, int, bytes]:
    ended = any(row.get(key) for key in ("endtime", "endedat"))
    return ended, str(row.get("updatedat", "")), len(record.data), record.data


def spans_of(
    rows: Sequence[tuple[Record, Row]], convert: Callable[[Row], RawSpan], refuse: Refuse
) -> list[RawSpan]:
    spans = []
    for record, row in rows:
        try:
            spans.append(convert(row))
        except ValueError as error:
            refuse(record, str(error))
    return sorted(spans, key=lambda span: (span.start_ns or 0, span.span_id or "", span.name))


def parse_times(row: Row, *keys: str) -> Row:
    """Parse times before any merge, so that a bad one is reported for the row that holds it."""
    return row | {key: time_of(row[key]) for key in keys if key in row}
