"""Which values of a record are content: what was asked, said, passed to a tool or returned.

No format is known here. A value is judged by the names that lead to it, and by its being prose.
"""

import re
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Literal, TypeAlias

from agentrr.model import Json
from agentrr.model.paths import Pattern, Wildcard
from agentrr.text.jsontext import is_cut, load_prefix, loads, parsed, text_of
from agentrr.text.structure import parse_string
from agentrr.text.words import name_words, word_count

# What counts as content under a name: prose; any text; any value at any depth, since the keys are
# a program's own; not this value; nothing at any depth.
_Role: TypeAlias = Literal["prose", "text", "data", "label", "aside"]

_BY_LAST_WORD: dict[_Role, str] = {
    "text": "text content prompt message completion reply answer question query response request "
    "input output thought thinking reasoning instruction utterance body stdout stderr "
    "transcript generation part delta",
    "prose": "results observations",  # APIs list their rows under these
    "data": "arg argument kwarg result observation",
    "label": "id uuid type kind role name state time timestamp at date created model "
    "version index count ms duration reason signature url uri path cwd key level format "
    "hash provider object mode author source language line lines bytes size seconds code",
    "aside": "metadata meta schema definition header resource scope stacktrace traceback stack "
    "exception error warning tag config setting template logprob serialized description info",
}
_ROLES = {word: role for role, words in _BY_LAST_WORD.items() for word in words.split()}
# Wherever these stand in a name, it is about counting, grading or the log itself.
_ASIDE = {"usage", "token", "tokens", "cost", "score", "scores", "encrypted", "severity"}
_ASIDE |= {"status"}
_FORMS = {"value", "values", "json", "stringValue", "intValue", "doubleValue"}  # they name nothing
_FORMS |= {"arrayValue", "kvlistValue", "boolValue"}
_LOG_LEVELS = {"level", "levelname", "severity", "severityText", "severity_text", "log.level"}
_LOG_TEXTS = ("message", "msg", "body", "event")
_PROSE_WORDS, _DEEPEST = 7, 40

_SMALL_WORDS = re.compile(r" [a-z]\S* [a-z]")
_REPR = re.compile(r"""(?s)[A-Z]\w*\(\w+=|(?:\w+=)?\[[A-Z]\w*\(|\w+=[\['"A-Z].*?[\]'")] \w+=""")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)\"""", re.DOTALL)
_EVENT_DATA = re.compile(r"^data: ?(\{.*)", re.MULTILINE)


def content_in(
    value: Json, known: Container[str] = (), skipped: Container[str] = ()
) -> Iterator[tuple[Pattern, str]]:
    """Each piece of content with its field. What a string spells is opened, unless it is known."""
    pending: list[tuple[Json, Pattern, _Role]] = [(value, (), "prose")]
    while pending:
        value, path, role = pending.pop()
        if isinstance(value, str):
            if role == "label":
                continue
            if value in known:
                yield path, value
            elif (opened := _opened(value)) is not value:
                pending.append((opened, path, role))
            elif _is_prose(value) if role == "prose" else value.strip():
                yield path, value
        elif isinstance(value, _Quoted):
            pending += [(text, path, "prose") for text in value]
        elif len(path) > _DEEPEST:
            continue
        elif isinstance(value, dict):
            for key, inner in _members(value).items():
                if inner is None or key in skipped:
                    continue
                if (below := _role_under(role, key)) != "aside":
                    is_named = role != "data" and key not in _FORMS
                    pending.append((inner, (*path, key) if is_named else path, below))
        elif isinstance(value, list):
            path = path if role == "data" or path[-1:] == (Wildcard.ANY,) else (*path, Wildcard.ANY)
            pending += [(item, path, role) for item in value]
        elif role == "data" and not isinstance(value, bool | None):
            yield path, text_of(value)


def are_labels(attributes: dict[str, Json]) -> bool:
    """A quick way to see that `content_in` would find nothing."""
    return _label_names(tuple(attributes)) or next(content_in(attributes), None) is None


@lru_cache(maxsize=256)
def _label_names(names: tuple[str, ...]) -> bool:
    return all(_role_under("prose", name) in ("label", "aside") for name in names)


def _is_prose(text: str) -> bool:
    """A name or an address may have as many words, but they are capitalised."""
    if not text.isascii():
        return word_count(text[:400]) >= _PROSE_WORDS
    return text.count(" ") >= _PROSE_WORDS - 1 and _SMALL_WORDS.search(text) is not None


class _Quoted(tuple[str, ...]):
    """The strings in an object's repr, whose other words are the names of classes and fields."""


def _members(holder: dict[str, Json]) -> dict[str, Json]:
    if isinstance(key := holder.get("key"), str) and "value" in holder:
        return {key: holder["value"]}  # an object's member in all but form
    if _LOG_LEVELS.isdisjoint(holder):
        return holder
    # A logger's own sentence says what the program is doing, and every line has one.
    return {k: v for k, v in holder.items() if k not in _LOG_TEXTS or not _is_sentence(v)}


def _is_sentence(value: Json) -> bool:
    text = value.get("stringValue") if isinstance(value, dict) else value
    return isinstance(text, str) and not text.startswith(("{", "["))


def _opened(text: str) -> Json:
    """The value that a string spells, or else that very string."""
    if text.startswith(("{", "[", '"')):
        try:
            return loads(text)
        except ValueError:
            value = load_prefix(text) if is_cut(text) else parse_string(text)
            if isinstance(value, dict | list):
                return value
    elif text.startswith(("data:", "event:")) and (events := _EVENT_DATA.findall(text)):
        return [parsed(event) for event in events]
    if "=" in text and _REPR.match(text, 0, 2000):
        return _Quoted(_unescaped(one or other) for one, other in _QUOTED.findall(text))
    return text


def _unescaped(text: str) -> str:
    return re.sub(r"\\+([nrt])|\\", lambda match: " " if match[1] else "", text)


@lru_cache(maxsize=8192)
def _role_under(above: _Role, key: str) -> _Role:
    """A dotted name is a path."""
    role = above
    for name in key.split("."):
        words = name_words(name)
        if name in _FORMS or not words[-1] or name.isdigit():
            continue
        named = _ROLES.get(words[-1]) or _ROLES.get(words[-1].removesuffix("s"), "prose")
        if named == "aside" or not _ASIDE.isdisjoint(words):
            return "aside"
        named = "label" if words[0] in ("num", "total") and words[1:] else named
        role = role if role == "data" and named != "label" else named
    return role
