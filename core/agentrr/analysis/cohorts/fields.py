"""Features as rows for DuckDB. A row's holder is a shape of run, or a distinct payload."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from agentrr.analysis.cohorts.flatten import Feature, Texts, Values
from agentrr.analysis.cohorts.phrases import words_of
from agentrr.bundle.to_tables import table_of
from agentrr.model import Json
from agentrr.text.jsontext import dumps, loads

_LARGEST = 1e308
_FIELDS = pa.schema(
    {
        "holder": "uint64",
        "feature": "int32",
        "text": "string",
        "number": "double",
        "words": "string",
    }
)


class FieldRows(NamedTuple):
    features: list[Feature]  # the table's `feature` is a place in this list
    table: pa.Table


def numbered(features: Iterable[Feature]) -> dict[Feature, int]:
    return {feature: number for number, feature in enumerate(dict.fromkeys(features))}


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
    return FieldRows(list(places), table_of(rows, _FIELDS))


def value_from(text: str, number: float | None) -> Json:
    return text if number is None else loads(text)
