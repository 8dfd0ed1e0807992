"""Compare the messages of two requests, in time that grows only with what is new in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from agentrr.compare.align.indexed_run import IndexedRun, links_since
from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import Cause
from agentrr.decision.failures import failed
from agentrr.diff.fields import Change, Cut, Differ, one_sided, paired
from agentrr.diff.ignores import Place
from agentrr.diff.messages import compare_parts
from agentrr.diff.retold_calls import in_one_order
from agentrr.model import History, Message, Span, calls_in, gaps, message_text
from agentrr.text.subsequence import common_subsequence

Links = Sequence[History]
_LOSSY = {gaps.CUT_INPUT, gaps.DROPPED}


@dataclass
class HistoryDiff:
    base: tuple[History, History] | None  # the longest pair of prefixes compared before
    repeated: list[StepPair]  # steps whose output the new messages repeat
    changes: list[tuple[Cause, Change]]


class _Calls(msgspec.Struct, frozen=True):
    a: Span
    b: Span
    place: Place
    cut: Cut
    is_partial: bool  # an exporter lost messages, so one that is absent may not have been dropped


class Histories:
    """A message that repeats a step's output belongs to that step, and is not reported again."""

    def __init__(
        self, a: IndexedRun, b: IndexedRun, pair_of: dict[Span, StepPair], differ: Differ
    ) -> None:
        self._runs, self._pair_of, self._differ = (a, b), pair_of, differ
        self._compared: dict[History, list[History]] = {}
        self._seen: tuple[set[Message], set[Message]] = set(), set()

    def compare(
        self, a: Span, b: Span, same_outputs: set[StepPair], has_same_recorder: bool
    ) -> HistoryDiff:
        base = self._base(a.history, b.history)
        new = links_since(a.history, (base or ())[:1]), links_since(b.history, (base or ())[1:])
        lost = any(part.type == "missing" for x in new[0] + new[1] for part in x.message.parts)
        cut = gaps.CUT_INPUT in a.gaps, gaps.CUT_INPUT in b.gaps
        is_partial = lost or not _LOSSY.isdisjoint(a.gaps + b.gaps)
        calls = _Calls(a, b, Place((a.step, b.step), ("input",)), cut, is_partial)
        repeats: tuple[dict[StepPair, History], dict[StepPair, History]] = {}, {}
        added: tuple[list[History], list[History]] = [], []
        for side, run in enumerate(self._runs):
            for link in new[side]:
                if link in run.message_source:
                    repeats[side][self._pair_of[run.message_source[link]]] = link
                elif link.message.role != "unknown":
                    added[side].append(link)
        found = list(self._from_application(calls, *added))
        changes = [*self._omitted(calls, repeats), *_reordered(repeats)]
        for pair in repeats[0]:
            if pair in repeats[1] and pair in same_outputs:
                x, y = repeats[0][pair], repeats[1][pair]
                changes += self._rewritten(calls, pair, x, y, has_same_recorder)
        found += [("context", change) for change in changes]
        for side in (0, 1):
            self._seen[side].update(link.message for link in added[side])
        if a.history is not None and b.history is not None:
            self._compared.setdefault(a.history, []).append(b.history)
        return HistoryDiff(base, list(repeats[0] | repeats[1]), found)

    def _base(self, a: History | None, b: History | None) -> tuple[History, History] | None:
        """The longest prefixes of the two histories that were compared with each other before."""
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

    def _from_application(
        self, calls: _Calls, a: Links, b: Links
    ) -> Iterator[tuple[Cause, Change]]:
        """Messages that the application put in: prompts, user turns and earlier history."""
        keys_a = [self._key(self._runs[0], calls.a, link) for link in a]
        keys_b = [self._key(self._runs[1], calls.b, link) for link in b]
        anchors = _with_roles(common_subsequence(keys_a, keys_b), a, b)
        for i, j in paired(anchors, len(a), len(b)):
            x, y = None if i is None else a[i], None if j is None else b[j]
            if x is not None and y is not None and x.message.role == y.message.role:
                place = calls.place / (y.length - 1)
                is_exact = self._differ.exact
                parts = (x.message.parts, y.message.parts) if is_exact else in_one_order(x, y)
                for change in compare_parts(self._differ, *parts, place, calls.cut):
                    is_seen = x.message in self._seen[0] or y.message in self._seen[1]
                    is_new = y is calls.b.history or not is_seen
                    yield _cause(y, b, is_new), _marked_if_cut(change)
            elif not calls.is_partial:
                for side, (link, links) in enumerate(((x, a), (y, b))):
                    if link is not None and (lone := self._one_sided(calls, link, side)):
                        head = (calls.a, calls.b)[side].history
                        is_turn = link is head or (link.length, link.message.role) == (1, "system")
                        yield _cause(link, links, True) if is_turn else "context", lone

    def _key(self, run: IndexedRun, call: Span, link: History) -> tuple[object, ...]:
        parts = link.message.parts
        keys = (run.fingerprint(part.content, call, "input", link.length - 1) for part in parts)
        return link.message.role, *keys

    def _one_sided(self, calls: _Calls, link: History, side: int) -> Change | None:
        place = calls.place / (link.length - 1)
        if self._differ.ignores.hiding(place):
            return None
        return one_sided_message(link, side)

    def _omitted(
        self, calls: _Calls, repeats: Sequence[dict[StepPair, History]]
    ) -> Iterator[Change]:
        """Steps that both runs made, and that only one request tells the model about."""
        for side, call in ((0, calls.b), (1, calls.a)):
            run, in_request = self._runs[1 - side], None
            for pair, link in repeats[side].items():
                if pair in repeats[1 - side] or not pair.is_in_both or calls.is_partial:
                    continue
                if (pair.attempts_a if side else pair.attempts_b)[-1].pos > call.pos:
                    continue
                if in_request is None:
                    sources = (run.message_source.get(link) for link in links_since(call.history))
                    in_request = {self._pair_of[source] for source in sources if source is not None}
                if pair not in in_request and (change := self._one_sided(calls, link, side)):
                    yield change

    def _rewritten(
        self, calls: _Calls, pair: StepPair, x: History, y: History, has_same_recorder: bool
    ) -> list[Change]:
        """The step's output was the same, so any difference is the application's."""
        a, b = x.message.parts, y.message.parts
        if _is_verbatim(x.message, pair.a) and _is_verbatim(y.message, pair.b):
            return []
        if not has_same_recorder:
            if failed(pair.step):
                return []
            # Some recorders lose the text beside a call.
            if calls_in(a) and not (message_text(a) and message_text(b)):
                a, b = tuple(calls_in(a)), tuple(calls_in(b))
        is_result = x.message.role == "tool"
        place = Place(pair.labels, ("output",))
        changes = compare_parts(self._differ, a, b, place, calls.cut)
        if not is_result and not has_same_recorder:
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


