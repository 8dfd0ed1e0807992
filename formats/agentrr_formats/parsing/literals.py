"""Values that an exporter printed instead of serialising: Python's reprs, ClickHouse's maps."""

import ast

from agentrr.model.run import Json
from agentrr.text.jsontext import parsed
from agentrr.text.reprs import Dialect

_LONGEST = 2**24  # Python's parser needs a few hundred bytes for each that it reads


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
