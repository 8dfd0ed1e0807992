"""Find the structure in a payload: JSON, JSON in a string, a Python repr, or either in prose."""

import ast
import re
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache

import msgspec

from agentrr.model import Json
from agentrr.text.jsontext import loads
from agentrr.text.reprs import Dialect

_LONGEST_REPR = 200_000
_MOST_ATTEMPTS = 200  # brackets tried in one text
_REPR_START = re.compile(r"[\[{(]|[A-Za-z_][\w.]*\(")
_EMBEDDED_START = re.compile(r"""\{\s*["']|\[\s*(?:[\[{"']|\])""")
_BRACKET = re.compile(r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|[\[\]{}]""", re.DOTALL)
_FENCE = re.compile(r"```\w*\s*\n(.*)\n\s*```", re.DOTALL)


class Prose(msgspec.Struct, frozen=True):
    """Text with values in it. There is one more text than values, and they alternate."""

    texts: tuple[str, ...]
    values: tuple[Json, ...]


def parse_payload(text: str) -> Json:
    """A whole payload. Unlike a string inside one, it may also spell a number or null."""
    if text[:1] in '"-0123456789tfnNI':
        try:
            return loads(text)
        except ValueError:
            pass
    value = parse_string(text)
    return text if isinstance(value, Prose) else value


def parse_string(text: str) -> Json:
    """The object or array that a string spells, or Prose if it holds some, or else the string."""
    if "{" not in text and "[" not in text and "(" not in text:
        return text
    return _opened(text)


@lru_cache(maxsize=2048)
def _opened(text: str) -> Json:
    body = text.strip()
    if fenced := _FENCE.fullmatch(body):
        body = fenced[1].strip()
    whole = _structure(body)
    if whole is not None:
        return whole
    texts, values, end, at = [], [], 0, 0
    for _ in range(_MOST_ATTEMPTS):
        if (start := _EMBEDDED_START.search(text, at)) is None:
            break
        if not (at := _closed_at(text, start.start())):  # all that follows is inside it
            break
        if (value := _structure(text[start.start() : at])) is not None:
            texts.append(text[end : start.start()])
            values.append(value)
            end = at
    return Prose((*texts, text[end:]), tuple(values)) if values else text


def _closed_at(text: str, start: int) -> int:
    depth = 0
    for token in _BRACKET.finditer(text, start):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth == 0:
            return token.end()
    return 0


def _structure(text: str) -> Json:
    if text[-1:] not in ("}", "]", ")") or not _REPR_START.match(text):
        return None
    try:
        return loads(text)
    except ValueError:
        if len(text) > _LONGEST_REPR:
            return None
    try:
        value = _PRINTED.parse(text)
    except ValueError:
        return None
    return value if isinstance(value, dict | list) else None


def _object(node: ast.expr) -> Json:
    if isinstance(node, ast.Set):
        return sorted(map(_PRINTED.value, node.elts), key=repr)
    if isinstance(node, ast.Call):
        return _constructed(node)
    raise ValueError("not a repr")


_PRINTED = Dialect({"true": True, "false": False, "null": None}, _object)


def _constructed(call: ast.Call) -> Json:
    name = ast.unparse(call.func).rpartition(".")[2]
    arguments = [_PRINTED.value(argument) for argument in call.args]
    if name in ("UUID", "Decimal") and len(arguments) == 1:
        return Decimal(arguments[0]) if name == "Decimal" else arguments[0]
    if name == "date":
        return date(*arguments).isoformat()
    zones = [ast.unparse(keyword.value) for keyword in call.keywords]
    if name == "datetime" and all("utc" in zone.lower() for zone in zones):
        return datetime(*arguments).isoformat()
    if name == "datetime" or not call.keywords:
        return ast.unparse(call)
    fields = {str(keyword.arg): _PRINTED.value(keyword.value) for keyword in call.keywords}
    return {"__class__": name, **({"__args__": arguments} if arguments else {}), **fields}
