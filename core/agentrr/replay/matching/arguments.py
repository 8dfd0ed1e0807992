"""A function's arguments, seen as the tool call that the model made."""

from decimal import Decimal

from agentrr.model.run import Json
from agentrr.model.times import ISO_TIME, parse_time
from agentrr.text.jsontext import dumps, parsed


def as_called(recorded: Json, given: dict[str, Json]) -> Json:
    """`given`, less what a framework or a default added, and with its conversions undone."""
    if not isinstance(recorded, dict):  # one argument, recorded without its name
        values = [_undone(recorded, value) for value in given.values()]
        return recorded if recorded in values else values[0] if values else given
    if recorded and given.keys().isdisjoint(recorded):
        # One parameter takes all the arguments, or the parameters go by other names.
        whole = (v for v in map(parsed, given.values()) if isinstance(v, dict))
        renamed = dict(zip(recorded, given.values(), strict=False))
        given = next((v for v in whole if not v.keys().isdisjoint(recorded)), renamed)
    return _undone(recorded, given)


def _undone(recorded: Json, given: Json) -> Json:
    if isinstance(recorded, str) and isinstance(given, dict | list):
        return recorded if _undone(parsed(recorded), given) == parsed(recorded) else given
    if isinstance(recorded, dict) and isinstance(given, dict):
        return {key: _undone(recorded[key], given[key]) for key in recorded if key in given}
    if isinstance(recorded, list) and isinstance(given, list) and len(recorded) == len(given):
        return [_undone(one, other) for one, other in zip(recorded, given, strict=True)]
    return recorded if _is_converted(recorded, given) else given


def _is_converted(recorded: Json, given: Json) -> bool:
    """Validation turns "5" into 5, a number into a Decimal, and text into a time."""
    try:
        if isinstance(recorded, str) and isinstance(given, str):
            are_times = ISO_TIME.fullmatch(recorded) and ISO_TIME.fullmatch(given)
            return bool(are_times) and parse_time(recorded) == parse_time(given)
        if isinstance(recorded, str) and isinstance(given, bool):
            return recorded.lower() == dumps(given)
        is_one_text = isinstance(recorded, str) or isinstance(given, str)
        return is_one_text and Decimal(str(recorded)) == Decimal(str(given))
    except (ValueError, ArithmeticError):
        return False
