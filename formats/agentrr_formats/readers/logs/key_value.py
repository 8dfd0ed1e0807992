"""One line of `key=value` pairs after a logger's prefix, as logfmt and f-strings write them."""

import re

from agentrr.model import Json
from agentrr.text.jsontext import dumps, loads
from agentrr_formats.parsing.dates import time_in
from agentrr_formats.parsing.json_values import structure

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_KEY = re.compile(r"(?<![^\s,;|\[(])([A-Za-z_@][\w.@-]{0,80})=(?!=)")
_QUOTED = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_STRING = re.compile(_QUOTED)
_BRACKET = re.compile(rf"{_QUOTED}|[\[\]{{}}]")
_OBJECT = re.compile(r"""\{\s*["']""")
_SCALAR = re.compile(r"-?\d{1,40}(\.\d{1,40})?|true|false|null")
_PYTHON = {"True": True, "False": False, "None": None}
_ONE_WORD = re.compile(r"(id|tool|name|model|version|step|level|hash|seed|event)\Z", re.IGNORECASE)
_LOGGER = re.compile(r".*(?::\s|\]\s|\s[-|]\s|\b(?:DEBUG|INFO|WARN(?:ING)?|ERROR)\b:?)")


def read_pairs(line: str) -> dict[str, Json]:
    """The pairs, or the object that follows the prefix; none for other text. Raises ValueError."""
    line = _COLOUR.sub("", line).strip()
    key, brace = _KEY.search(line), _OBJECT.search(line)
    if brace and (key is None or brace.start() < key.start()):
        whole = typed(line[brace.start() :])
        if isinstance(whole, dict):
            about = _prefix(line[: brace.start()])
            return whole | {name: value for name, value in about.items() if name not in whole}
    if key is None:
        return {}
    pairs: dict[str, Json] = {}
    about = _prefix(line[: key.start()])
    while key is not None:
        name, start = key[1], key.end()
        end = _closed_at(line, start, name)
        key = _KEY.search(line, end)
        stop = key.start() if key else len(line)
        if end > start:
            value, rest = _enclosed(line[start:end]), line[end:stop]
        else:
            # Text without quotes runs to the next key, but a name or an id is one word.
            text, _, rest = line[start:stop].partition(" " if _ONE_WORD.search(name) else "\n")
            value = typed(_unpunctuated(text))
        while name in pairs:
            name += "_"
        pairs[name] = value
        if words := rest.strip(" \t,;|[]()"):
            about["message"] = f"{about.get('message', '')} {words}".strip()
    return pairs | {name: value for name, value in about.items() if name not in pairs}


def typed(text: str) -> Json:
    """The value that untyped text spells. `007` and `1e5` may be ids, so they stay text."""
    if _SCALAR.fullmatch(text):
        try:
            return value if dumps(value := loads(text)) == text else text
        except ValueError:
            return text
    return _PYTHON[text] if text in _PYTHON else structure(text)


def _closed_at(line: str, start: int, name: str) -> int:
    """The end of a value in quotes or brackets, or `start` for a bare one."""
    opening = line[start : start + 1]
    if opening in ('"', "'"):
        if match := _STRING.match(line, start):
            return match.end()
    elif opening in ("{", "["):
        depth = 0
        for mark in _BRACKET.finditer(line, start):
            depth += (mark[0] in "{[") - (mark[0] in "}]")
            if depth == 0:
                return mark.end()
    else:
        return start
    raise ValueError(f"the value of {name} is cut off")


def _enclosed(text: str) -> Json:
    if text[0] in "{[":
        return typed(text)
    try:
        return loads(text)
    except ValueError:
        listed = structure(f"[{text}]")
        return listed[0] if isinstance(listed, list) else text[1:-1]


def _unpunctuated(text: str) -> str:
    text = text.rstrip(" \t,;|[")
    for opening, closing in ("[]", "()"):
        if text.endswith(closing) and opening not in text:
            return text[:-1]
    return text


def _prefix(text: str) -> dict[str, Json]:
    time = time_in(text[:200])
    text = text.replace(time, "", 1) if time else text
    logger = _LOGGER.match(text[:200])
    message = text[logger.end() if logger else 0 :].strip(" \t:|[](")
    about = {"timestamp": time, "logger": logger and logger[0].strip(" :-|[]"), "message": message}
    return {key: value for key, value in about.items() if value}
