"""What one step did, in few words. The text is still a trace's: make it safe where it is shown."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentrr.decision.failures import failure_of
from agentrr.decision.outcome import is_explanation
from agentrr.diff.vocabulary import COMMAND_WORDS, ERROR_WORDS, UNINFORMATIVE_ERROR
from agentrr.model import Json, Part, Span, message_text
from agentrr.text.escapes import with_characters
from agentrr.text.jsontext import text_of
from agentrr.text.structure import parse_payload
from agentrr_cli.render.terminal import abridge, cells
from agentrr_cli.render.wording import counted_list

LONGEST = 1000  # characters of any part of a summary
_LONGEST_VALUE = 120  # where other values need room too
_LONGEST_PARSED = 200_000
_DEEPEST = 6
_SHORTEST_RESULT = 12  # columns; fewer would say nothing

_SPACE = re.compile(r"[ \t\r\n]+")
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")  # a command's output is full of them
_FOLDERS = re.compile(r"(?<![\w:/.~])~?(?:/[\w.@-]+){2,}(?=/[\w.@-]+/[\w.@-])")
_TRACEBACK = "Traceback (most recent call last)"
_WORD = re.compile(r"[^\s\"=,\[\]{}]+")


class Summary(NamedTuple):
    """Each part is one line, and empty if there is nothing to say."""

    action: str  # what a model said; a call's command, path or query, or else all its arguments
    details: str  # the arguments beside that command, path or query
    result: str
    failure: str | None  # None unless it failed

    @property
    def request(self) -> str:
        return f"{self.action} · {self.details}" if self.details else self.action

    def line(self, width: int) -> str:
        """All in one line of at most `width` columns, and safe for a terminal."""
        ending = self.result if self.failure is None else self.failure
        if not self.action or not ending:
            return fitted(self.request or (ending and f"→ {ending}"), width)
        share = min(cells(ending) + 3, width // 2)
        if cells(self.request) + share <= width:
            action = fitted(self.request, width)
        else:
            action = fitted(self.action, width if self.failure is None else width - share)
        room = width - cells(action) - 3
        fits = room >= min(cells(ending), _SHORTEST_RESULT)
        return f"{action} → {fitted(ending, room)}" if fits else action


def summary_of(span: Span) -> Summary:
    failure = failure_of(span)
    if failure is not None:
        failure = _cause(failure, span.output) or span.error_type or "no message"
    if span.reply is not None:
        return Summary(_reply(span.reply, span.calls), "", "", failure)
    given, got = _value(span.input), _value(span.output)
    if isinstance(given, dict) and isinstance(got, dict):
        # Many results repeat the arguments, and a new state repeats most of the old.
        if span.kind == "state" and given.keys() <= got.keys():
            got = _changes(given, got) or "unchanged"
            given = None
        else:
            got = _changes(given, got) or got
    action, details = _arguments(given)
    result = "" if span.output is None else _outermost(got) or "(empty)"
    if span.input is None and span.input_digest:
        action = f"input hash {span.input_digest[:16]}"
    if span.output is None and span.output_digest:
        result = f"hash {span.output_digest[:16]}"
    return Summary(action, details, result, failure)


def said(parts: Sequence[Part]) -> str:
    """The words of a message."""
    text = gist(message_text(parts))
    has_more = any(part.type == "other" for part in parts)
    return f"{text} (attachment)".lstrip() if has_more else text


def gist(text: str | None) -> str:
    """A payload in one line: prose as it is, and an object as its keys and values."""
    return "" if text is None else _outermost(_value(text))


def fitted(text: str, width: int) -> str:
    """At most `width` columns. A long path gives way first, since its end says most."""
    return abridge(text if cells(text) <= width else _FOLDERS.sub("…", text), max(width, 1))


def _reply(parts: Sequence[Part], calls: Sequence[Part]) -> str:
    if text := said(parts):
        return text
    if calls:
        return f"calls {counted_list([call.name or 'a tool' for call in calls])}"
    thought = next((part.content for part in parts if part.type == "reasoning"), None)
    return f"(reasoning) {_line(thought)}" if thought else "(empty)"


def _value(text: str | None) -> Json:
    return text if not text or len(text) > _LONGEST_PARSED else parse_payload(text)


def _changes(old: dict[str, Json], new: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in new.items() if key not in old or old[key] != value}


def _arguments(value: Json) -> tuple[str, str]:
    """Explanations go last. A command, a path or a query that comes first needs no name."""
    if not isinstance(value, dict):
        return "" if value is None else _outermost(value), ""
    fields = sorted(value.items(), key=lambda field: is_explanation(str(field[0])))
    key, first = fields[0] if fields else ("", None)
    if isinstance(first, str) and (re.search("[ /]", first) or key in COMMAND_WORDS):
        return _line(first), _outermost(dict(fields[1:])) if fields[1:] else ""
    return _outermost(dict(fields)) if fields else "", ""


def _outermost(value: Json) -> str:
    if isinstance(value, str):
        return _line(value)
    text = ""
    for piece in _pieces(value, 0):
        if len(text := text + piece) > LONGEST + 2:
            break
    return _line(text[1:].removesuffix("}") if value and isinstance(value, dict) else text)


def _pieces(value: Json, depth: int, with_keys: bool = True) -> Iterator[str]:
    """Like JSON, with fewer quotes. Lazy, since only the start of a large value is wanted."""
    if isinstance(value, str):
        text = _line(value, _LONGEST_VALUE)
        yield text if _WORD.fullmatch(text) else f'"{text}"'
    elif not isinstance(value, dict | list):
        yield text_of(value)
    elif depth == _DEEPEST:
        yield "…"
    elif isinstance(value, dict):
        yield "{"
        for at, (key, item) in enumerate(value.items()):
            yield (" " if at else "") + (f"{key}=" if with_keys else "")
            yield from _pieces(item, depth + 1)
        yield "}"
    else:
        yield "["
        keys = None  # as in a table, rows with the same keys name them once
        for at, item in enumerate(value):
            keys, before = list(item) if isinstance(item, dict) else None, keys
            yield ", " if at else ""
            yield from _pieces(item, depth + 1, keys != before)
        yield "]"


def _line(text: str, limit: int = LONGEST) -> str:
    start = text[: limit * 8]
    line = _SPACE.sub(" ", _COLOURS.sub("", with_characters(start))).strip(" ")
    return line if len(line) <= limit and start == text else line[: limit - 1] + "…"


def _cause(failure: str, output: str | None) -> str:
    """From the line that says what happened. An exit code alone leaves that to the output."""
    text = re.sub(r"</?\w*error>", "", failure).strip()
    first, _, rest = text.partition("\n")
    is_vague = re.search(UNINFORMATIVE_ERROR, first) is not None
    details = (rest or output or "") if is_vague else text
    lines = [line for line in details.splitlines() if line.strip()]
    if lines and _TRACEBACK in details:
        return _line(lines[-1])
    lines = [line for line in lines if not re.search(UNINFORMATIVE_ERROR, line)]
    if not is_vague or not lines:
        return gist(text)
    telling = next((at for at, line in enumerate(lines) if re.search(ERROR_WORDS, line)), -1)
    code = f"{first}: " if first[-1].isdigit() else ""
    return _line(code + " ".join(lines[telling:]))