class MessageChange(Change, frozen=True, kw_only=True):
    """A whole message that only one request has."""

    role: str


def one_sided_message(link: History, side: int) -> MessageChange:
    role, parts = link.message.role, link.message.parts
    calls = [f"{call.name}({call.content or ''})" for call in calls_in(parts)]
    text = f"{role}: {' '.join(filter(None, [message_text(parts), *calls]))}"
    change = one_sided(("input", link.length - 1), text, side)
    return MessageChange(change.path, change.a, change.b, change.op, role=role)


def _is_verbatim(message: Message, step: Span | None) -> bool:
    if step is None:
        return False
    return message.parts == step.reply or (
        message.role == "tool" and message_text(message.parts) == step.output
    )


def _with_roles(anchors: list[tuple[int, int]], a: Links, b: Links) -> list[tuple[int, int]]:
    """Between equal messages, add anchors for those of one role, the latest first."""
    changes, i, j = [], 0, 0
    for stop_a, stop_b in [*anchors, (len(a), len(b))]:
        roles = (
            [link.message.role for link in links[::-1]] for links in (a[i:stop_a], b[j:stop_b])
        )
        changes += [(stop_a - 1 - x, stop_b - 1 - y) for x, y in common_subsequence(*roles)][::-1]
        changes.append((stop_a, stop_b))
        i, j = stop_a + 1, stop_b + 1
    return changes[:-1]


def _cause(link: History, added: Links, is_new: bool) -> Cause:
    if link.message.role == "system":
        return "prompt"
    is_past = any(x.length > link.length and x.message.role == "assistant" for x in added)
    return "input" if link.message.role == "user" and is_new and not is_past else "context"


def _marked_if_cut(change: Change) -> Change:
    """A text that stops early, perhaps with a short note such as "[truncated]"."""
    if not isinstance(change.a, str) or not isinstance(change.b, str):
        return change
    short, whole = sorted((change.a, change.b), key=len)
    kept = short[: max(len(short) - 30, len(short) // 2)]
    is_cut = len(kept) >= 8 and len(whole) > len(short) + 10 and whole.startswith(kept)
    return replace(change, op="cut") if is_cut and short is change.b else change


def _reordered(repeats: Sequence[dict[StepPair, History]]) -> Iterator[Change]:
    """The model's own turns in another order. Results may come in any."""
    first, second = (
        [
            pair
            for pair in links
            if pair.step.kind == "llm" and pair in repeats[0] and pair in repeats[1]
        ]
        for links in repeats
    )
    if first != second:
        labels = [pair.step.label for pair in first], [pair.step.label for pair in second]
        yield Change(("input",), labels[0], labels[1], "reordered")
