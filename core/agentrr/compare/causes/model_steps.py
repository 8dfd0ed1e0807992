"""Differences at model calls: in the reply, and turns that only one run has."""

from collections.abc import Sequence
from dataclasses import replace

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.histories import summary
from agentrr.compare.causes.races import Races
from agentrr.compare.causes.replies import Weighed, tool_of, weigh_reply
from agentrr.compare.causes.request_settings import one_library
from agentrr.compare.causes.request_steps import RequestSteps
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.differences import Difference, Weight
from agentrr.decision import writes
from agentrr.diff.fields import Change, one_sided
from agentrr.diff.ignores import Place
from agentrr.diff.messages import calls_in, compare_parts, message_text
from agentrr.diff.wording import changed_words
from agentrr.model import gaps
from agentrr.model.run import Span
from agentrr.text.jsontext import dumps
from agentrr.text.structure import parse_payload


class ModelSteps:
    def __init__(self, walk: AttributionState, races: Races) -> None:
        self._walk, self._requests = walk, RequestSteps(walk, races)
        self._next = {
            b: call for side in (walk.b, walk.a) for call, b in reversed(side.previous.items())
        }

    def visit(self, row: StepPair) -> None:
        walk, a, b = self._walk, row.a, row.b
        given = 0
        for side, step in walk.sides(row):
            if step in side.previous:
                given |= walk.given[walk.row_of[side.previous[step]]]
        if a is None or b is None:
            self._extra_turn(row, given)
            return
        if failure := walk.failure(row):
            origins = walk.ledger.enter(failure, "tool_error", 0)
            walk.gave[row] |= origins if failure.weight is Weight.MAJOR else 0
        walk.given[row] = given = given | self._requests.visit(row, a, b)
        changes = self._reply_changes(a, b)
        if changes:
            self._reply(row, *self._weigh(row, changes))
        elif a.reply is not None and b.reply is not None:
            walk.same_outputs.add(row)
        else:  # an answer that nobody recorded may carry any difference in its request onward
            walk.gave[row] |= given

    def _reply_changes(self, a: Span, b: Span) -> list[Change]:
        differ, place = self._walk.differ, Place((a.step, b.step))
        if a.reply is None or b.reply is None:
            return self._walk.payloads(a, b, "output")
        if any(part.type == "missing" for part in a.reply + b.reply):
            return []
        first, second = a.reply, b.reply
        if not one_library(a, b):
            first, second = (
                tuple(p for p in own if p.type != "reasoning") for own in (first, second)
            )
        cut = gaps.CUT_OUTPUT in a.gaps, gaps.CUT_OUTPUT in b.gaps
        changes = compare_parts(differ, first, second, place / "output", cut)
        if "length" in (a.finish_reason, b.finish_reason) and a.finish_reason and b.finish_reason:
            changes += differ.values(a.finish_reason, b.finish_reason, place / "finish_reason")
        changes += differ.minted("response id", a.response_id, b.response_id, place / "response_id")
        for name in ("input_tokens", "output_tokens"):
            if differ.exact or not changes:
                changes += differ.minted(
                    "token count", getattr(a, name), getattr(b, name), place / name
                )
        return changes

    def _weigh(self, row: StepPair, changes: list[Change]) -> tuple[list[Change], Weighed]:
        """A call that the other run makes at another turn counts only by its arguments."""
        walk = self._walk
        moved: dict[str, list[Change]] = {}
        for side, step in walk.sides(row):
            for name in {str(call.name) for call in step.calls}:
                tools = [tool for tool in side.asked.get(step, ()) if tool.title == name]
                if (net := self._elsewhere(row, tools)) is not None:
                    moved[name] = moved.get(name, []) + net
        changed = {tool_of(change) for change in changes if change.path[0] == "calls"}
        moved = {name: net for name, net in moved.items() if name in changed}
        kept = [c for c in changes if c.path[0] != "calls" or tool_of(c) not in moved]
        net = list({dumps(change): change for own in moved.values() for change in own}.values())
        if net or any(change.path[0] == "calls" for change in kept):
            changes, moved = net + kept, {}
        changes = sorted(
            changes, key=lambda c: not (c.path[0] == "calls" and writes.writes(tool_of(c)))
        )
        return changes, weigh_reply(changes, row.a, row.b, set(moved), row is walk.deciding)

    def _elsewhere(self, turn: StepPair, tools: Sequence[Span]) -> list[Change] | None:
        """How these calls differ from their counterparts, if those were made at another turn."""
        walk, changes, has_moved = self._walk, [], False
        for tool in tools:
            row = walk.row_of[tool]
            if row.a is None or row.b is None or tool not in (row.attempts_a[0], row.attempts_b[0]):
                return None
            callers = walk.a.caller(row.attempts_a[0]), walk.b.caller(row.attempts_b[0])
            has_moved |= callers != (turn.a, turn.b)
            for change in walk.payloads(row.a, row.b, "input"):
                changes.append(
                    Change(("calls", tool.title, *change.path[1:]), change.a, change.b, change.op)
                )
        return changes if has_moved else None

    def _reply(self, row: StepPair, changes: list[Change], weighed: Weighed) -> None:
        walk, ledger = self._walk, self._walk.ledger
        given, words = walk.given[row], changed_words(changes)
        ledger.quoted |= ledger.seen.quoted(words) & given
        # Where the user said things another way too, a look-up is a weak lead beside a write.
        is_loose = weighed.is_write and given & self._requests.paraphrases
        earlier = given & ledger.at_least(Weight.MAJOR if is_loose else weighed.needs)
        note = weighed.note
        if not earlier and row.is_pair and weighed.weight > Weight.WORDING:
            note = f"{'much the same' if given else 'same'} request, {note}"
        difference = Difference(
            row, row.step.label, changes, note, weighed.weight, weighed.is_action
        )
        walk.gave[row] |= ledger.enter(difference, weighed.cause, earlier)
        if weighed.is_write:
            ledger.before_write |= walk.gave[row]

    def _extra_turn(self, row: StepPair, given: int) -> None:
        walk, ledger = self._walk, self._walk.ledger
        [(side, step)] = walk.sides(row)
        at, before = int(side is walk.b), side.previous.get(step)
        changes, only = _one_sided_reply(step, at), f"only in {side.title}"
        rival = self._rival(step, before, at)
        if before is None and rival is None:  # a whole conversation that the other run lacks
            earlier = walk.handed_down(row) or walk.just_before() or ledger.at_least(Weight.MAJOR)
            difference = Difference(row, step.label, changes, only, Weight.MAJOR, bool(step.calls))
            walk.given[row] = walk.gave[row] = ledger.enter(difference, "control_flow", earlier)
            return
        for source in (before, *side.asked.get(before, ())) if before else ():
            given |= walk.gave[walk.row_of[source]]
        if rival is not None:
            given |= self._requests.visit(row, *((rival, step) if at else (step, rival)))
        elif before is not None and walk.row_of[before].is_pair and not given:
            given = self._went_on(row, side, step, at)
        walk.given[row] = given
        changes, weighed = self._weigh(row, changes)
        if weighed.cause != "tool_args":
            weighed = replace(weighed, note=f"{only}: {weighed.note}")
        self._reply(row, changes, weighed)

    def _rival(self, step: Span, before: Span | None, at: int) -> Span | None:
        """The call that the other run made at this point, whose request can be compared."""
        walk = self._walk
        if before is not None:
            row = walk.row_of[before]
            other = row.a if at else row.b
            return None if other is None else self._next.get(other)
        later: Span | None = step
        while later is not None and not walk.row_of[later].is_pair:
            later = self._next.get(later)
        other = later and (walk.row_of[later].a if at else walk.row_of[later].b)
        return None if other is None else (walk.a if at else walk.b).lane[other]

    def _went_on(self, row: StepPair, side: IndexedRun, step: Span, at: int) -> int:
        """One conversation ended where this one goes on, and nothing before explains that."""
        last = step.history
        if last is not None and last.message.role == "user":
            text = summary(last.message)
            change = one_sided(("input", last.length - 1), text, at)
            return self._requests.enter(row, [("input", change)], 0, True)
        note = f"only {side.title} goes on"
        difference = Difference(row, step.label, [], note, Weight.MAJOR, False)
        return self._walk.ledger.enter(difference, "control_flow", 0)


def _one_sided_reply(step: Span, at: int) -> list[Change]:
    calls = calls_in(step.reply or ())
    changes = [
        one_sided(("calls", str(c.name)), parse_payload(c.content or "{}"), at) for c in calls
    ]
    text = message_text(step.reply or ())
    return changes or [one_sided(("output",), parse_payload(text) if text else step.error, at)]
