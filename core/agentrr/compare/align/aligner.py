"""Pair the steps of two runs: conversations first, then their turns, then each turn's tools."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeAlias

from agentrr.compare.align.indexed_run import IndexedRun, overlap
from agentrr.model import Span, message_text
from agentrr.text.subsequence import common_subsequence
from agentrr.text.words import words_in

KeyOf: TypeAlias = Callable[[IndexedRun, Span], Hashable]
StepLists: TypeAlias = tuple[Sequence[Span], Sequence[Span]]

_MOST_CELLS = 2500  # of a similarity table; a larger stretch is paired off in order


def _name(run: IndexedRun, step: Span) -> Hashable:
    return step.kind, None if step.kind == "llm" else step.title


def _call(run: IndexedRun, step: Span) -> Hashable:
    return _name(run, step), run.key(step, "calls" if step.kind == "llm" else "input")


def _call_and_result(run: IndexedRun, step: Span) -> Hashable:
    return _call(run, step), run.key(step, "output")


def _called_tools(run: IndexedRun, step: Span) -> Hashable:
    return _name(run, step), step.reply is None, tuple(sorted(str(c.name) for c in step.calls))


def _call_if_any(run: IndexedRun, step: Span) -> Hashable:
    """As `_call`, but a turn with no call matches nothing: it could be any other such turn."""
    return _call(run, step) if step.kind != "llm" or step.calls else step


def _prompt(run: IndexedRun, step: Span) -> Hashable:
    return run.opening(step, "system")


def _prompt_and_task(run: IndexedRun, step: Span) -> Hashable:
    return run.opening(step, "system"), run.opening(step, "user")


class Aligner:
    """Pairs steps by ever looser keys. A scope is the top level, or what ran inside one tool."""

    def __init__(self, a: IndexedRun, b: IndexedRun) -> None:
        self.a, self.b = a, b
        self.partner: dict[Span, Span] = {}  # both ways
        self._scopes: list[tuple[Span | None, Span | None]] = [(None, None)]
        self._conversations = a.conversation | b.conversation
        agents = [{step.agent for step in run.steps} - {None} for run in (a, b)]
        # Two libraries name agents differently, so names count only where some are shared.
        self._match_agents = bool(agents[0] & agents[1])

    def align(self) -> dict[Span, Span]:
        inside: dict[tuple[int, Span | None], list[Span]] = defaultdict(list)
        for at, run in enumerate((self.a, self.b)):
            for step in run.steps:
                inside[at, run.parent_tool.get(step)].append(step)
        for tool_a, tool_b in self._scopes:  # grows as tools are paired
            if (0, tool_a) in inside and (1, tool_b) in inside:
                self._align_scope((inside[0, tool_a], inside[1, tool_b]))
        if bool(self.a.parent_tool) != bool(
            self.b.parent_tool
        ):  # only one library recorded the nesting
            self._align_scope((self.a.steps, self.b.steps))
        return self.partner

    def _align_scope(self, steps: StepLists) -> None:
        """Model calls, then the tools that each pair of them asked for, then all the rest."""
        self._align_model_calls(steps)
        calls = [step for step in steps[0] if step.kind == "llm" and step in self.partner]
        turns = [
            (self.a.tool_calls.get(c, []), self.b.tool_calls.get(self.partner[c], []))
            for c in calls
        ]
        for turn in turns:
            if len(turn[0]) == len(turn[1]) > 1:
                self._in_any_order(turn, _call_and_result)
            self._in_any_order(turn, _call)
        others = _only(steps, lambda step: step.kind != "llm")
        by_application = _only(others, lambda step: step.caller is None)
        for between in self._between_anchors(steps, by_application):
            self._in_sequence(between, [_call_and_result, _call])
        self._in_any_order(others, _call_and_result)
        self._in_any_order(_only(others, lambda step: step.input is not None), _call)
        for turn in turns:
            for group in self._grouped(turn, _name):
                self._by_similarity(group)
        for between in self._between_anchors(steps, others):
            for group in self._grouped(between, _name):
                self._by_similarity(group)
        # Two bookings are best seen side by side, at whichever turn each was made.
        asked_writes = _only(
            others, lambda step: step.caller is not None and self.a.effects.is_write(step)
        )
        for group in self._grouped(asked_writes, _name):
            self._by_similarity(group)

    def _align_model_calls(self, steps: StepLists) -> None:
        calls = _only(steps, lambda step: step.kind == "llm")
        keys = [_call_and_result, _call_if_any, _called_tools]
        recorded = _only(calls, lambda step: step.history is not None)
        for group in self._grouped(recorded, self._with_agent(_prompt_and_task)):
            self._in_sequence(group, keys, finish=True)
        for key in (_prompt, _name):
            for between in self._between_anchors(steps, self._in_unpaired_conversations(calls)):
                for group in self._grouped(between, self._with_agent(key)):
                    self._in_sequence(group, keys, finish=True)
        # One library may split a conversation that the other keeps whole.
        for between in self._between_anchors(steps, calls):
            for group in self._grouped(between, self._with_agent(_name)):
                self._in_sequence(group, keys[:2])

    def _in_unpaired_conversations(self, calls: StepLists) -> StepLists:
        """The calls of each conversation that has no counterpart yet."""
        conversations = self._conversations
        paired = {conversations[call] for side in calls for call in side if call in self.partner}
        return _only(calls, lambda call: conversations[call] not in paired)

    def _with_agent(self, key: KeyOf) -> KeyOf:
        return lambda run, step: (key(run, step), self._match_agents and step.agent)

    def _both(self, steps: StepLists) -> Iterator[tuple[IndexedRun, Sequence[Span]]]:
        yield self.a, steps[0]
        yield self.b, steps[1]

    def _unpaired(self, steps: StepLists) -> StepLists:
        return _only(steps, lambda step: step not in self.partner)

    def _pair(self, x: Span, y: Span) -> None:
        self.partner[x], self.partner[y] = y, x
        self._scopes.append((x, y))

    def _grouped(self, steps: StepLists, key: KeyOf) -> list[StepLists]:
        """The unpaired steps by key, for each key that both runs have."""
        unpaired = self._unpaired(steps)
        if not unpaired[0] or not unpaired[1]:
            return []
        groups: dict[Hashable, tuple[list[Span], list[Span]]] = defaultdict(lambda: ([], []))
        for at, (run, side) in enumerate(self._both(unpaired)):
            for step in side:
                groups[key(run, step)][at].append(step)
        return [group for group in groups.values() if group[0] and group[1]]

    def _between_anchors(self, steps: StepLists, wanted: StepLists) -> list[StepLists]:
        """The unpaired among `wanted`, by the paired step that they follow in both runs."""
        unordered = _overlapping(steps[0]) | _overlapping(steps[1])
        after: dict[Span, Span | None] = {}
        for at, side in enumerate(steps):
            last = None
            for step in side:
                after[step] = last
                other = self.partner.get(step)
                if (
                    other
                    and step.caller is other.caller is None
                    and unordered.isdisjoint((step, other))
                ):
                    last = other if at else step
        return self._grouped(wanted, lambda run, step: after[step])

    def _in_any_order(self, steps: StepLists, key: KeyOf) -> None:
        for left, right in self._grouped(steps, key):
            for x, y in zip(left, right, strict=False):
                self._pair(x, y)

    def _in_sequence(self, steps: StepLists, keys: Sequence[KeyOf], finish: bool = False) -> None:
        """Anchor on the strictest key, and try the next between the anchors."""
        left, right = self._unpaired(steps)
        if not left or not right:
            return
        if not keys:
            if finish:
                self._by_similarity((left, right))
            return
        first, second = ([keys[0](run, s) for s in side] for run, side in self._both((left, right)))
        i = j = 0
        for stop_a, stop_b in common_subsequence(first, second):
            # Of equal candidates the earliest is the step, and a later one its repetition.
            stop_a, stop_b = first.index(first[stop_a], i), second.index(second[stop_b], j)
            self._in_sequence((left[i:stop_a], right[j:stop_b]), keys[1:], finish)
            self._pair(left[stop_a], right[stop_b])
            i, j = stop_a + 1, stop_b + 1
        self._in_sequence((left[i:], right[j:]), keys[1:], finish)

    def _by_similarity(self, steps: StepLists) -> None:
        """Pair every step of the shorter list, in order, with the most similar of the longer."""
        short, long = sorted(self._unpaired(steps), key=len)
        if len(short) < len(long) and len(short) * len(long) <= _MOST_CELLS:
            long = _most_similar(short, long)
        is_a = bool(short) and short[0] in set(steps[0])
        for x, y in zip(short, long, strict=False):
            self._pair(*((x, y) if is_a else (y, x)))


def _only(steps: StepLists, wanted: Callable[[Span], bool]) -> StepLists:
    return list(filter(wanted, steps[0])), list(filter(wanted, steps[1]))


def _overlapping(steps: Iterable[Span]) -> set[Span]:
    """Steps that overlap another in time, whose place in the order therefore means little."""
    found: set[Span] = set()
    latest: Span | None = None
    for step in steps:
        if latest is not None and overlap(latest, step) and step.caller != latest.pos:
            found |= {latest, step}
        if latest is None or (step.end_ns or 0) >= (latest.end_ns or 0):
            latest = step
    return found


def _most_similar(short: Sequence[Span], long: Sequence[Span]) -> list[Span]:
    """The subsequence of `long` that shares the most words with `short`, step for step."""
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
