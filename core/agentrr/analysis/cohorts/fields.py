"""Features as rows for DuckDB. A row's holder is a shape of run, or a distinct payload."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from agentrr.analysis.cohorts.flatten import Feature, Texts, Values
from agentrr.analysis.cohorts.phrases import words_of
from agentrr.bundle.to_tables import text_array
from agentrr.model import Json
from agentrr.text.jsontext import dumps, loads

_LARGEST = 1e308


class FieldRows(NamedTuple):
    features: list[Feature]  # the table's `feature` is a place in this list
    table: pa.Table


def rows_of(holders: Iterable[tuple[int | None, Values, Texts]]) -> FieldRows:
    """A number has its `text` and its `number`. A whole text has its `text` and its `words`."""
    places: dict[Feature, int] = {}
    rows: list[tuple[int | None, int, str, float | None, str | None]] = []
    for holder, values, texts in holders:
        for feature, value in values.items():
            place = places.setdefault(feature, len(places))
            if isinstance(value, str):
                rows.append((holder, place, value, None, None))
            else:
                number = float(max(-_LARGEST, min(value, _LARGEST)))
                is_whole = isinstance(value, float) and value.is_integer()  # 5.0 is 5
                rows.append((holder, place, dumps(int(value) if is_whole else value), number, None))
        for feature, parts in texts.items():
            place, text = places.setdefault(feature, len(places)), "\n".join(parts)
            rows.append((holder, place, text, None, words_of(text)))
    cells = list(zip(*rows, strict=True)) or [()] * 5
    columns = {
        "holder": pa.array(cells[0], pa.uint64()),
        "feature": pa.array(cells[1], pa.int32()),
        "text": text_array(cells[2]),
        "number": pa.array(cells[3], pa.float64()),
        "words": text_array(cells[4]),
    }
    return FieldRows(list(places), pa.table(columns))


def value_from(text: str, number: float | None) -> Json:
    return text if number is None else loads(text)
