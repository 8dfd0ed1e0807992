"""Differences at tool calls, retrievals, state changes and guardrails."""

import re
from collections import defaultdict
from itertools import permutations

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.align.reorders import is_write
from agentrr.compare.causes.log import TaintIndex, telling
from agentrr.compare.causes.races import Races
from agentrr.compare.causes.replies import is_prose, tool_of
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.differences import Cause, Difference, Weight
from agentrr.decision import writes
from agentrr.diff.fields import Change, one_sided
from agentrr.diff.noise import is_id
from agentrr.diff.wording import Words, changed_words, is_reshuffled
from agentrr.text.structure import parse_payload
from agentrr.text.words import words_in

# The cause and the note, for another input and for another output.
_ORIGINS: dict[str, tuple[tuple[Cause, str], tuple[Cause, str]]] = {
    "tool": (("tool_args", "other arguments"), ("tool_result", "same arguments, another result")),
    "retrieval": (("tool_args", "another query"), ("tool_result", "same query, another result")),
    "state": (("state", "another state before it"), ("state", "another state")),
    "guardrail": (("guardrail", "something else to check"), ("guardrail", "another verdict")),
}
_OUTAGE = re.compile(
    r"\b(429|50[0-4])\b|time[ d]*out|unavailable|rate.?limit|overloaded|connection", re.IGNORECASE
)
_POLLS = 100  # steps that are searched for a repeated call


