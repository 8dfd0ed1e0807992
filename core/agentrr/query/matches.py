"""Where a text is in one run. A copy, such as a message that is sent again, is not a match."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agentrr.model import History, Part, Run, Span, unseen_links
from agentrr.query.pattern import Pattern
from agentrr.text.jsontext import text_of

CONTEXT = 60  # characters kept on each side of a match
_LONGEST_MATCH = 200
_MOST_PASSAGES = 500  # of one text in one field; a common letter has millions
_COMPARED = 16  # letters and digits on each side, by which a copy is known

# The fields that are searched. Each is also a column; `messages` has the rest.
RUN_FIELDS = ("input", "outcome", "error", "session_id", "trace_id", "name", "attributes")
_CONTENT = ("input", "output", "error")
_DETAILS = ("tool", "name", "agent", "error_type", "attributes", "events", "resource", "tools")
_CALL_DETAILS = ("params", "model", "response_model", "call_id", "response_id", "span_id")
SPAN_FIELDS = (*_CONTENT, *_DETAILS, *_CALL_DETAILS)


@dataclass(frozen=True)
class Match:
    step: str | None  # the label, if the span is a step
    span: str | None  # its name; None for a field of the run itself
    field: str  # a field, `attributes.KEY`, or the role of a message
    before: str
    text: str
    after: str


class _Text(NamedTuple):
    span: Span | None
    field: str
    text: str


def matches_in(run: Run, pattern: Pattern) -> list[Match]:
    """The matches in what the steps were told and did, in order; then those found nowhere else."""
    finder = _Finder(pattern)
    links: set[History] = set()
    made = {(step.caller, step.title) for step in run.steps if step.input is not None}
    for step in run.steps:
        for link in unseen_links(step.history, links):
            links.add(link)
            role = link.message.role
            for text in _parts(step, role, link.message.parts):
                finder.add(text, "text" if role in ("assistant", "tool") else "passage")
        # A call's arguments are matched at the step that it became.
        reply = [p for p in step.reply or () if p.final or (step.pos, p.name) not in made]
        for text in (*_parts(step, "output", reply), *_fields(step, _CONTENT)):
            finder.add(text, "step")
        if step.tool is not None:
            finder.add(_Text(step, "tool", step.tool), "step")
    for text in _other_texts(run, links):
        finder.add(text, "text")
    return finder.matches


def holds(run: Run, pattern: Pattern) -> bool:
    """Whether `matches_in` would find anything."""
    return any(any(pattern.find(source.text)) for source in _other_texts(run, set()))


def _other_texts(run: Run, links: set[History]) -> Iterator[_Text]:
    yield from _fields(run, RUN_FIELDS)
    for span in run.spans:
        for link in unseen_links(span.history, links):
            links.add(link)
            yield from _parts(span, link.message.role, link.message.parts)
        yield from _parts(span, "output", span.reply or ())
        yield from _fields(span, SPAN_FIELDS)


def _parts(span: Span, field: str, parts: Iterable[Part]) -> Iterator[_Text]:
    for part in parts:
        texts = part.content, part.name if part.type == "tool_call" else None, part.details
        yield from (_Text(span, field, text) for text in texts if text)


def _fields(owner: Run | Span, names: Iterable[str]) -> Iterator[_Text]:
    span = owner if isinstance(owner, Span) else None
    for name in names:
        if not (value := getattr(owner, name)):
            continue
        if name == "attributes":
            yield from (_Text(span, f"{name}.{key}", text_of(v)) for key, v in value.items())
        yield _Text(span, name, text_of(value))


class _Finder:
    def __init__(self, pattern: Pattern) -> None:
        self.matches: list[Match] = []
        self._pattern = pattern
        self._searched: set[str] = set()
        self._seen: set[object] = set()

    def add(self, source: _Text, once_per: Literal["step", "passage", "text"]) -> None:
        """Keep each match that is the first of its text in the step, in such a passage, or ever."""
        if once_per != "step" and source.text in self._searched:
            return
        self._searched.add(source.text)
        counts: Counter[str] = Counter()
        for found in self._pattern.find(source.text):
            text, (start, end) = found[0].casefold(), found.span()
            counts[text] += 1
            if counts[text] > _MOST_PASSAGES:
                continue
            before = found.string[max(start - CONTEXT, 0) : start]
            after = found.string[end : end + CONTEXT]
            passage = _letters(before)[-_COMPARED:], text, _letters(after)[:_COMPARED]
            keys = {"step": (source.span, text), "passage": passage, "text": text}
            if self._seen.isdisjoint((keys["step"], keys[once_per])):
                shown = found[0][:_LONGEST_MATCH]
                after = after if shown == found[0] else "…"
                step, name = (source.span.step, source.span.title) if source.span else (None, None)
                self.matches.append(Match(step, name, source.field, before, shown, after))
                self._seen.add(keys["step"])
            self._seen.update((passage, text))


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text)
