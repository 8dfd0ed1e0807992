"""Other tools' redaction markers and empty placeholders, which are gaps and not content."""

import re
from collections.abc import Iterable

from ahocorasick_rs import BytesAhoCorasick, MatchKind
from msgspec.structs import replace

from agentrr.ingest.reader import Record
from agentrr.model import Draft, History, Message, Part, Span, gaps, unseen_links

_WORDS = "[Rr]edacted|REDACTED|[Ss]crubbed|masked|MASKED|Filtered|omitted|elided"
_WHOLE = re.compile(
    rf"""\s*"?(?:[\[<(*_]+(?:\w+[ _]){{0,2}}(?:{_WORDS})(?:[ :_-][^\]>)\n]{{0,80}})?[\]>)*_]+"""
    r"""|redacted[-_ ]by[-_ ][\w-]+|REDACTED|\*{3,})"?\s*"""
)
_WITHIN = re.compile(
    r"[\[<](?:REDACTED|[Rr]edacted|Scrubbed due to|Filtered\]|MASKED)|redacted-by-\w"
)
_CUT = re.compile(
    r"\(\w+_truncated skipped \d+ chars|<truncated due to [^>]{0,60}>|\.\.\. ?\[truncated\]$"
)
# Every marker has one of these. So few are found ten times faster than a few more would be.
_CLUES = "edacted REDACTED crubbed masked MASKED Filtered omitted elided truncated ***"
_find_clues = BytesAhoCorasick(
    _CLUES.encode().split(), MatchKind.LeftmostFirst
).find_matches_as_indexes
_LONGEST = 120
_EMPTY = ("", "{}", "[]", "null")
_FEW_TOKENS = 8  # an empty reply may still count as some


def may_have_markers(records: Iterable[Record]) -> bool:
    return bool(_find_clues(b"".join([record.data for record in records])))


def is_stand_in(text: str) -> bool:
    return text in _EMPTY or _is_marker(text)


def _is_marker(text: str) -> bool:
    return len(text) < _LONGEST and _WHOLE.fullmatch(text) is not None


class Markers:
    """A value that is only a marker becomes agentrr's own mark, which no command takes for content.

    A marker within a text stays, since the agent may have seen just that, and the span has a gap.
    """

    def __init__(self) -> None:
        self.replaced: set[str] = set()
        self._links: dict[History, tuple[History, frozenset[str]]] = {}  # marked, with its gaps

    def mark(self, draft: Draft) -> None:
        for span in draft.spans:
            if span.wire is None:  # what went over the wire is what was said
                self._mark_span(span)
        draft.input, draft.outcome = (
            None if self._text(text, "", set()) == gaps.REDACTION_MARK else text
            for text in (draft.input, draft.outcome)
        )
        if self.replaced:
            draft.attributes = draft.attributes | {gaps.MARKERS: sorted(self.replaced)}

    def _mark_span(self, span: Span) -> None:
        found: set[str] = set()
        span.input = self._text(span.input, gaps.CUT_INPUT, found)
        span.output = self._text(span.output, gaps.CUT_OUTPUT, found)
        span.reply = span.reply and self._parts(span.reply, gaps.CUT_OUTPUT, found)
        for link in unseen_links(span.history, self._links):
            previous, earlier = self._marked(link.previous)
            own = set(earlier)
            parts = self._parts(link.message.parts, gaps.CUT_INPUT, own)
            marked = History(previous, Message(link.message.role, parts), link.length)
            self._links[link] = marked if own else link, frozenset(own)
        span.history, in_request = self._marked(span.history)
        for gap in sorted(found | in_request):
            span.add_gap(gap)

    def _marked(self, link: History | None) -> tuple[History | None, frozenset[str]]:
        return (None, frozenset()) if link is None else self._links[link]

    def _parts(self, parts: tuple[Part, ...], cut: str, found: set[str]) -> tuple[Part, ...]:
        texts = [self._text(part.content, cut, found) for part in parts]
        if gaps.REDACTION_MARK not in texts:
            return parts
        return tuple(replace(part, content=text) for part, text in zip(parts, texts, strict=True))

    def _text(self, text: str | None, cut: str, found: set[str]) -> str | None:
        if not text or text == gaps.REDACTION_MARK:
            return text
        if _is_marker(text):
            self.replaced.add(text)
            found.add(gaps.REDACTED)
            return gaps.REDACTION_MARK
        if _WITHIN.search(text):
            found.add(gaps.REDACTED)
        if "truncated" in text and _CUT.search(text):
            found.add(cut)
        return text


def drop_placeholders(draft: Draft) -> None:
    """With content turned off, some tools write `{}` for it. No model is asked just that."""
    is_hidden = False
    for span in draft.spans:
        last = span.history
        if last and last.length == 1 and _is_empty(last.message.parts) and span.wire is None:
            span.history, is_hidden = None, True
        if span.reply is not None and span.finish_reason is None and _is_empty(span.reply):
            was_longer = (span.output_tokens or 0) > _FEW_TOKENS
            if span.wire is None and (was_longer or span.history is None):
                span.reply = None
    if is_hidden and all(span.history is None for span in draft.spans):
        for span in draft.spans:
            span.input, span.output = _unless_empty(span.input), _unless_empty(span.output)
        draft.input, draft.outcome = _unless_empty(draft.input), _unless_empty(draft.outcome)


def _is_empty(parts: tuple[Part, ...]) -> bool:
    return not parts or (len(parts) == 1 and parts[0].content in _EMPTY and parts[0].type == "text")


def _unless_empty(text: str | None) -> str | None:
    return None if text in _EMPTY else text
