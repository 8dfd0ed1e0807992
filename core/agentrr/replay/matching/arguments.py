"""Convert a tool function's arguments back to the form in which the model gave them."""

from decimal import Decimal

from agentrr.model.run import Json
from agentrr.model.times import ISO_TIME, parse_time
from agentrr.text.jsontext import dumps, parsed


def normalize_arguments(recorded: Json, actual: dict[str, Json]) -> Json:
    """`actual`, without what a framework or a default added, and with type conversions undone."""
    if not isinstance(recorded, dict):  # one argument, recorded without its name
        values = [_unconverted(recorded, value) for value in actual.values()]
        return recorded if recorded in values else values[0] if values else actual
    if recorded and actual.keys().isdisjoint(recorded):
        # One parameter takes all the arguments, or the parameters go by other names.
        whole = (v for v in map(parsed, actual.values()) if isinstance(v, dict))
        renamed = dict(zip(recorded, actual.values(), strict=False))
        actual = next((v for v in whole if not v.keys().isdisjoint(recorded)), renamed)
    return _unconverted(recorded, actual)


def _unconverted(recorded: Json, actual: Json) -> Json:
    if isinstance(recorded, str) and isinstance(actual, dict | list):
        return recorded if _unconverted(parsed(recorded), actual) == parsed(recorded) else actual
    if isinstance(recorded, dict) and isinstance(actual, dict):
        return {key: _unconverted(recorded[key], actual[key]) for key in recorded if key in actual}
    if isinstance(recorded, list) and isinstance(actual, list) and len(recorded) == len(actual):
        return [_unconverted(one, other) for one, other in zip(recorded, actual, strict=True)]
    return recorded if _is_converted(recorded, actual) else actual


def _is_converted(recorded: Json, actual: Json) -> bool:
    """Validation turns "5" into 5, a number into a Decimal, and text into a time."""
    try:
        if isinstance(recorded, str) and isinstance(actual, str):
            are_times = ISO_TIME.fullmatch(recorded) and ISO_TIME.fullmatch(actual)
            return bool(are_times) and parse_time(recorded) == parse_time(actual)
        if isinstance(recorded, str) and isinstance(actual, bool):
            return recorded.lower() == dumps(actual)
        is_one_text = isinstance(recorded, str) or isinstance(actual, str)
        return is_one_text and Decimal(str(recorded)) == Decimal(str(actual))
    except (ValueError, ArithmeticError):
        return False
