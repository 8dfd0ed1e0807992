"""Differences at tool calls, retrievals, state changes and guardrails."""

from collections import defaultdict

from agentrr.compare import verbs
from agentrr.compare.differences import Cause, Difference, Weight
from agentrr.compare.fields import Change, one_sided
from agentrr.compare.ledger import changed_words
from agentrr.compare.races import Races
from agentrr.compare.replies import is_prose, tool_of
from agentrr.compare.rows import Row
from agentrr.compare.swaps import is_write
from agentrr.compare.values import read_value, words_in
from agentrr.compare.walk import Walk

# The cause and the note, for another input and for another output.
_ORIGINS: dict[str, tuple[tuple[Cause, str], tuple[Cause, str]]] = {
    "tool": (("tool_args", "other arguments"), ("tool_result", "same arguments, another result")),
    "retrieval": (("tool_args", "another query"), ("tool_result", "same query, another result")),
    "state": (("state", "another state before it"), ("state", "another state")),
    "guardrail": (("guardrail", "something else to check"), ("guardrail", "another verdict")),
}


class OtherSteps:
    def __init__(self, walk: Walk, races: Races) -> None:
        self._walk, self._races = walk, races
        self._within: dict[Row, int] = defaultdict(int)  # origins behind what ran inside a step

    def begin(self, row: Row) -> None:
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
        if row.step.caller is None:
            ledger.pass_on(earlier)
        if is_write(row.step):
            ledger.before_write |= origins

    def note_inner(self, row: Row) -> None:
        """What a step gave back may reach the result of each step that it ran inside."""
        for side, step in self._walk.sides(row):
            for owner in side.owners(step):
                self._within[self._walk.row_of[owner]] |= self._walk.gave[row]

    def end(self, row: Row) -> None:
        walk, ledger, a, b = self._walk, self._walk.ledger, row.a, row.b
        if a is None or b is None:
            return
        is_call = a.kind in ("tool", "retrieval")
        earlier = walk.given[row] or self._within[row]
        if failure := walk.failure(row):
            if not is_call:
                failure.note = failure.note.replace("failed in", "rejected in")
                earlier = earlier or (0 if a.input else self._follows(row, failure.changes))
            cause: Cause = "tool_error" if is_call else _ORIGINS[a.kind][1][0]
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

    def _result(self, row: Row, changes: list[Change], earlier: int, is_call: bool) -> None:
        walk, ledger = self._walk, self._walk.ledger
        words = changed_words(changes)
        weight = Weight.MAJOR
        if not is_call and (row.step.kind == "state" or row.step.input is None):
            earlier, weight = earlier or self._follows(row, changes), self._weight()
        earlier = (
            earlier or self._races.explaining(row, changes) or ledger.written.explaining(words)
        )
        ledger.pass_on(earlier)
        cause, note = _ORIGINS[row.step.kind][1]
        if is_call and (earlier or row.step.input is None or (row.a and row.a.input is None)):
            note = "another result"
        difference = Difference(row, row.step.label, changes, note, weight, True)
        origins = ledger.enter(difference, cause, earlier)
        walk.gave[row] |= origins
        if row.step.kind == "state":
            ledger.written.add(words, origins)

    def _asked_differently(self, row: Row) -> int:
        """The origins behind the model's replies, if they differ in a call of this tool."""
        walk, origins = self._walk, 0
        for side, step in walk.sides(row):
            if (caller := side.caller(step)) is not None:
                turn = walk.row_of[caller]
                differences = walk.ledger.at(turn)
                names = {tool_of(c) for d in differences for c in d.changes if c.path[0] == "calls"}
                origins |= walk.gave[turn] if step.title in names else 0
        return origins

    def _follows(self, row: Row, changes: list[Change]) -> int:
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

    def _extra(self, row: Row) -> None:
        walk, ledger = self._walk, self._walk.ledger
        [(side, step)] = walk.sides(row)
        at = int(side is walk.b)
        name = "input" if step.input is not None else "output"
        text = getattr(step, name)
        change = one_sided((name,), step.error if text is None else read_value(text), at)
        earlier = self._asked_differently(row) or walk.handed_down(row)
        if not earlier and step.caller is None:
            earlier = walk.just_before() or ledger.at_least(Weight.MAJOR)
            earlier = earlier or ledger.seen.explaining(changed_words([change]))
            ledger.pass_on(earlier)
        cause: Cause = "guardrail" if step.kind == "guardrail" and step.error else "control_flow"
        note = f"only in {side.title}" + f"; error: {step.error}" * (step.error is not None)
        difference = Difference(row, step.label, [change], note, Weight.MAJOR, _acts(row, [change]))
        walk.given[row] = walk.gave[row] = origins = ledger.enter(difference, cause, earlier)
        result = words_in(read_value(step.output or ""))
        ledger.seen.add((set(), result) if at else (result, set()), origins)
        if is_write(step):
            ledger.written.add(changed_words([change]), origins)
            ledger.before_write |= origins


def _acts(row: Row, changes: list[Change]) -> bool:
    """A scratchpad tool, which only takes the model's thoughts, is wording and no action."""
    return not (verbs.reads(row.step.title) and all(is_prose(c.path[1:], c) for c in changes))