class OtherSteps:
    def __init__(self, walk: AttributionState, races: Races) -> None:
        self._walk, self._races = walk, races
        self._fresh_ids = 0  # origins that are only the id of something that a tool made
        # Calls whose arguments differ only in those or in wording, with the words that do.
        self._same_in_effect: dict[StepPair, Words] = {}
        self._within: dict[StepPair, int] = defaultdict(
            int
        )  # origins behind what ran inside a step

    def begin(self, row: StepPair) -> None:
        walk, ledger = self._walk, self._walk.ledger
        if row.a is None or row.b is None:
            self._extra(row)
            return
        changes = walk.payloads(row.a, row.b, "input")
        if not changes:
            return
        words = changed_words(changes)
        earlier = self._asked_differently(row) or self._follows(row, changes)
        cause, note = _ORIGINS[row.step.kind][0]
        difference = Difference(
            row, row.step.label, changes, note, self._weight(), _acts(row, changes)
        )
        origins = ledger.enter(difference, cause, earlier)
        walk.given[row] |= origins
        ledger.written.add(words, origins)
        is_fresh = earlier and not earlier & ~self._fresh_ids
        is_search = writes.reads(row.step.title) and any(map(is_reshuffled, changes))
        if is_fresh or (not is_search and all(is_prose(c.path[1:], c) for c in changes)):
            self._same_in_effect[row] = words
        if row.step.caller is None:
            ledger.pass_on(earlier)
        if is_write(row.step):
            ledger.before_write |= origins

    def note_inner(self, row: StepPair) -> None:
        """What a step gave back may reach the result of each step that it ran inside."""
        for side, step in self._walk.sides(row):
            for owner in side.owners(step):
                self._within[self._walk.row_of[owner]] |= self._walk.gave[row]

    def end(self, row: StepPair) -> None:
        walk, ledger, a, b = self._walk, self._walk.ledger, row.a, row.b
        if a is None or b is None:
            return
        is_call = a.kind in ("tool", "retrieval")
        earlier = walk.given[row] | self._within[row]
        if failure := walk.failure(row):
            if not is_call:
                failure.note = failure.note.replace("failed in", "rejected in")
                earlier = earlier or (0 if a.input else self._follows(row, failure.changes))
            cause: Cause = "tool_error" if is_call else _ORIGINS[a.kind][1][0]
            if is_call:
                x, y = row.attempts_a[0], row.attempts_b[0]
                if len(row.attempts_a + row.attempts_b) > 2 and walk.payloads(x, y, "input"):
                    earlier |= self._asked_differently(row)
                if _OUTAGE.search(str(failure.changes[0].a or failure.changes[0].b)):
                    earlier = 0  # no argument explains that
            origins = ledger.enter(failure, cause, earlier & ledger.at_least(Weight.MINOR))
            # The model never learns of a retry that the application made by itself.
            attempts = row.attempts_a + row.attempts_b
            callers = {step.caller for step in row.attempts_a}, {s.caller for s in row.attempts_b}
            is_unseen = len(attempts) > 2 and a.error == b.error and max(map(len, callers)) == 1
            walk.gave[row] |= 0 if is_unseen else origins
        if (a.error is None) != (b.error is None) or (failure and a.error is not None):
            return
        changes = walk.payloads(a, b, "output")
        if changes:
            self._result(row, changes, earlier, is_call)
        elif not failure and a.output is not None and b.output is not None:
            walk.same_outputs.add(row)
        elif not failure and a.output_digest is None:
            walk.gave[row] |= earlier

    def _result(self, row: StepPair, changes: list[Change], earlier: int, is_call: bool) -> None:
        walk, ledger = self._walk, self._walk.ledger
        words = changed_words(changes)
        weight = Weight.MINOR if is_call and self._is_incidental(row, changes) else Weight.MAJOR
        if row in self._same_in_effect and not self._within[row]:
            given = TaintIndex()
            given.add(self._same_in_effect[row], 1)
            if rest := [c for c in changes if not given.explaining(changed_words([c]))]:
                earlier, changes = 0, rest
        if not is_call and (row.step.kind == "state" or row.step.input is None):
            earlier, weight = earlier or self._follows(row, changes), self._weight()
        earlier = (
            earlier
            or self._races.explaining(row, changes)
            or ledger.written.explaining(telling(words))
        )
        ledger.pass_on(earlier)
        cause, note = _ORIGINS[row.step.kind][1]
        if is_call and (earlier or row.step.input is None or (row.a and row.a.input is None)):
            note = "another result"
        difference = Difference(row, row.step.label, changes, note, weight, True)
        origins = ledger.enter(difference, cause, earlier)
        walk.gave[row] |= origins
        if difference.cause and _makes_ids(row, changes):
            self._fresh_ids |= origins
        if row.step.kind == "state":
            ledger.written.add(words, origins)

    def _is_incidental(self, row: StepPair, changes: list[Change]) -> bool:
        """A new thing's id, or a poll that one run repeated until it had the other's result."""
        if _makes_ids(row, changes):
            return True
        walk = self._walk
        for (side, step), (other, wanted) in permutations(walk.sides(row)):
            same = (s for s in side.steps[step.seq :][:_POLLS] if s.title == step.title)
            for later in same:
                if walk.row_of[later].is_pair or side.key(later, "input") != side.key(
                    step, "input"
                ):
                    break
                if side.key(later, "output") == other.key(wanted, "output"):
                    return True
        return False

    def _asked_differently(self, row: StepPair) -> int:
        """The origins behind the model's replies, if they differ in a call of this tool."""
        walk, origins = self._walk, 0
        for side, step in walk.sides(row):
            if (caller := side.caller(step)) is not None:
                turn = walk.row_of[caller]
                differences = walk.ledger.at(turn)
                names = {tool_of(c) for d in differences for c in d.changes if c.path[0] == "calls"}
                origins |= walk.gave[turn] if step.title in names else 0
        return origins

    def _follows(self, row: StepPair, changes: list[Change]) -> int:
        """The origins that a value chosen by the application visibly or directly follows from."""
        walk = self._walk
        return (
            self._races.explaining(row, changes)
            or walk.ledger.seen.explaining(changed_words(changes))
            or walk.handed_down(row)
            or (walk.just_before() if row.step.caller is None else 0)
        )

    def _weight(self) -> Weight:
        """The application may have derived its value from an earlier origin, with no trace."""
        return Weight.MINOR if self._walk.ledger.at_least(Weight.MAJOR) else Weight.MAJOR

    def _extra(self, row: StepPair) -> None:
        walk, ledger = self._walk, self._walk.ledger
        [(side, step)] = walk.sides(row)
        at = int(side is walk.b)
        name = "input" if step.input is not None else "output"
        text = getattr(step, name)
        change = one_sided((name,), step.error if text is None else parse_payload(text), at)
        earlier = self._asked_differently(row) or walk.handed_down(row)
        if not earlier and step.caller is None:
            earlier = walk.just_before() or ledger.at_least(Weight.MAJOR)
            earlier = earlier or ledger.seen.explaining(changed_words([change]))
            ledger.pass_on(earlier)
        cause: Cause = "guardrail" if step.kind == "guardrail" and step.error else "control_flow"
        note = f"only in {side.title}" + f"; error: {step.error}" * (step.error is not None)
        difference = Difference(row, step.label, [change], note, Weight.MAJOR, _acts(row, [change]))
        walk.given[row] = walk.gave[row] = origins = ledger.enter(difference, cause, earlier)
        result = words_in(parse_payload(step.output or ""))
        ledger.seen.add((set(), result) if at else (result, set()), origins)
        if is_write(step):
            ledger.written.add(changed_words([change]), origins)
            ledger.before_write |= origins


def _acts(row: StepPair, changes: list[Change]) -> bool:
    """A scratchpad tool, which only takes the model's thoughts, is wording and no action."""
    return not (writes.reads(row.step.title) and all(is_prose(c.path[1:], c) for c in changes))


def _makes_ids(row: StepPair, changes: list[Change]) -> bool:
    are_ids = (
        str(c.path[-1]).lower().endswith("id") and is_id(c.a) and is_id(c.b) for c in changes
    )
    return is_write(row.step) and all(are_ids)
