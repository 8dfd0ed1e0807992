"""Values that Python printed instead of serialising. They are parsed, and nothing is evaluated."""

import ast
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from agentrr.model import Json

_NOT_FINITE = {"nan": float("nan"), "inf": float("inf")}


@dataclass(frozen=True)
class Dialect:
    """Reads constants, lists, tuples and dicts, and is told what else there may be."""

    names: Mapping[str, Json]
    other: Callable[[ast.expr], Json]  # for any other node; raises ValueError to refuse it

    def parse(self, text: str) -> Json:
        """Raises ValueError unless the text spells a value."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.value(ast.parse(text, mode="eval").body)
        except (SyntaxError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
            raise ValueError(f"not a repr: {error}") from None

    def value(self, node: ast.expr) -> Json:
        match node:
            case ast.Constant(value=None | bool() | int() | float() | str() as value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.value(operand)
            case ast.Name(id=name) if name in _NOT_FINITE or name in self.names:
                return self.names.get(name, _NOT_FINITE.get(name))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.value(item) for item in items]
            case ast.Dict(keys=keys, values=values) if None not in keys:
                pairs = zip(keys, values, strict=True)
                return {str(key and self.value(key)): self.value(value) for key, value in pairs}
        return self.other(node)
