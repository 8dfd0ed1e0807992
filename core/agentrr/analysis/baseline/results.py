"""Fields of a result that hold wherever its rows stand, and whatever figures vary in its text."""

import re
from collections.abc import Mapping

from agentrr.analysis.answers import Answer, field_histories
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.decision.identity import is_identity
from agentrr.model import Json
from agentrr.model.paths import Wildcard
from agentrr.text.jsontext import loads

EXTREMES = {"largest": max, "smallest": min}  # keys that stand for a row's number
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,17})?")

_Columns = dict[Feature, dict[int, Json]]


def extremes(label: str, answer: Answer) -> dict[Feature, Json]:
    """The largest and the smallest of each figure in a list's rows."""
    found: dict[Feature, Json] = {}
    for path, texts in answer.items():
        if path.count(Wildcard.ANY) == 1 and all(map(_NUMBER.fullmatch, texts)):
            numbers = list(map(loads, texts))
            for name, pick in () if is_identity(path[-1], numbers[0]) else EXTREMES.items():
                keys = (name if isinstance(key, Wildcard) else key for key in path)
                found[label, "tool_result", ("output", *keys)] = pick(numbers)
    return found


def is_repeat(feature: Feature, column: Mapping[int, Json], table: _Columns) -> bool:
    """An extreme says nothing new where it is always in the first row."""
    step, cause, keys = feature
    return table.get((step, cause, tuple(0 if k in EXTREMES else k for k in keys))) == column


def steady_texts(label: str, answers: Mapping[int, Answer], table: _Columns) -> _Columns:
    """Each text less its figures that always vary, such as a search's time. Answers by age."""
    found: _Columns = {}
    for path, history in field_histories(list(answers.values())):
        keys = ("output", *(key for key in path if not isinstance(key, Wildcard)))
        feature: Feature = (label, "tool_result", keys)
        is_text = Wildcard.ANY not in path and " " in "".join(answers[0].get(path, ()))
        values = set(table.get(feature, {}).values())
        is_text &= all(isinstance(value, str) for value in values)  # or else its type has changed
        if is_text and 1 < len(set(history)) < len(values) / 2:
            found[feature] = {
                at: " ".join(sorted(clauses)) for at, clauses in zip(answers, history, strict=True)
            }
    return found
