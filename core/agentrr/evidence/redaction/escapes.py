"""Undo one level of URL, backslash and HTML escapes, and map positions back to the text."""

import html
import re
from bisect import bisect_right
from urllib.parse import unquote_plus

_ESCAPE = re.compile(
    r"%[0-7][0-9A-Fa-f]|%[C-Fc-f][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){1,3}|\+(?<=[\w%:]\+)(?=[\w%])"
    r"""|\\(?:u[0-9A-Fa-f]{4}|[nrt"'\\/])|&(?:amp|quot|apos|lt|gt|#[0-9]{2,5}|#x[0-9A-Fa-f]{2,4});"""
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


class Unescaped:
    def __init__(self, escaped: str) -> None:
        self._ends = [0]  # of each escape's replacement
        self._shifts = [0]  # how much shorter the text is up to there
        self.text = _ESCAPE.sub(self._replaced, escaped)

    def position(self, at: int) -> int:
        """Where this place of `text` is in the escaped text."""
        return at + self._shifts[bisect_right(self._ends, at) - 1]

    def _replaced(self, match: re.Match[str]) -> str:
        escape = match[0]
        if escape.startswith("\\u"):
            plain = chr(int(escape[2:], 16))
        elif escape.startswith("\\"):
            plain = _CONTROLS.get(escape[1], escape[1])
        else:
            plain = html.unescape(escape) if escape.startswith("&") else unquote_plus(escape)
        self._shifts.append(self._shifts[-1] + len(escape) - len(plain))
        self._ends.append(match.end() - self._shifts[-1])
        return plain
