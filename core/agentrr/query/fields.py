"""A path's keys as SQL over a column of JSON text."""

from collections.abc import Iterator, Sequence

from agentrr.model.paths import Key, Wildcard
from agentrr.query.views import literal

_MOST_JOINED = 6  # each further key doubles the spellings


def field_text(column: str, keys: Sequence[Key | Wildcard]) -> str:
    """The field as text, or NULL. As in `paths.select`, `a.b` also finds a key named "a.b"."""
    pointers = ", ".join(literal(pointer) for pointer in _pointers([str(key) for key in keys]))
    return f"list_any_value(try(json_extract_string({column}, [{pointers}])))"


def _pointers(keys: list[str]) -> Iterator[str]:
    if not keys:
        yield ""
        return
    for length in range(1, len(keys) + 1) if len(keys) <= _MOST_JOINED else (1, len(keys)):
        name = ".".join(keys[:length]).replace("~", "~0").replace("/", "~1")
        yield from (f"/{name}{rest}" for rest in _pointers(keys[length:]))
