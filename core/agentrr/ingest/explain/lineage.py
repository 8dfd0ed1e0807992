"""Which field of a source filled which column, found by experiment, so readers need not say.

A field is a candidate if it holds a column's value in a sample of the source. It is confirmed if
the column changes when the field is altered and the sample is read again.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeAlias

from agentrr.ingest.detect import DetectedInput
from agentrr.ingest.explain.sample import Place, Sample, sample_of
from agentrr.ingest.reader import Reader
from agentrr.ingest.report import ColumnOrigin
from agentrr.model import Draft, History, Json, Span
from agentrr.model.paths import format_path
from agentrr.model.times import parse_time
from agentrr.text.jsontext import parsed, text_of

_Column: TypeAlias = tuple[str, str]  # the kind of span, or "run"; then the column

_CANDIDATES = 10
_RUN = "run"
_SPAN_COLUMNS = (
    *("start_ns", "end_ns", "agent", "call_id", "input", "output", "error", "input_digest"),
    *("output_digest", "model", "response_model", "input_tokens", "output_tokens"),
)


def column_origins(source: DetectedInput) -> list[ColumnOrigin]:
    sample = sample_of(source)
    columns = _columns(source.reader, sample, None)
    places_of: dict[str, set[Place]] = defaultdict(set)
    for place, value in sample.values():
        for spelling in _spellings(value) if place[1] else ():
            places_of[spelling].add(place)
    altered_columns: dict[Place, dict[_Column, list[str]]] = {}

    def matters(place: Place, column: _Column) -> bool:
        if place not in altered_columns:
            altered_columns[place] = _columns(source.reader, sample, place)
        return sorted(altered_columns[place].get(column, ())) != sorted(columns[column])

    origins, kinds = [], [_RUN, *(kind for kind, _ in columns)]
    for column, values in sorted(columns.items(), key=lambda item: kinds.index(item[0][0])):
        left, found = set(values), []
        tried: set[Place] = set()
        while len(tried) < _CANDIDATES:
            votes = Counter(p for value in left for p in places_of.get(value, ()) if p not in tried)
            if not votes:
                break
            place = min(votes, key=lambda each: (-votes[each], len(each[1]), str(each)))
            tried.add(place)
            # A run's id may be taken before its records are read. Then only a sole match counts.
            is_sole_id = column == (_RUN, "trace_id") and len(votes) == len(tried) == 1
            if is_sole_id or matters(place, column):
                found.append(format_path(place[1]))
                left = {value for value in left if place not in places_of.get(value, ())}
        origins.append(ColumnOrigin(*column, found))
    return origins


def _spellings(value: Json) -> Iterator[str]:
    """The ways in which a column could hold this value."""
    if value is None or value == "":
        return
    text = _text(value)
    yield text
    if len(text) < 40:
        yield text.lower().removeprefix("0x")
        yield text.removesuffix(".0")
        with suppress(ValueError):
            yield str(parse_time(value))


def _text(value: Json) -> str:
    return text_of(parsed(value)).strip('"')


def _columns(reader: Reader, sample: Sample, changed: Place | None) -> dict[_Column, list[str]]:
    columns: dict[_Column, list[str]] = defaultdict(list)
    # An altered record may be nonsense to its reader, which only shows that the field matters.
    with suppress(Exception):
        for records in sample.traces(changed):
            for draft in reader.build(records, lambda record, reason: None):
                for column, value in _cells(draft):
                    if value is not None and value != "":
                        columns[column].append(_text(value))
    return dict(columns)


def _cells(draft: Draft) -> Iterator[tuple[_Column, Json]]:
    for name in ("trace_id", "session_id", "input"):
        yield (_RUN, name), getattr(draft, name)
    seen: set[History] = set()
    for span in draft.spans:
        if span.kind not in ("other", "agent"):
            yield from (((span.kind, name), value) for name, value in _span_cells(span, seen))


def _span_cells(span: Span, seen: set[History]) -> Iterator[tuple[str, Json]]:
    if span.kind not in ("llm", "outcome"):
        yield "name", span.title
    for name in _SPAN_COLUMNS:
        yield name.removesuffix("_ns"), getattr(span, name)
    if span.kind == "outcome" and isinstance(answer := parsed(span.output), dict):
        yield from (("output", value) for value in answer.values())
    yield from ((f"params.{key}", value) for key, value in (span.params or {}).items())
    yield from (("output", part.content) for part in span.reply or ())
    link = span.history
    while link is not None and link not in seen:
        seen.add(link)
        yield from (("input", part.content) for part in link.message.parts)
        link = link.previous
