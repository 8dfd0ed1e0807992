"""Long JSON laid out to be read: a field a line, with the lines of a text as lines."""

from collections.abc import Iterator

from agentrr.model import Json
from agentrr.text.jsontext import dumps, parsed
from agentrr_cli.render.changes import spelled

_SHORT, _SHORT_INSIDE = 72, 32  # characters; JSON of this length reads well as it is
_DEEPEST = 12


def unfolded(text: str) -> str:
    """Other text, and short JSON without escapes, is returned as it is."""
    value = parsed(text)
    if not isinstance(value, dict | list) or not value or _is_short(text, _SHORT):
        return text
    return "\n".join(_lines(value, 0))


def _is_short(text: str, most: int) -> bool:
    return len(text) <= most and "\\" not in text


def _lines(container: dict[str, Json] | list[Json], depth: int) -> Iterator[str]:
    is_list = isinstance(container, list)
    for key, value in container.items() if isinstance(container, dict) else enumerate(container):
        lead = "-" if is_list else f"{dumps(key) if _has_lines(key) else key}:"
        is_nested = isinstance(value, dict | list) and bool(value) and depth < _DEEPEST
        if is_nested and not _is_short(dumps(value), _SHORT_INSIDE):
            inner = _lines(value, depth + 1)
            yield f"- {next(inner)}" if is_list else lead
        elif _has_lines(value):
            inner = iter(value.split("\n"))
            yield f"{lead} |"  # as in YAML: the lines below are one text, and no fields
        else:
            inner = iter(())
            yield f"{lead} {spelled(value)}"
        yield from (f"  {line}" for line in inner)


def _has_lines(value: Json) -> bool:
    return isinstance(value, str) and "\n" in value
