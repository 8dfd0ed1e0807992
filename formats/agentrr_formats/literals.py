"""Values that an exporter printed instead of serialising: Python's reprs, ClickHouse's maps."""

import ast
import warnings

from agentrr.jsontext import Json, parsed

_LONGEST = 2**24  # Python's parser needs a few hundred bytes for each that it reads
_NAMES = {"nan": float("nan"), "inf": float("inf"), "NaT": None, "NULL": None}


def structure(value: Json) -> Json:
    """The object or array that a string spells, as JSON or as a repr; anything else as it is."""
    value = parsed(value)
    if not isinstance(value, str) or value[:1] not in ("{", "[") or len(value) > _LONGEST:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            # NumPy prints an array of objects with line ends where a list has commas.
            return _literal(ast.parse(value.replace("}\n {", "}, {"), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return value


def _literal(node: ast.expr) -> Json:
    """Nothing is evaluated."""
    match node:
        case ast.Constant(value=None | bool() | int() | float() | str() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_literal(operand)
        case ast.Name(id=name) if name in _NAMES:
            return _NAMES[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values) if None not in keys:
            return {str(k and _literal(k)): _literal(v) for k, v in zip(keys, values, strict=True)}
        case ast.Call(func=ast.Name(id="array" | "Timestamp" | "UUID"), args=[held]):
            return _literal(held)
        case ast.Call(func=ast.Attribute(attr="datetime"), args=fields, keywords=zones):
            if all("utc" in ast.unparse(zone).lower() for zone in zones):
                numbers = [*map(_literal, fields), *[0] * 7]
                return "{:04d}-{:02d}-{:02d}T{:02d}:{:02d}:{:02d}.{:06d}".format(*numbers)
    raise ValueError("not a literal")
