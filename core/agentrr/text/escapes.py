"""Text as it reads, without the escapes that JSON put in it, however often it was quoted."""

import re

_HEX = "[0-9a-fA-F]"
_CODE = rf"u[dD][89abAB]{_HEX}{{2}}\\++u[dD][c-fC-F]{_HEX}{{2}}|u{_HEX}{{4}}"
_CHARACTER = re.compile(rf"(?<!\\)\\++({_CODE})")
_ESCAPE = re.compile(rf"""\\({_CODE}|["'\\/bfnrt])""")
# Where JSON or a Python repr begins. Before it, a backslash may be a path's or a pattern's.
_QUOTED = re.compile(r"""\A\s*"|[{\[]\s*["']|\w\(\w+=["']""")
_STRING = re.compile(r""""(?:[^"\\]++|\\.)*+(?:"|\Z)|'(?:[^'\\\n]++|\\.)*+'""", re.DOTALL)
_DEEPEST = 8

SHORT_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


def with_characters(text: str) -> str:
    """The text with each escaped non-ASCII character spelled out. JSON stays JSON."""
    if "\\u" not in text:
        return text
    return _CHARACTER.sub(lambda m: m[0] if (c := _decoded(m[1])).isascii() else c, text)


def unescaped(text: str, depth: int = _DEEPEST) -> str:
    """The text with every escape in its quoted strings undone. It is for reading, not parsing."""
    if "\\" not in text:
        return text

    def opened(string: re.Match[str]) -> str:
        if "\\" not in string[0]:
            return string[0]
        inner = _ESCAPE.sub(lambda escape: _decoded(escape[1]), string[0][1:])
        return string[0][0] + unescaped(inner, depth - 1)

    if depth and (start := _QUOTED.search(text)):
        text = text[: start.start()] + _STRING.sub(opened, text[start.start() :])
    return _CHARACTER.sub(lambda escape: _decoded(escape[1]), text)


def _decoded(escape: str) -> str:
    if escape[0] != "u":
        return SHORT_ESCAPES.get(escape, escape)
    units = bytes.fromhex(escape.replace("\\", "").replace("u", ""))
    return units.decode("utf-16-be", "surrogatepass")
