"""Put recorded results into a request, in place of those of tools that ran with no network."""

from agentrr.model import Json
from agentrr.text.jsontext import parsed


def with_result(value: Json, call_id: str, failure: str, result: str) -> Json:
    """Every API keeps a result in an object that has the call's id as one of its values."""
    if isinstance(value, list):
        return [with_result(item, call_id, failure, result) for item in value]
    if not isinstance(value, dict):
        return value
    if call_id in value.values():
        filled = {key: _replaced(item, failure, result) for key, item in value.items()}
        if filled != value:
            return {key: item for key, item in filled.items() if not _marks_failure(key, item)}
    return {key: with_result(item, call_id, failure, result) for key, item in value.items()}


def _replaced(value: Json, failure: str, result: str) -> Json:
    if value == failure:
        return result
    if isinstance(value, list):
        return [_replaced(item, failure, result) for item in value]
    if not isinstance(value, dict):
        return value
    if value == parsed(failure):
        return parsed(result)
    return {key: _replaced(item, failure, result) for key, item in value.items()}


def _marks_failure(key: str, value: Json) -> bool:
    return (value is True and "error" in key) or (key, value) == ("status", "error")
