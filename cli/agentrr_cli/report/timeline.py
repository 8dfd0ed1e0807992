"""A run's story as a report's timeline. In a long run, all but what matters is folded away."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby, pairwise

from agentrr.model import Run, Span
from agentrr_cli.render.marks import MARK_WORDS, Mark
from agentrr_cli.render.sections import Item, Section, entries_in, in_sections, tally
from agentrr_cli.render.story import Entry, Repeat, folded
from agentrr_cli.render.story_text import repeat_text, short_time
from agentrr_cli.render.summary import fitted, said, summary_of
from agentrr_cli.render.terminal import Piece, Styled, abridge, cells
from agentrr_cli.render.wording import counted_list
from agentrr_cli.report.document import Bar, Fold, StepLink, TimelineRow, anchor

_LONG_RUN = 50  # steps
_MOST_OF_A_KIND, _AT_EACH_END = 30, 5
_FEWEST_FOLDED = 3
_MOST_ROWS = 2000
_MOST_HEARD = 6  # messages before one step
_SAID, _ARGUMENTS, _RESULT, _FAILURE = 170, 70, 120, 240  # columns


def mark_of(entry: Entry, marks: Mapping[Span, Mark]) -> Mark:
    return marks.get(entry.span, "failed" if entry.failed else "same")


def badges(entry: Entry, mark: Mark) -> list[str]:
    words = MARK_WORDS[mark], "failed" if entry.failed else "write" if entry.wrote else ""
    return list(dict.fromkeys(filter(None, words)))


def what_was_done(span: Span) -> list[Piece]:
    summary = summary_of(span)
    # Arguments that stand alone are the point; those beside a command or a path seldom are.
    request = fitted(summary.action, _SAID)
    if summary.details and (room := _ARGUMENTS - cells(request)) > _ARGUMENTS // 4:
        request += f" · {fitted(summary.details, room)}"
    source = Styled(f"({span.provenance}) " if span.provenance else "", "yellow")
    if summary.failure is not None:
        return [source, request, Styled(f" → {fitted(summary.failure, _FAILURE)}", "red")]
    result = summary.result and f" → {fitted(summary.result, _RESULT)}"
    return [source, request, Styled(result, "dim")]


def what_matters(entries: Sequence[Entry], marks: Mapping[Span, Mark]) -> set[Entry]:
    """The cause, origins, failures, writes, the user's turns, and the run's two ends. Of a kind
    that there are many of, the first and last few."""
    kinds = [[e for e in entries if marks.get(e.span) == mark] for mark in ("cause", "origin")]
    kinds += [[e for e in entries if e.failed], [e for e in entries if e.wrote]]
    kinds.append([e for e in entries if any(message.role == "user" for message in e.heard)])
    kept = {*entries[:1], *entries[-1:]}
    for kind in kinds:
        is_many = len(kind) > _MOST_OF_A_KIND
        kept.update(kind[:_AT_EACH_END] + kind[-_AT_EACH_END:] if is_many else kind)
    return kept


class Timeline:
    def __init__(
        self, run: Run, side: int, marks: Mapping[Span, Mark], linked: Collection[Span], scale: int
    ) -> None:
        """`linked` are the steps whose context the report has. `scale` is a bar's full length."""
        self._run, self._side, self._marks = run, side, marks
        self._linked, self._scale = linked, scale
        self._kept: Collection[Entry] | None = None  # None if nothing is to be folded
        self._rows_left = _MOST_ROWS

    def of(self, entries: Sequence[Entry], full: bool) -> list[TimelineRow | Fold]:
        if len(entries) > _LONG_RUN and not full:
            self._kept = what_matters(entries, self._marks)
        # A repeat stands for equal steps, and those that a comparison marks are not all equal.
        return self._rows(in_sections(entries if full or self._marks else folded(entries)))

    def _matters(self, item: Item) -> bool:
        return self._kept is None or any(entry in self._kept for entry in entries_in([item]))

    def _rows(self, items: Sequence[Item]) -> list[TimelineRow | Fold]:
        shown = {id(i) for i in items if self._matters(i) or not isinstance(i, Entry)}
        # The call that started a sub-agent, and the sub-agent's last word.
        shown |= {id(before) for before, item in pairwise(items) if isinstance(item, Section)}
        shown |= {id(item) for item in items[-1:]}
        rows: list[TimelineRow | Fold] = []
        for is_shown, group in groupby(items, lambda item: id(item) in shown):
            stretch = list(group)
            if is_shown or len(stretch) < _FEWEST_FOLDED:
                rows += (row for item in stretch for row in self._item(item))
            else:
                entries = list(entries_in(stretch))
                tools = counted_list([e.span.title for e in entries if e.span.kind != "llm"])
                title = [*tally(entries), Styled(tools and f": {tools}", "dim")]
                rows.append(self._closed(title, entries))
        return rows

    def _item(self, item: Item) -> Iterator[TimelineRow | Fold]:
        if isinstance(item, Entry):
            yield from self._heard(item)
            yield self.row(item)
        elif isinstance(item, Repeat):
            yield self._closed([f"{repeat_text(item)}: ", *tally(item.entries)], item.entries)
        else:
            entries = list(entries_in(item.items))
            title: list[Piece] = [Styled(item.title, "bold"), "  ", *tally(entries)]
            is_open = self._matters(item)
            yield Fold(title, self._rows(item.items), self._bar(entries), 0, True, is_open)

    def _closed(self, title: list[Piece], entries: Sequence[Entry]) -> Fold:
        listed = entries[: self._rows_left]
        self._rows_left -= len(listed)
        rows = [row for entry in listed for row in self._item(entry)]
        return Fold(title, rows, self._bar(entries), len(entries) - len(listed))

    def _heard(self, entry: Entry) -> Iterator[TimelineRow]:
        for message in entry.heard[-_MOST_HEARD:]:
            if message.role == "user":
                link = StepLink("task" if entry.depth else "user", None)
                yield TimelineRow(link, [fitted(said(message.parts), _SAID)], "said", [], "", None)

    def row(self, entry: Entry) -> TimelineRow:
        span, mark = entry.span, mark_of(entry, self._marks)
        place = anchor(self._side, span) if span in self._linked else None
        since, took = (self._run.start_ns, span.start_ns), (span.start_ns, span.end_ns)
        timing = ", ".join(
            sign + short_time(end - start)
            for sign, (start, end) in (("+", since), ("", took))
            if start is not None and end is not None
        )
        link, done = StepLink(abridge(span.label, 120), place), what_was_done(span)
        is_quiet = entry.only_calls and mark == "same"
        kind = "quiet" if is_quiet else mark
        return TimelineRow(link, done, kind, badges(entry, mark), timing, self._bar([entry]))

    def _bar(self, entries: Sequence[Entry]) -> Bar | None:
        spans = [entry.span for entry in entries if entry.span.start_ns is not None]
        times = [time for s in spans for time in (s.start_ns, s.end_ns) if time is not None]
        if not times or self._run.start_ns is None or self._scale <= 0:
            return None
        start = min(times) - self._run.start_ns
        return start / self._scale, (max(times) - min(times)) / self._scale
