"""Differences in what a model call was given, each traced to its origins."""

import re
from collections.abc import Iterable, Iterator, Sequence

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.histories import Histories
from agentrr.compare.causes.races import Races
from agentrr.compare.causes.replies import tool_of
from agentrr.compare.causes.request_settings import compare_settings, one_library
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.differences import Cause, Difference, Weight
from agentrr.diff.fields import Change
from agentrr.diff.options import Level
from agentrr.diff.wording import is_pointed_edit
from agentrr.model import gaps
from agentrr.model.run import History, Span

_HANDOFF = re.compile(r"transfer_(back_)?to_|hand_?off", re.IGNORECASE)
_NOTES: dict[Cause, str] = {
    "input": "another user message",
    "prompt": "another system prompt",
    "tools": "other tool definitions",
    "params": "other parameters",
    "model_version": "another model",
    "tool_result": "another observation",
    "context": "the application changed the history",
}


class RequestSteps:
    def __init__(self, walk: AttributionState, races: Races) -> None:
        self._walk, self._races = walk, races
        self._histories = Histories(walk.a, walk.b, walk.row_of, walk.differ)
        self._behind: dict[tuple[History, History], int] = {}
        self.paraphrases = 0  # origins that are only the user's wording

    def visit(self, row: StepPair, a: Span, b: Span) -> int:
        """Enter the differences between two requests, and return all the origins behind them."""
        walk, ledger = self._walk, self._walk.ledger
        found = list(compare_settings(walk.differ, a, b))
        given = 0
        if a.history is not None and b.history is not None:
            diff = self._histories.compare(a, b, walk.same_outputs, one_library(a, b))
            given = self._behind.get(diff.base, 0) if diff.base else 0
            for echoed in diff.echoed:
                given |= walk.gave[echoed]
            given |= self.enter(row, diff.found, given, one_library(a, b))
            self._behind[a.history, b.history] = given
            if _is_blind(a) or _is_blind(b):
                given |= ledger.at_least(Weight.WORDING)
        elif changes := walk.payloads(a, b, "input"):
            earlier = ledger.at_least(Weight.WORDING)
            cause: Cause = "input" if a.seq == 1 else "context"
            note = "another request; only its hash was recorded"
            given = ledger.enter(
                Difference(row, row.step.label, changes, note, Weight.MAJOR, False), cause, earlier
            )
        elif a.input_digest is None or b.input_digest is None:
            given = ledger.at_least(Weight.WORDING)  # the request is unknown, so it may hold any
        return given | self.enter(row, found, 0, one_library(a, b))

    def enter(
        self, row: StepPair, found: Iterable[tuple[Cause, Change]], echoed: int, one_library: bool
    ) -> int:
        walk, ledger = self._walk, self._walk.ledger
        grouped: dict[tuple[Cause, int], list[Change]] = {}
        for cause, change in found:
            for earlier, part in self._explained(row, cause, change, echoed):
                own = "tool_result" if cause == "input" and _is_observation(part) else cause
                grouped.setdefault((own, earlier), []).append(part)
        origins = 0
        for (cause, earlier), changes in grouped.items():
            weight = Weight.MAJOR
            if cause in ("tools", "params") and not one_library:
                weight = Weight.MINOR  # two frameworks put the same intent differently
            elif walk.level in (Level.ACTIONS, Level.DECISION) and self._is_paraphrase(
                cause, changes
            ):
                weight = Weight.WORDING
            acts = cause == "tool_result"
            difference = Difference(row, row.step.label, changes, _NOTES[cause], weight, acts)
            origins |= ledger.enter(difference, cause, earlier, once=True)
            self.paraphrases |= origins if weight is Weight.WORDING else 0
        return origins

    def _explained(
        self, row: StepPair, cause: Cause, change: Change, echoed: int
    ) -> Iterator[tuple[int, Change]]:
        """A change with the origins behind it, and apart from it any part that has none."""
        walk, ledger = self._walk, self._walk.ledger
        if cause != "input" and (handoff := self._handoff(row)):
            yield handoff, change
        elif cause not in ("input", "prompt", "context") or change.op == "cut":
            yield 0, change
        elif change.op != "changed" and str(change.a or change.b).startswith("tool: "):
            yield echoed, change  # the answer to another reply
        else:
            earlier, rest = ledger.seen.split(change, is_related=bool(walk.handed_down(row)))
            if not earlier:
                earlier = self._races.explaining(row, [change])
                earlier = earlier or (walk.handed_down(row) if cause == "input" else 0)
                rest = None if earlier else change
            if earlier:
                if not earlier & echoed:  # it comes from outside this conversation
                    ledger.pass_on(earlier)
                yield earlier, change
            if rest is not None:
                yield 0, rest

    def _handoff(self, row: StepPair) -> int:
        """The origins behind a reply that passed the conversation to another agent."""
        walk, origins = self._walk, 0
        for side, step in walk.sides(row):
            if (before := side.previous.get(step)) is not None:
                turn = walk.row_of[before]
                changes = (
                    c for d in walk.ledger.at(turn) for c in d.changes if c.path[0] == "calls"
                )
                if any(_HANDOFF.match(tool_of(change)) for change in changes):
                    origins |= walk.gave[turn]
        return origins

    def _is_paraphrase(self, cause: Cause, changes: Sequence[Change]) -> bool:
        """Whether the user only said it another way."""
        for change in changes:
            texts = [side for side in (change.a, change.b) if side is not None]
            if cause == "context" and all(str(text).startswith("user: ") for text in texts):
                continue
            if cause != "input" or not all(isinstance(text, str) for text in texts):
                return False
            if is_pointed_edit(change, by_any_word=self._walk.has_one_user_edit):
                return False
        return True


def _is_blind(call: Span) -> bool:
    return not {gaps.CUT_INPUT, gaps.DROPPED, gaps.REDACTED}.isdisjoint(call.gaps)


def _is_observation(change: Change) -> bool:
    """An agent without tool calls is given its results as text."""
    return all(str(side).lstrip().startswith("Observation:") for side in (change.a, change.b))
