"""Compare the messages of two requests, in time that grows only with what is new in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import Cause
from agentrr.diff.fields import Change, Cut, Differ, one_sided, paired
from agentrr.diff.ignores import Place
from agentrr.diff.messages import calls_in, compare_parts, message_text
from agentrr.model import gaps
from agentrr.model.run import History, Message, Span
from agentrr.text.words import common_subsequence

Links = Sequence[History]
_LOSSY = {gaps.CUT_INPUT, gaps.DROPPED}


@dataclass
class HistoryDiff:
    base: tuple[History, History] | None  # the longest pair of prefixes compared before
    echoed: list[StepPair] = field(
        default_factory=list
    )  # steps whose output the new messages repeat
    found: list[tuple[Cause, Change]] = field(default_factory=list)


@dataclass(frozen=True)
class _Calls:
    a: Span
    b: Span
    place: Place
    cut: Cut
    is_partial: bool  # an exporter lost messages, so one that is absent may not have been dropped


class Histories:
    """A message that repeats a step's output belongs to that step, and is not reported again."""

    def __init__(
        self, a: IndexedRun, b: IndexedRun, rows: dict[Span, StepPair], differ: Differ
    ) -> None:
        self._sides, self._rows, self._differ = (a, b), rows, differ
        self._compared: dict[History, list[History]] = {}
        self._met: tuple[set[Message], set[Message]] = set(), set()

    def compare(
        self, a: Span, b: Span, same_outputs: set[StepPair], one_library: bool
    ) -> HistoryDiff:
        base = self._base(a.history, b.history)
        new = _since(a.history, base and base[0]), _since(b.history, base and base[1])
        lost = any(part.type == "missing" for own in new for x in own for part in x.message.parts)
        cut = gaps.CUT_INPUT in a.gaps, gaps.CUT_INPUT in b.gaps
        is_partial = lost or not _LOSSY.isdisjoint(a.gaps + b.gaps)
        calls = _Calls(a, b, Place((a.step, b.step), ("input",)), cut, is_partial)
        echoes: tuple[dict[StepPair, History], dict[StepPair, History]] = {}, {}
        fresh: tuple[list[History], list[History]] = [], []
        for at, side in enumerate(self._sides):
            for link in new[at]:
                if link in side.source:
                    echoes[at][self._rows[side.source[link]]] = link
                elif link.message.role != "unknown":
                    fresh[at].append(link)
        result = HistoryDiff(base, list(echoes[0] | echoes[1]))
        result.found += self._fresh(calls, *fresh)
        changes = [*self._absent(calls, echoes), *_shuffled(echoes)]
        for row in echoes[0]:
            if row in echoes[1] and row in same_outputs:
                changes += self._rewritten(calls, row, echoes[0][row], echoes[1][row], one_library)
        result.found += [("context", change) for change in changes]
        for at in (0, 1):
            self._met[at].update(link.message for link in fresh[at])
        if a.history is not None and b.history is not None:
            self._compared.setdefault(a.history, []).append(b.history)
        return result

    def _base(self, a: History | None, b: History | None) -> tuple[History, History] | None:
        prefixes: set[History] = set()
        while a is not None:
            for other in self._compared.get(a, [])[::-1][:8]:
                while b is not None and b.length >= other.length:
                    prefixes.add(b)
                    b = b.previous
                if other in prefixes:
                    return a, other
            a = a.previous
        return None

    def _fresh(self, calls: _Calls, a: Links, b: Links) -> Iterator[tuple[Cause, Change]]:
        """Messages that the application put in: prompts, user turns and earlier history."""
        keys_a = [self._key(self._sides[0], calls.a, link) for link in a]
        keys_b = [self._key(self._sides[1], calls.b, link) for link in b]
        anchors = _with_roles(common_subsequence(keys_a, keys_b), a, b)
        for i, j in paired(anchors, len(a), len(b)):
            x, y = None if i is None else a[i], None if j is None else b[j]
            if x is not None and y is not None and x.message.role == y.message.role:
                place = calls.place / (y.length - 1)
                parts = x.message.parts, y.message.parts
                for change in compare_parts(self._differ, *parts, place, calls.cut):
                    is_met = x.message in self._met[0] or y.message in self._met[1]
                    is_new = y is calls.b.history or not is_met
                    yield _cause(y, b, is_new), _marked_if_cut(change)
            elif not calls.is_partial:
                for at, (link, own) in enumerate(((x, a), (y, b))):
                    if link is not None and (lone := self._one_sided(calls, link, at)):
                        head = (calls.a, calls.b)[at].history
                        is_turn = link is head or (
                            link.length == 1 and link.message.role == "system"
                        )
                        yield _cause(link, own, True) if is_turn else "context", lone

    def _key(self, side: IndexedRun, call: Span, link: History) -> tuple[object, ...]:
        parts = link.message.parts
        marks = (side.mark(part.content, call, "input", link.length - 1) for part in parts)
        return link.message.role, *marks

    def _one_sided(self, calls: _Calls, link: History, at: int) -> Change | None:
        place = calls.place / (link.length - 1)
        if self._differ.ignores.hiding(place):
            return None
        return one_sided(place.keys, summary(link.message), at)

    def _absent(self, calls: _Calls, echoes: Sequence[dict[StepPair, History]]) -> Iterator[Change]:
        """Steps that both runs made, and that only one request tells the model about."""
        for at, call in ((0, calls.b), (1, calls.a)):
            side, told = self._sides[1 - at], None
            for row, link in echoes[at].items():
                if row in echoes[1 - at] or not row.is_pair or calls.is_partial:
                    continue
                if (row.attempts_a if at else row.attempts_b)[-1].pos > call.pos:
                    continue
                if told is None:
                    sources = (side.source.get(link) for link in _since(call.history, None))
                    told = {self._rows[source] for source in sources if source is not None}
                if row not in told and (change := self._one_sided(calls, link, at)):
                    yield change

    def _rewritten(
        self, calls: _Calls, row: StepPair, x: History, y: History, one_library: bool
    ) -> list[Change]:
        """The step's output was the same, so any difference is the application's."""
        a, b = x.message.parts, y.message.parts
        if (
            row.a is None
            or row.b is None
            or (_repeats(x.message, row.a) and _repeats(y.message, row.b))
        ):
            return []
        if not one_library:
            if row.step.error is not None:
                return []
            if calls_in(a) and not (
                message_text(a) and message_text(b)
            ):  # some lose the text beside a call
                a, b = tuple(calls_in(a)), tuple(calls_in(b))
        is_result = x.message.role == "tool"
        place = Place(row.labels, ("output",))
        changes = compare_parts(self._differ, a, b, place, calls.cut)
        if not is_result and not one_library:
            changes = [change for change in changes if change.path[0] != "reasoning"]
        where = (*calls.place.keys, y.length - 1)
        if changes and message_text(a) and message_text(b):
            whole = _marked_if_cut(Change(where, message_text(a), message_text(b)))
            if whole.op == "cut":
                return [whole]
        return [
            _marked_if_cut(replace(change, path=where + change.path[change.path[0] == "output" :]))
            for change in changes
        ]


