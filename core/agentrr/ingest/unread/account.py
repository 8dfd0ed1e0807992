"""Check a trace's runs against its records, and note in each run the fields that were not read."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from blake3 import blake3

from agentrr.assembly.answers import is_receipt
from agentrr.ingest.reader import Record
from agentrr.ingest.unread.content import are_labels, content_in
from agentrr.ingest.unread.markers import is_stand_in
from agentrr.ingest.unread.shown import UNANSWERED_MESSAGE, Texts, shown_by, texts_of
from agentrr.model import History, Json, Run, gaps
from agentrr.model.paths import Pattern, format_path
from agentrr.text.jsontext import loads, text_of, to_bytes

_MOST_FIELDS, _OTHER_FIELDS = 20, "other fields"
# A framework's state repeats the conversation, with a few words of its own.
_NEW_WORDS = 4
_HEAVIEST, _STEP = 200, 30  # characters that a long text, and a step with a result, count as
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
        if span.attributes and not are_labels(span.attributes):
            return False
        if span.step is None and (
            span.history
            or span.reply
            or span.input not in (None, run.input)
            or span.output not in (None, run.outcome)
        ):
            return False
    return True


def account_for(
    runs: Sequence[Run], documents: Iterable[Json], not_content: Container[str] = ()
) -> Coverage:
    """Give the runs a gap if the documents have content that their steps do not show."""
    shown = shown_by(runs)
    read: set[str] = set()
    missing: dict[str, set[Pattern]] = {}
    for document in documents:
        for path, text in content_in(document, shown.whole, not_content):
            if text not in missing and (text in read or shown.holds(text)):
                read.add(text)
            elif not is_receipt(text) and not is_stand_in(text):
                missing.setdefault(text, set()).add(path)
    answered = [s for run in runs for s in run.steps if s.output or s.output_digest or s.reply]
    coverage = Coverage(_weight(read) + _STEP * len(answered))
    if missing and runs and (unread := _unread(runs, shown, missing)):
        for run in runs:
            _note(run, unread)
        coverage.fields = tuple(runs[0].unread)
        texts, kept = set[str]().union(*unread.values()), _kept_by(runs)
        coverage.unread = _weight(texts)
        coverage.lost = _weight(text for text in texts if not kept.holds(text))
    return coverage


def _weight(texts: Iterable[str]) -> int:
    return sum(min(len(text), _HEAVIEST) for text in texts)


def _kept_by(runs: Sequence[Run]) -> Texts:
    spans, seen = [span for run in runs for span in run.spans], set[History]()
    texts = [text for span in spans if span.step is None for text in texts_of(span, seen)]
    return Texts([*texts, *(text_of([span.attributes, span.events]) for span in spans)])


def _unread(
    runs: Sequence[Run], shown: Texts, missing: dict[str, set[Pattern]]
) -> dict[str, set[str]]:
    """By field, less what the spans round the steps hold if it adds little to them."""
    others = [span for run in runs for span in run.spans if span.step is None]
    seen: set[History] = set()
    states = Texts(text for span in others for text in texts_of(span, seen))
    unanswered = Texts(span.input for span in others if span.name == UNANSWERED_MESSAGE)
    unread: dict[str, set[str]] = defaultdict(set)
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


def _note(run: Run, unread: dict[str, set[str]]) -> None:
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
