"""Take values out of exports of uncertain shape: JSON, JSON in strings, reprs, flattened keys."""

import ast
import re
from functools import lru_cache

from agentrr.model import Json
from agentrr.text.jsontext import dumps, loads, parsed
from agentrr.text.reprs import Dialect

_LONGEST = 2**24  # Python's parser needs a few hundred bytes for each that it reads
_INDEX = re.compile(r"[0-9]{1,9}")
_DEEPEST_KEY = 64


def first(mapping: dict[str, Json], *keys: str) -> Json:
    """The value of the first key that is there and not null."""
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None


def as_str(value: Json) -> str | None:
    """A name or an id as a string, whatever type it came as. None if it is empty."""
    if isinstance(value, str):
        return value or None
    return None if value is None else dumps(value)


def objects(value: Json) -> list[dict[str, Json]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def member(value: Json, key: str) -> dict[str, Json]:
    inner = value.get(key) if isinstance(value, dict) else None
    return inner if isinstance(inner, dict) else {}


def json_or_text(value: Json) -> Json:
    """The value that a string spells in JSON, if it does."""
    try:
        return loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def without_nulls(value: Json) -> dict[str, Json]:
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else {}


def structure(value: Json) -> Json:
    """The object or array that a string spells, as JSON or as a repr; anything else as it is."""
    value = parsed(value)
    if not isinstance(value, str) or value[:1] not in ("{", "[") or len(value) > _LONGEST:
        return value
    try:
        # NumPy prints an array of objects with line ends where a list has commas.
        return _EXPORTED.parse(value.replace("}\n {", "}, {"))
    except ValueError:
        return value


def _constructed(node: ast.expr) -> Json:
    match node:
        case ast.Call(func=ast.Name(id="array" | "Timestamp" | "UUID"), args=[held]):
            return _EXPORTED.value(held)
        case ast.Call(func=ast.Attribute(attr="datetime"), args=fields, keywords=zones):
            if all("utc" in ast.unparse(zone).lower() for zone in zones):
                numbers = [*map(_EXPORTED.value, fields), *[0] * 7]
                return "{:04d}-{:02d}-{:02d}T{:02d}:{:02d}:{:02d}.{:06d}".format(*numbers)
    raise ValueError("not a literal")


_EXPORTED = Dialect({"NaT": None, "NULL": None}, _constructed)


def object_in(value: Json) -> dict[str, Json]:
    """A field that is an object, which tables hold as JSON or as a repr."""
    value = structure(value)
    return value if isinstance(value, dict) else {}


def take_tree(flat: dict[str, Json], prefix: str) -> Json:
    """Take keys such as `prefix.0.role` out of `flat`, as the nested value that they flatten."""
    root: dict[str, Json] = {}
    start = prefix + "."
    for key in [key for key in flat if key.startswith(start)]:
        path, leaf = _path(key, len(start))
        node = root
        for part in path:
            if part not in node:
                node[part] = {}
            if type(node := node[part]) is not dict:
                break
        else:
            node.setdefault(leaf, flat.pop(key))
    return _with_lists(root) if root else None


@lru_cache(maxsize=4096)
def _path(key: str, start: int) -> tuple[list[str], str]:
    *path, leaf = key[start:].split(".", _DEEPEST_KEY)
    return path, leaf


def _with_lists(node: dict[str, Json]) -> Json:
    """Numbered keys become a list, with None where a run of numbers is skipped."""
    members, is_list = {}, bool(node)
    for key, value in node.items():
        members[key] = _with_lists(value) if type(value) is dict else value
        is_list = is_list and key.isdigit() and _INDEX.fullmatch(key) is not None
    if not is_list:
        return members
    items: list[Json] = []
    expected = 0
    for key in sorted(members, key=int):
        if (number := int(key)) > expected:
            items.append(None)
        items.append(members[key])
        expected = number + 1
    return items