def summary(message: Message) -> str:
    calls = [f"{call.name}({call.content or ''})" for call in calls_in(message.parts)]
    return f"{message.role}: {' '.join(filter(None, [message_text(message.parts), *calls]))}"


def _since(link: History | None, stop: History | None) -> list[History]:
    links = []
    while link is not None and link is not stop:
        links.append(link)
        link = link.previous
    return links[::-1]


def _repeats(message: Message, step: Span) -> bool:
    return message.parts == step.reply or (
        message.role == "tool" and message_text(message.parts) == step.output
    )


def _with_roles(anchors: list[tuple[int, int]], a: Links, b: Links) -> list[tuple[int, int]]:
    """Between equal messages, add anchors for those of one role, the latest first."""
    found, i, j = [], 0, 0
    for stop_a, stop_b in [*anchors, (len(a), len(b))]:
        roles = ([link.message.role for link in own[::-1]] for own in (a[i:stop_a], b[j:stop_b]))
        found += [(stop_a - 1 - x, stop_b - 1 - y) for x, y in common_subsequence(*roles)][::-1]
        found.append((stop_a, stop_b))
        i, j = stop_a + 1, stop_b + 1
    return found[:-1]


def _cause(link: History, fresh: Links, is_new: bool) -> Cause:
    if link.message.role == "system":
        return "prompt"
    is_past = any(x.length > link.length and x.message.role == "assistant" for x in fresh)
    return "input" if link.message.role == "user" and is_new and not is_past else "context"


def _marked_if_cut(change: Change) -> Change:
    """A text that stops early, perhaps with a short note such as "[truncated]"."""
    if not isinstance(change.a, str) or not isinstance(change.b, str):
        return change
    short, whole = sorted((change.a, change.b), key=len)
    kept = short[: max(len(short) - 30, len(short) // 2)]
    is_cut = len(kept) >= 8 and len(whole) > len(short) + 10 and whole.startswith(kept)
    return replace(change, op="cut") if is_cut and short is change.b else change


def _shuffled(echoes: Sequence[dict[StepPair, History]]) -> Iterator[Change]:
    """The model's own turns in another order. Results may come in any."""
    first, second = (
        [row for row in own if row.step.kind == "llm" and row in echoes[0] and row in echoes[1]]
        for own in echoes
    )
    if first != second:
        labels = [row.step.label for row in first], [row.step.label for row in second]
        yield Change(("input",), labels[0], labels[1], "reordered")
