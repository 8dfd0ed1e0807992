"""What `grep` looks for: exactly, in Python, and as SQL that picks the rows worth a look."""

import re
import warnings
from collections.abc import Iterator
from re import _parser  # type: ignore[attr-defined]  # Python has no public parser of patterns
from typing import Any

from agentrr.bundle.escape import MARK
from agentrr.errors import AgentrrError
from agentrr.query.views import literal
from agentrr.text.escapes import SHORT_ESCAPES, unescaped

# What `grep -E` knows and Python's patterns do not.
_POSIX = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:blank:]": r" \t",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:punct:]": r"!-/:-@\[-`{-~",
    "[:space:]": r"\s",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F",
}
_LETTERS = {character: letter for letter, character in SHORT_ESCAPES.items()}
_ANY_ESCAPE = rf"(?:(?:\\+|{MARK}\d+)u[0-9a-f]{{4}}){{1,2}}|\\+."
_CATEGORIES = {"CATEGORY_DIGIT": r"\p{Nd}", "CATEGORY_WORD": r"\w\x{80}-\x{10ffff}"}
# Letters with more than two forms, such as the dotless i and the final sigma.
_FURTHER_CASES = "\xb5\u0130\u0131\u017f\u03c2\u1e9e\u2126\u212a\u212b"
_ANYTHING = ".*"
_MOST_ITEMS = 40  # of a sequence; these are enough to choose rows, and RE2 limits a pattern's size
_MOST_REPEATS = 16
_SHORTEST_ANCHOR = 4


class Pattern:
    def __init__(self, text: str, ignore_case: bool = False, is_regex: bool = False) -> None:
        if not text:
            raise AgentrrError("the text to find is empty")
        self._may_be_escaped = not is_regex and "\\" in text
        source = re.escape(text)
        if is_regex:
            source = re.sub(r"\[:\w+:\]", lambda name: _POSIX.get(name[0], name[0]), text)
        try:
            with warnings.catch_warnings(action="ignore"):
                self._regex = re.compile(source, re.MULTILINE | (re.IGNORECASE * ignore_case))
                self._parsed = _parser.parse(source)
        except (re.error, OverflowError) as error:
            raise AgentrrError(f"{text} is not a regular expression: {error}") from None

    def find(self, text: str) -> Iterator[re.Match[str]]:
        """The matches in the text as it reads. Text pasted with its escapes is found too."""
        plain = unescaped(text)
        if self._may_be_escaped and not self._regex.search(plain):
            plain = text
        return (match for match in self._regex.finditer(plain) if match[0])

    def may_match(self, column: str) -> str:
        """SQL that is true wherever `find` would find something in the column, and seldom else."""
        widened = f"regexp_matches({column}, {literal('(?is)' + _widened(self._parsed))})"
        if len(anchor := self._anchor()) < _SHORTEST_ANCHOR:
            return widened
        # `contains` is much faster than a pattern, and only \u00XX can hide these characters.
        anchor = anchor if len(anchor) >= 8 else anchor[-4:]  # DuckDB is slow with 5 to 7 bytes
        likely = f"contains({column}, {literal(anchor)}) OR contains({column}, '\\u00')"
        return f"CASE WHEN {likely} THEN {widened} ELSE false END"

    def _anchor(self) -> str:
        """The longest plain ASCII text that is in every match."""
        literals = "".join(chr(v) if str(code) == "LITERAL" else "\0" for code, v in self._parsed)
        if self._regex.flags & re.IGNORECASE:
            literals = re.sub("[A-Za-z]", "\0", literals)
        return max(re.split(r"""[^ -~]|["'/\\]""", literals), key=len)


def _widened(items: Any) -> str:
    """A parsed pattern for RE2, with each character also in its escaped forms."""
    rest = _ANYTHING if len(items) > _MOST_ITEMS else ""
    return "".join(_item(str(code), value) for code, value in items[:_MOST_ITEMS]) + rest


def _item(code: str, value: Any) -> str:
    match code:
        case "LITERAL":
            return _character(chr(value))
        case "IN" | "ANY" | "NOT_LITERAL":
            members = [_member(str(kind), item) for kind, item in value] if code == "IN" else [""]
            return f"(?:{'[' + ''.join(members) + ']' if all(members) else '.'}|{_ANY_ESCAPE})"
        case "BRANCH":
            return f"(?:{'|'.join(map(_widened, value[1]))})"
        case "SUBPATTERN":
            return _widened(value[3])
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            least, _, items = value
            inner = _widened(items)
            is_simple = len(items) == 1 and str(items[0][0]) in ("LITERAL", "IN", "ANY")
            return f"(?:{inner}){{{min(least, _MOST_REPEATS if is_simple else 1)},}}"
        case "AT" | "ASSERT" | "ASSERT_NOT":
            return ""
    return _ANYTHING


def _character(character: str) -> str:
    if "\ud800" <= character <= "\udfff" or character == MARK:
        return _ANYTHING
    cases = {character, character.lower()[0], character.upper()[0], character.upper()[0].lower()[0]}
    cases.update(re.findall(re.escape(character), _FURTHER_CASES, re.IGNORECASE))
    forms = []
    for case in sorted(cases):
        units = case.encode("utf-16-be").hex(" ", 2).split()
        forms += [rf"\x{{{ord(case):x}}}", "".join(rf"\\+u{unit}" for unit in units)]
    if character in _LETTERS or character in "\"'/\\":
        forms.append(rf"\\+\x{{{ord(_LETTERS.get(character, character)):x}}}")
    return f"(?:{'|'.join(forms)})"


def _member(kind: str, value: Any) -> str:
    """A member of a character class, or nothing if RE2 may read it otherwise."""
    low, high = value if kind == "RANGE" else (value, value)
    if kind in ("LITERAL", "RANGE") and high < 0xD800:
        return rf"\x{{{low:x}}}-\x{{{high:x}}}"
    return _CATEGORIES.get(str(value), "")
