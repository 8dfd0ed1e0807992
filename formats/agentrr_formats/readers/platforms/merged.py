"""What the platforms share whose exports repeat a row: when it starts, ends, or is edited."""

from collections.abc import Callable, Iterable, Sequence

from agentrr.ingest.reader import Record, Refuse
from agentrr.model.run import Json
from agentrr.text.jsontext import loads
from agentrr_formats.conventions.raw_span import RawSpan
from agentrr_formats.parsing.literals import structure
from agentrr_formats.readers.otel.rows import Row, moment

_EMPTY: tuple[Json, ...] = (None, "", {}, [])


def merged_rows(records: Iterable[Record]) -> list[tuple[Record, Row]]:
    """One row for each id, whatever the order of the export. Each has folded fields."""
    versions: dict[object, list[tuple[Record, Row]]] = {}
    for number, record in enumerate(records):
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


def times_checked(row: Row, *keys: str) -> Row:
    """So that a time that cannot be read is reported for its own row, before any merge."""
    return row | {key: moment(row[key]) for key in keys if key in row}


def object_in(value: Json) -> Row:
    """A field that is an object, which tables hold as JSON or as a repr."""
    value = structure(value)
    return value if isinstance(value, dict) else {}
