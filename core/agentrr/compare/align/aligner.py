"""Pair the steps of two runs: conversations first, then their turns, then each turn's tools."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeAlias

from agentrr.compare.align.indexed_run import IndexedRun, overlap
from agentrr.decision import writes
from agentrr.diff.messages import message_text
from agentrr.model.run import Span
from agentrr.text.words import common_subsequence, words_in

KeyOf: TypeAlias = Callable[[IndexedRun, Span], Hashable]
Lists: TypeAlias = tuple[Sequence[Span], Sequence[Span]]

_MOST_CELLS = 2500  # of a similarity table; a larger stretch is paired off in order


def _name(side: IndexedRun, step: Span) -> Hashable:
    return step.kind, None if step.kind == "llm" else step.title


def _call(side: IndexedRun, step: Span) -> Hashable:
    return _name(side, step), side.key(step, "calls" if step.kind == "llm" else "input")


def _whole(side: IndexedRun, step: Span) -> Hashable:
    return _call(side, step), side.key(step, "output")


def _shape(side: IndexedRun, step: Span) -> Hashable:
    return _name(side, step), step.reply is None, tuple(sorted(str(c.name) for c in step.calls))


def _acting(side: IndexedRun, step: Span) -> Hashable:
    """As `_call`, but a turn with no call matches nothing: it could be any other such turn."""
    return _call(side, step) if step.kind != "llm" or step.calls else step


def _instructions(side: IndexedRun, step: Span) -> Hashable:
    return side.opening(step, "system")


def _conversation(side: IndexedRun, step: Span) -> Hashable:
    return side.opening(step, "system"), side.opening(step, "user")


class Aligner:
    def __init__(self, a: IndexedRun, b: IndexedRun) -> None:
        self.a, self.b = a, b
        self.partner: dict[Span, Span] = {}  # both ways
        self._scopes: list[tuple[Span | None, Span | None]] = [(None, None)]
        agents = [{step.agent for step in side.steps} - {None} for side in (a, b)]
        # Two libraries name agents differently, so names count only where some are shared.
        self._agents_count = bool(agents[0] & agents[1])

    def align(self) -> dict[Span, Span]:
        inside: dict[tuple[int, Span | None], list[Span]] = defaultdict(list)
        for at, side in enumerate((self.a, self.b)):
            for step in side.steps:
                inside[at, side.owner.get(step)].append(step)
        for owner_a, owner_b in self._scopes:  # grows as tools are paired
            if (0, owner_a) in inside and (1, owner_b) in inside:
                self._scope((inside[0, owner_a], inside[1, owner_b]))
        if bool(self.a.owner) != bool(self.b.owner):  # only one library recorded the nesting
            self._scope((self.a.steps, self.b.steps))
        return self.partner

    def _scope(self, steps: Lists) -> None:
        self._model_calls(steps)
        calls = [step for step in steps[0] if step.kind == "llm" and step in self.partner]
        turns = [(self.a.asked.get(c, []), self.b.asked.get(self.partner[c], [])) for c in calls]
        for turn in turns:
            if len(turn[0]) == len(turn[1]) > 1:
                self._in_any_order(turn, _whole)
            self._in_any_order(turn, _call)
        others = _only(steps, lambda step: step.kind != "llm")
        unasked = _only(others, lambda step: step.caller is None)
        for stretch in self._stretches(steps, unasked):
            self._in_sequence(stretch, [_whole, _call])
        self._in_any_order(others, _whole)
        self._in_any_order(_only(others, lambda step: step.input is not None), _call)
        for turn in turns:
            for group in self._grouped(turn, _name):
                self._by_similarity(group)
        for stretch in self._stretches(steps, others):
            for group in self._grouped(stretch, _name):
                self._by_similarity(group)
        # Two bookings are best seen side by side, at whichever turn each was made.
        asked_writes = _only(
            others, lambda step: step.caller is not None and writes.writes(step.title)
        )
        for group in self._grouped(asked_writes, _name):
            self._by_similarity(group)

    def _model_calls(self, steps: Lists) -> None:
        calls = _only(steps, lambda step: step.kind == "llm")
        keys = [_whole, _acting, _shape]
        recorded = _only(calls, lambda step: step.history is not None)
        for group in self._grouped(recorded, self._with_agent(_conversation)):
            self._in_sequence(group, keys, finish=True)
        for key in (_instructions, _name):
            for stretch in self._stretches(steps, self._strangers(calls)):
                for group in self._grouped(stretch, self._with_agent(key)):
                    self._in_sequence(group, keys, finish=True)
        # One library may split a conversation that the other keeps whole.
        for stretch in self._stretches(steps, calls):
            for group in self._grouped(stretch, self._with_agent(_name)):
                self._in_sequence(group, keys[:2])

    def _strangers(self, calls: Lists) -> Lists:
        """The calls of each conversation that has no counterpart yet."""
        lanes = self.a.lane | self.b.lane
        met = {lanes[call] for own in calls for call in own if call in self.partner}
        return _only(calls, lambda call: lanes[call] not in met)

    def _with_agent(self, key: KeyOf) -> KeyOf:
        return lambda side, step: (key(side, step), self._agents_count and step.agent)

    def _both(self, steps: Lists) -> Iterator[tuple[IndexedRun, Sequence[Span]]]:
        yield self.a, steps[0]
        yield self.b, steps[1]

    def _free(self, steps: Lists) -> Lists:
        return _only(steps, lambda step: step not in self.partner)

    def _pair(self, x: Span, y: Span) -> None:
        self.partner[x], self.partner[y] = y, x
        self._scopes.append((x, y))

    def _grouped(self, steps: Lists, key: KeyOf) -> list[Lists]:
        """The unpaired steps by key, for each key that both runs have."""
        free = self._free(steps)
        if not free[0] or not free[1]:
            return []
        groups: dict[Hashable, tuple[list[Span], list[Span]]] = defaultdict(lambda: ([], []))
        for at, (side, own) in enumerate(self._both(free)):
            for step in own:
                groups[key(side, step)][at].append(step)
        return [group for group in groups.values() if group[0] and group[1]]

    def _stretches(self, steps: Lists, wanted: Lists) -> list[Lists]:
        """The unpaired among `wanted`, by the paired step that they follow in both runs."""
        loose = _side_by_side(steps[0]) | _side_by_side(steps[1])
        after: dict[Span, Span | None] = {}
        for at, own in enumerate(steps):
            last = None
            for step in own:
                after[step] = last
                other = self.partner.get(step)
                if (
                    other
                    and step.caller is other.caller is None
                    and loose.isdisjoint((step, other))
                ):
                    last = other if at else step
        return self._grouped(wanted, lambda side, step: after[step])

    def _in_any_order(self, steps: Lists, key: KeyOf) -> None:
        for left, right in self._grouped(steps, key):
            for x, y in zip(left, right, strict=False):
                self._pair(x, y)

    def _in_sequence(self, steps: Lists, keys: Sequence[KeyOf], finish: bool = False) -> None:
        """Anchor on the strictest key, and try the next between the anchors."""
        left, right = self._free(steps)
        if not left or not right:
            return
        if not keys:
            if finish:
                self._by_similarity((left, right))
            return
        first, second = ([keys[0](side, s) for s in own] for side, own in self._both((left, right)))
        i = j = 0
        for stop_a, stop_b in common_subsequence(first, second):
            # Of equal candidates the earliest is the step, and a later one its repetition.
            stop_a, stop_b = first.index(first[stop_a], i), second.index(second[stop_b], j)
            self._in_sequence((left[i:stop_a], right[j:stop_b]), keys[1:], finish)
            self._pair(left[stop_a], right[stop_b])
            i, j = stop_a + 1, stop_b + 1
        self._in_sequence((left[i:], right[j:]), keys[1:], finish)

    def _by_similarity(self, steps: Lists) -> None:
        """Pair every step of the shorter list, in order, with the likeliest of the longer."""
        short, long = sorted(self._free(steps), key=len)
        if len(short) < len(long) and len(short) * len(long) <= _MOST_CELLS:
            long = _likeliest(short, long)
        is_a = bool(short) and short[0] in set(steps[0])
        for x, y in zip(short, long, strict=False):
            self._pair(*((x, y) if is_a else (y, x)))


def _only(steps: Lists, wanted: Callable[[Span], bool]) -> Lists:
    return list(filter(wanted, steps[0])), list(filter(wanted, steps[1]))


def _side_by_side(steps: Iterable[Span]) -> set[Span]:
    """Steps that overlap another in time, whose place in the order therefore means little."""
    found: set[Span] = set()
    latest: Span | None = None
    for step in steps:
        if latest is not None and overlap(latest, step) and step.caller != latest.pos:
            found |= {latest, step}
        if latest is None or (step.end_ns or 0) >= (latest.end_ns or 0):
            latest = step
    return found


def _likeliest(short: Sequence[Span], long: Sequence[Span]) -> list[Span]:
    words = {step: _words(step) for step in (*short, *long)}
    best: list[tuple[float, list[Span]]] = [(0.0, [])]
    best += [(-1.0, []) for _ in short]
    for candidate in long:
        for at in range(len(short), 0, -1):
            score, chosen = best[at - 1]
            if score >= 0:
                mine, theirs = words[short[at - 1]], words[candidate]
                score += len(mine & theirs) / (len(mine | theirs) or 1)
                if score > best[at][0]:
                    best[at] = score, [*chosen, candidate]
    return best[-1][1]


def _words(step: Span) -> set[str]:
    texts = [
        step.input,
        step.output,
        message_text(step.reply or ()),
        *(c.content for c in step.calls),
    ]
    return words_in([text[:4000] for text in texts if text])
