"""Take values out of exports whose shape is not certain: JSON, JSON in strings, and reprs."""

import ast

from agentrr.model.run import Json
from agentrr.text.jsontext import dumps, loads, parsed
from agentrr.text.reprs import Dialect

_LONGEST = 2**24  # Python's parser needs a few hundred bytes for each that it reads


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
