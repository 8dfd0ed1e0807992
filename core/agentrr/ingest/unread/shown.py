"""Whether a text is among those of a run, though it was quoted, wrapped or joined another way.

A value counts as read if a step holds it, or holds all its words in much the same order. The input
and output of a span round the steps is a gap only if it has four words that no step has.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from agentrr.model import History, Json, Run, Span, unseen_links
from agentrr.text.jsontext import parsed, text_of

UNANSWERED_MESSAGE = "user message"  # names the span of one that no model call was sent

_WORD = re.compile(r"[^\W_]+")
_MOST_SEARCHED = 2**33  # characters, since each search goes through all of a run
_FRAGMENT = 256  # characters; a stream's pieces and a shortened copy end within a word


class Texts:
    """Most texts are found whole in a set. The slower ways are prepared only when needed."""

    def __init__(self, texts: Iterable[str | None]) -> None:
        self.whole = set(filter(None, texts))
        self._searched = 0

    def holds(self, text: str) -> bool:
        if text in self.whole or text in self._values:
            return True
        if len(text) <= _FRAGMENT and not text.isdigit() and self._has_within(text.rstrip(".…")):
            return True
        words = _words(text)
        if text.endswith(("...", "…")):  # it was shortened, perhaps within a word
            del words[-1:]
        if not self._words.issuperset(words):
            return False
        pairs = list(pairwise(words))
        return len(pairs) < 2 or 2 * sum(map(self._pairs.__contains__, pairs)) >= len(pairs)

    def _has_within(self, text: str) -> bool:
        self._searched += len(self._joined)
        return self._searched < _MOST_SEARCHED and text in self._joined

    def new_words(self, text: str) -> set[str]:
        return set(_words(text)) - self._words

    @cached_property
    def _values(self) -> set[str]:
        """With the values inside those that are JSON."""
        found: set[str] = set()
        pending: list[Json] = list(self.whole)
        while pending:
            value = pending.pop()
            if isinstance(value, dict):
                found.update(value)
                pending += value.values()
            elif isinstance(value, list):
                pending += value
            elif (text := text_of(value)) not in found:
                found.add(text)
                if (opened := parsed(value)) is not value:
                    pending.append(opened)
        return found

    @cached_property
    def _joined(self) -> str:
        return "\0".join(self._values)

    @cached_property
    def _words(self) -> set[str]:
        return set(_words(self._joined))

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        return {pair for text in self._values for pair in pairwise(_words(text))}


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def shown_by(runs: Iterable[Run]) -> Texts:
    """What the steps show, and a comparison therefore sees."""
    return Texts(text for run in runs for text in _shown(run))


def _shown(run: Run) -> Iterator[str | None]:
    yield from (run.input, run.outcome, run.error)
    seen: set[History] = set()
    for span in run.spans:
        yield from (span.name, span.error)
        if span.step is not None:
            yield from (span.tools, span.tool, span.call_id, span.input_digest, span.output_digest)
            yield (span.params and text_of(span.params)) or None
            yield from texts_of(span, seen)


def texts_of(span: Span, seen: set[History]) -> Iterator[str | None]:
    """What went in and came out, less the messages in `seen`, to which the others are added."""
    yield from (span.input, span.output)
    links = unseen_links(span.history, seen)
    seen.update(links)
    yield from (link.message.role for link in links)
    for parts in (span.reply or (), *(link.message.parts for link in links)):
        for part in parts:
            yield from (part.content, part.details, part.name, part.id)
