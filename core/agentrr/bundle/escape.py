"""A reversible escape for lone surrogates, which neither Parquet nor DuckDB's JSON can hold."""

import re

from ahocorasick_rs import BytesAhoCorasick, MatchKind

MARK = "\ufdd0"  # a noncharacter: Unicode reserves it for a program's own use

# Valid UTF-8 that holds none of these needs no escape.
_TRIGGERS = [
    MARK.encode(),
    *(f"\\u{d}{next_}".encode() for d in "dD" for next_ in "89abcdefABCDEF"),
]
_find_triggers = BytesAhoCorasick(_TRIGGERS, MatchKind.LeftmostFirst).find_matches_as_indexes

_HEX = "[0-9a-fA-F]"
_TO_ESCAPE = re.compile(
    rf"[\ud800-\udfff{MARK}]"
    rf"|(?<!\\)(\\{{1,99}}+)u(?:[dD][89abAB]{_HEX}{{2}}\1u[dD][c-fC-F]{_HEX}{{2}}"
    rf"|([dD][89a-fA-F]{_HEX}{{2}}))"
)
_ESCAPED = re.compile(rf"{MARK}(\d{{1,2}})u({_HEX}{{4}})")


def may_need_escape(utf8: bytes | memoryview) -> bool:
    return bool(_find_triggers(utf8))


def escape(text: str) -> str:
    return _TO_ESCAPE.sub(_escaped, text)


def _escaped(match: re.Match[str]) -> str:
    if match[1] is None:
        return f"{MARK}0u{ord(match[0]):04x}"
    # JSON's own escape for a surrogate, at any depth of quoting. A whole pair stays.
    return f"{MARK}{len(match[1])}u{match[2]}" if match[2] else match[0]


def unescape(text: str) -> str:
    return _ESCAPED.sub(_original, text) if MARK in text else text


def _original(match: re.Match[str]) -> str:
    backslashes = int(match[1])
    return "\\" * backslashes + "u" + match[2] if backslashes else chr(int(match[2], 16))
