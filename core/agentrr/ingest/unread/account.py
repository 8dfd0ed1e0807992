"""Check a trace's runs against its records, and note in each run the fields that were not read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from blake3 import blake3

from agentrr.assembly.answers import is_receipt
from agentrr.ingest.reader import Reader, Record
from agentrr.ingest.unread.content import LOG_TEXTS, are_labels, content_in
from agentrr.ingest.unread.markers import is_stand_in
from agentrr.ingest.unread.shown import UNANSWERED_MESSAGE, Texts, shown_by, texts_of
from agentrr.model import History, Json, Message, Run, Span, gaps, unseen_links
from agentrr.model.paths import Pattern, format_path
from agentrr.text.jsontext import loads, parsed, text_of, to_bytes

_Fields: TypeAlias = dict[str, set[str]]  # the texts in each

_MOST_FIELDS, _OTHER_FIELDS = 20, "other fields"
# A framework's state repeats the conversation, with a few words of its own.
_NEW_WORDS = 4
_HEAVIEST, _STEP = 200, 30  # characters that a long text, and a step with a result, count as
_OF_A_TOOL = re.compile("tool|function|observation", re.IGNORECASE)
_RUN_BY_PROVIDER = re.compile(r"server_|mcp_|tool_search|._tool_result$")
_INDEX = re.compile(r"(?<=\.)\d+(?=\.|$)")


@dataclass
class Coverage:
    """How much content reached the steps. Long texts count only so far, or one would decide."""

    read: int = 0
    unread: int = 0
    lost: int = 0  # of the unread: what the runs do not keep as attributes either
    fields: tuple[str, ...] = ()  # the first that are unread

    @classmethod
    def whole(cls, records: Sequence[Record]) -> "Coverage":
        return cls(_HEAVIEST * len(records))

    def add(self, other: "Coverage") -> None:
        self.read += other.read
        self.unread += other.unread
        self.lost += other.lost
        if other.fields:
            self.fields = tuple(dict.fromkeys(self.fields + other.fields))[:_MOST_FIELDS]


def documents_of(records: Iterable[Record]) -> Iterator[Json]:
    for record in records:
        with suppress(ValueError):
            yield loads(record.original or record.data)


def has_only_steps(run: Run) -> bool:
    """Whether its spans hold no content but that of its steps, its input and its outcome."""
    for span in run.spans:
        if span.step is None and (
            span.history
            or span.reply
            or span.input not in (None, run.input)
            or span.output not in (None, run.outcome)
        ):
            return False
    return are_labels([span.attributes for span in run.spans])


def account_for(
    runs: Sequence[Run], documents: Iterable[Json], rejected: Iterable[Json], reader: Reader
) -> Coverage:
    """Give the runs a gap if the documents have content that their steps do not show."""
    shown, not_content = shown_by(runs), getattr(reader, "not_content", ())
    known = shown.whole.copy()

    def unread_in(documents: Iterable[Json]) -> _Fields:
        missing: dict[str, set[Pattern]] = {}
        for document in documents:
            for path, text in content_in(document, known, not_content):
                if text not in missing and shown.holds(text):
                    known.add(text)
                elif not is_receipt(text) and not is_stand_in(text):
                    missing.setdefault(text, set()).add(path)
        return _by_field(runs, shown, missing) if missing else defaultdict(set)

    unread = unread_in(documents)
    coverage = Coverage(_weight_of_steps([step for run in runs for step in run.steps]))
    if len(texts := _texts_in(unread)) > 1:  # one may be a prompt that got no reply
        kept = _kept_by(runs)
        coverage.lost = _weight(text for text in texts if not kept.holds(text))
    for name, texts in unread_in(rejected).items():
        unread[name] |= texts
    coverage.unread = _weight(_texts_in(unread))
    for name, text in _opaque_calls(runs) if getattr(reader, "is_generic", False) else ():
        unread[name].add(text)
    for run in runs if unread else ():
        _note(run, unread)
        coverage.fields = tuple(run.unread)
    return coverage


def _opaque_calls(runs: Sequence[Run]) -> Iterator[tuple[str, str]]:
    """Tool calls and results that reached a message, in a form that made no step of them."""
    seen: set[History] = set()
    for step in (step for run in runs for step in run.steps):
        seen.update(links := unseen_links(step.history, seen))
        for message in (Message("assistant", step.reply or ()), *(link.message for link in links)):
            if message.role != "tool" and _OF_A_TOOL.search(message.role):
                yield f"messages of the role {message.role[:40]}", message.text
            for text in (part.content or "" for part in message.parts if part.type == "other"):
                kind = str(block.get("type")) if isinstance(block := parsed(text), dict) else ""
                if _OF_A_TOOL.search(kind) and not _RUN_BY_PROVIDER.search(kind):
                    yield f"blocks of the type {kind[:40]}", text


def _texts_in(unread: _Fields) -> set[str]:
    """For weighing. A log that says much about its program is no reason to refuse it."""
    return set[str]().union(*(texts for name, texts in unread.items() if name not in LOG_TEXTS))


def _weight(texts: Iterable[str]) -> int:
    return sum(min(len(text), _HEAVIEST) for text in texts)


def _weight_of_steps(steps: Sequence[Span]) -> int:
    seen: set[History] = set()
    texts = {text for step in steps for text in texts_of(step, seen) if text and " " in text}
    return _weight(texts) + _STEP * sum(bool(s.output or s.output_digest or s.reply) for s in steps)


def _kept_by(runs: Sequence[Run]) -> Texts:
    spans, seen = [span for run in runs for span in run.spans], set[History]()
    texts = [text for span in spans if span.step is None for text in texts_of(span, seen)]
    return Texts([*texts, *(text_of([span.attributes, span.events]) for span in spans)])


def _by_field(runs: Sequence[Run], shown: Texts, missing: dict[str, set[Pattern]]) -> _Fields:
    """By field, less what the spans round the steps hold if it adds little to them."""
    others = [span for run in runs for span in run.spans if span.step is None]
    seen: set[History] = set()
    states = Texts(text for span in others for text in texts_of(span, seen))
    unanswered = Texts(span.input for span in others if span.name == UNANSWERED_MESSAGE)
    unread: _Fields = defaultdict(set)
    for text, paths in missing.items():
        if unanswered.holds(text):
            continue
        if len(shown.new_words(text)) >= _NEW_WORDS or not states.holds(text):
            for path in paths:
                unread[field_name(path)].add(text)
    return unread


def field_name(path: Pattern) -> str:
    keys = [_INDEX.sub("*", key[:80]) if isinstance(key, str) else key for key in path]
    return format_path(keys) or "the record"


def _note(run: Run, unread: _Fields) -> None:
    """A digest of each field's texts lets a comparison tell whether they differ."""
    names = sorted(unread, key=lambda name: (-sum(map(len, unread[name])), name))
    fields = {name: unread[name] for name in names[:_MOST_FIELDS]}
    if rest := names[_MOST_FIELDS:]:
        fields[_OTHER_FIELDS] = set[str]().union(*(unread[name] for name in rest))
    digests = {name: digest_of(texts) for name, texts in fields.items()}
    run.attributes = run.attributes | {gaps.UNREAD_FIELDS: digests}
    run.add_gap(gaps.UNREAD)


def digest_of(texts: Iterable[str]) -> str:
    return blake3(to_bytes("\0".join(sorted(texts)))).hexdigest(8)
