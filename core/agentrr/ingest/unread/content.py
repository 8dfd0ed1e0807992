"""Which values of a record are content: what was asked, said, passed to a tool or returned.

No format is known here. A value is judged by the names that lead to it, and by its being prose.
"""

import re
from collections.abc import Container, Iterator, Sequence

from agentrr.ingest.unread.names import FORMS, Role, role_under
from agentrr.model import Json
from agentrr.model.paths import Pattern, Wildcard
from agentrr.text.jsontext import is_cut, load_prefix, loads, parsed, text_of
from agentrr.text.structure import parse_string
from agentrr.text.words import name_words, word_count

_LOG_LEVELS = {"level", "levelname", "severity", "severityText", "severity_text", "log.level"}
_LOG_LEVELS |= {"lvl", "loglevel", "log_level", "logger"}
LOG_TEXTS = ("message", "msg", "body", "event")
_ARGUMENTS = ("args", "arguments", "input")
_OF_MESSAGES = frozenset(("role", "type", "content", "messages", "choices", "parts", "kwargs"))
_PROSE_WORDS, _DEEPEST = 7, 40

_SMALL_WORDS = re.compile(r" [a-z]\S* [a-z]")
_REPR = re.compile(r"""(?s)[A-Z]\w*\(\w+=|(?:\w+=)?\[[A-Z]\w*\(|\w+=[\['"A-Z].*?[\]'")] \w+=""")
_OBJECT = re.compile(r"<[^\n]{1,200} at 0x[0-9a-f]+>")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)\"""", re.DOTALL)
_EVENT_DATA = re.compile(r"^data: ?(\{.*)", re.MULTILINE)


def content_in(
    value: Json, known: Container[str] = (), skipped: Container[str] = ()
) -> Iterator[tuple[Pattern, str]]:
    """Each piece of content that is not known, with its field. What a string spells is opened."""
    if skipped and isinstance(value, dict):
        value = {key: inner for key, inner in value.items() if f".{key}" not in skipped}
    pending: list[tuple[Json, Pattern, Role]] = [(value, (), "prose")]
    while pending:
        value, path, role = pending.pop()
        if isinstance(value, str):
            if value in known:
                continue
            if (opened := _opened(value)) is not value:
                pending.append((opened, path, "own" if _is_payload(opened, path, role) else role))
            elif _is_content(value, role):
                yield path, value
        elif len(path) > _DEEPEST:
            continue
        elif isinstance(value, dict):
            is_inside, is_call = role in ("data", "own"), _is_call(value)
            for key, inner in (value if role == "own" else _members(value)).items():
                if inner is None or (type(inner) is str and inner in known) or key in skipped:
                    continue
                if (below := role_under(role, key)) == "aside":
                    continue
                if below == "label" and not isinstance(inner, dict | list):
                    continue
                if is_call and key in _ARGUMENTS and _is_own(inner):
                    below = "own"
                pending.append((inner, path if is_inside or key in FORMS else (*path, key), below))
        elif isinstance(value, list):
            if role not in ("data", "own") and path[-1:] != (Wildcard.ANY,):
                path = (*path, Wildcard.ANY)
            pending += [(item, path, role) for item in _unknown_items(value, role, known)]
        elif isinstance(value, _Quoted):
            pending += [(text, path, "prose") for text in value]
        elif role in ("data", "own") and not isinstance(value, bool | None):
            yield path, text_of(value)


def _unknown_items(items: list[Json], role: Role, known: Container[str]) -> list[Json]:
    """A fast path for a span's typed attributes, most of which are known or are labels."""
    try:
        return [
            item
            for item in items
            if item["value"].get("stringValue") not in known
            and role_under(role, item["key"]) != "aside"
        ]
    except (KeyError, TypeError, AttributeError):
        return items


def _is_content(text: str, role: Role) -> bool:
    if text.endswith(">") and _OBJECT.fullmatch(text):
        return False
    if role in ("text", "data", "own"):
        return not text.isspace() and text != ""
    if role == "phrase":
        return text.count(" ") > 1 or _is_prose(text)
    return role == "prose" and _is_prose(text)


def _is_payload(value: Json, path: Pattern, role: Role) -> bool:
    """Whether JSON that a string spelled is a tool's arguments or result."""
    if not (role in ("text", "data") and path and isinstance(path[-1], str) and _is_own(value)):
        return False
    word = name_words(path[-1])[-1]
    if word in ("inputs", "outputs"):  # those of a model call are nested
        return not any(isinstance(inner, dict | list) for inner in value.values())
    return word in ("content", "text", "arguments", "args", "result")


def _is_call(holder: dict[str, Json]) -> bool:
    """A span has a name and an input too, among many more keys."""
    return len(holder) < 7 and ("name" in holder or "toolName" in holder)


def _is_own(value: Json) -> bool:
    """Whether it is an object, and neither a message nor a framework's wrapper."""
    return isinstance(value, dict) and _OF_MESSAGES.isdisjoint(value)


def are_labels(holders: Sequence[dict[str, Json]]) -> bool:
    """A quick way to see that `content_in` would find nothing in any of them."""
    if all(role_under("prose", name) in ("label", "aside") for name in set[str]().union(*holders)):
        return True
    return next(content_in(list(holders)), None) is None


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
    return holder if _LOG_LEVELS.isdisjoint(holder) else without_log_text(holder)


def without_log_text(line: dict[str, Json]) -> dict[str, Json]:
    """A logger's own sentence says what the program is doing, and every line has one."""
    return {k: v for k, v in line.items() if k not in LOG_TEXTS or not _is_sentence(v)}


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
