"""Differences at model calls: in the reply, and turns that only one run has."""

from collections.abc import Sequence
from dataclasses import replace

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.histories import one_sided_message
from agentrr.compare.causes.races import Races
from agentrr.compare.causes.replies import ReplyChange, classify_reply
from agentrr.compare.causes.request_steps import RequestSteps
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.differences import Cause, Difference, OriginSet, Reason
from agentrr.diff.fields import Change, one_sided
from agentrr.diff.ignores import Place
from agentrr.diff.messages import called_tool, compare_parts
from agentrr.diff.requests import same_recorder
from agentrr.diff.weights import Weight
from agentrr.diff.wording import changed_words
from agentrr.model import Span, gaps, message_text
from agentrr.text.jsontext import dumps
from agentrr.text.structure import parse_payload


class ModelSteps:
    def __init__(self, state: AttributionState, races: Races) -> None:
        self._state, self._requests = state, RequestSteps(state, races)
        self._next_call = {
            previous: call
            for run in (state.b, state.a)
            for call, previous in reversed(run.previous_call.items())
        }

    def visit(self, pair: StepPair) -> None:
        state, a, b = self._state, pair.a, pair.b
        previous = (run.previous_call.get(step) for run, step in state.sides(pair))
        origins = OriginSet.union(state.input_origins[state.pair_of[c]] for c in previous if c)
        if a is None or b is None:
            self._visit_extra_turn(pair, origins)
            return
        if failure := state.failure_difference(pair):
            failed = state.log.add(failure, "tool_error")
            if failure.weight is Weight.MAJOR:
                state.output_origins[pair] |= failed
        state.input_origins[pair] = origins = origins | self._requests.visit(pair, a, b)
        if changes := self._reply_changes(a, b):
            self._log_reply(pair, *self._classify(pair, changes))
        elif a.reply is not None and b.reply is not None:
            state.same_outputs.add(pair)
        else:  # an answer that nobody recorded may carry any difference in its request onward
            state.output_origins[pair] |= origins

    def _reply_changes(self, a: Span, b: Span) -> list[Change]:
        differ, place = self._state.differ, Place((a.step, b.step))
        if a.reply is None or b.reply is None:
            return self._state.payload_changes(a, b, "output")
        if any(part.type == "missing" for part in a.reply + b.reply):
            return []
        first, second = a.reply, b.reply
        if not same_recorder(a, b):
            first, second = (tuple(p for p in r if p.type != "reasoning") for r in (first, second))
        cut = gaps.CUT_OUTPUT in a.gaps, gaps.CUT_OUTPUT in b.gaps
        changes = compare_parts(differ, first, second, place / "output", cut)
        if "length" in (a.finish_reason, b.finish_reason) and a.finish_reason and b.finish_reason:
            changes += differ.values(a.finish_reason, b.finish_reason, place / "finish_reason")
        changes += differ.noise("response id", a.response_id, b.response_id, place / "response_id")
        for name in ("input_tokens", "output_tokens"):
            if differ.exact or not changes:
                counts = getattr(a, name), getattr(b, name)
                changes += differ.noise("token count", *counts, place / name)
        return changes

    def _classify(self, pair: StepPair, changes: list[Change]) -> tuple[list[Change], ReplyChange]:
        """A call that the other run makes at another turn counts only by its arguments."""
        changed_tools = set(map(called_tool, changes))
        moved: dict[str, list[Change]] = {}
        for run, step in self._state.sides(pair):
            for name in dict.fromkeys(str(call.name) for call in step.calls):
                calls = [call for call in run.tool_calls.get(step, ()) if call.title == name]
                arguments = self._changes_if_moved(pair, calls)
                if arguments is not None and name in changed_tools:
                    moved[name] = moved.get(name, []) + arguments
        kept = [change for change in changes if called_tool(change) not in moved]
        in_moved = {dumps(change): change for found in moved.values() for change in found}
        if in_moved or any(called_tool(change) is not None for change in kept):
            changes, moved = [*in_moved.values(), *kept], {}
        effects, decides = self._state.effects, pair is self._state.deciding
        changes = sorted(changes, key=lambda change: not effects.writes(called_tool(change) or ""))
        return changes, classify_reply(changes, pair, set(moved), decides, effects)

    def _changes_if_moved(self, turn: StepPair, calls: Sequence[Span]) -> list[Change] | None:
        """How these calls differ from their counterparts, if those were made at another turn."""
        state, changes, has_moved = self._state, [], False
        for call in calls:
            pair = state.pair_of[call]
            if pair.a is None or pair.b is None:
                return None
            first_a, first_b = pair.attempts_a[0], pair.attempts_b[0]
            if call not in (first_a, first_b):
                return None
            has_moved |= (state.a.caller(first_a), state.b.caller(first_b)) != (turn.a, turn.b)
            for change in state.payload_changes(pair.a, pair.b, "input"):
                path = ("calls", call.title, *change.path[1:])
                changes.append(Change(path, change.a, change.b, change.op))
        return changes if has_moved else None

    def _log_reply(
        self, pair: StepPair, changes: list[Change], reply: ReplyChange, only_in: str | None = None
    ) -> None:
        state, log = self._state, self._state.log
        seen = state.input_origins[pair]
        log.quoted |= log.changed.quoted(changed_words(changes)) & seen
        # Where the user said things another way too, a look-up is a weak lead beside a write.
        if reply.is_write and seen & self._requests.paraphrases:
            reply = replace(reply, needs=Weight.MAJOR)
        explained_by = seen & log.at_least(reply.needs)
        difference = Difference(
            pair, pair.step.label, changes, reply.reason, reply.weight, reply.is_action
        )
        difference.tools, difference.only_in = reply.tools, only_in
        if not explained_by and pair.is_in_both and reply.weight > Weight.WORDING:
            difference.request = "similar" if seen else "same"
        cause: Cause = "reply" if seen and reply.cause == "sampling" else reply.cause
        state.output_origins[pair] |= log.add(difference, cause, explained_by)
        if reply.is_write:
            log.led_to_write |= state.output_origins[pair]

    def _visit_extra_turn(self, pair: StepPair, origins: OriginSet) -> None:
        state = self._state
        [(run, step)] = state.sides(pair)
        side, previous = int(run is state.b), run.previous_call.get(step)
        changes = _one_sided_reply(step, side)
        other = self._other_runs_call(step, previous, side)
        if previous is None and other is None:
            self._log_extra_conversation(pair, changes, run.title)
            return
        if previous is not None:
            sources = (previous, *run.tool_calls.get(previous, ()))
            origins |= OriginSet.union(map(state.behind_output, sources))
        if other is not None:
            origins |= self._requests.visit(pair, *((other, step) if side else (step, other)))
        elif previous is not None and state.pair_of[previous].is_in_both and not origins:
            origins = self._log_continuation(pair, run, side)
        state.input_origins[pair] = origins
        changes, reply = self._classify(pair, changes)
        self._log_reply(pair, changes, reply, None if reply.cause == "tool_args" else run.title)

    def _other_runs_call(self, step: Span, previous: Span | None, side: int) -> Span | None:
        """The call that the other run made at this point, whose request can be compared."""
        state = self._state
        if previous is not None:
            other = state.pair_of[previous].on(1 - side)
            return None if other is None else self._next_call.get(other)
        later: Span | None = step
        while later is not None and not state.pair_of[later].is_in_both:
            later = self._next_call.get(later)
        other = later and state.pair_of[later].on(1 - side)
        return None if other is None else (state.a if side else state.b).conversation[other]

    def _log_extra_conversation(self, pair: StepPair, changes: list[Change], title: str) -> None:
        state, step = self._state, pair.step
        explained_by = (
            state.behind_parent_tool(pair)
            or state.behind_previous_step()
            or state.log.at_least(Weight.MAJOR)
        )
        difference = Difference(
            pair, step.label, changes, Reason.EXTRA_STEP, is_action=bool(step.calls), only_in=title
        )
        origins = state.log.add(difference, "control_flow", explained_by)
        state.input_origins[pair] = state.output_origins[pair] = origins

    def _log_continuation(self, pair: StepPair, run: IndexedRun, side: int) -> OriginSet:
        """One conversation ended where this one goes on, and nothing before explains that."""
        last = pair.step.history
        if last is not None and last.message.role == "user":
            return self._requests.log_changes(pair, [("input", one_sided_message(last, side))])
        difference = Difference(pair, pair.step.label, [], Reason.GOES_ON, only_in=run.title)
        return self._state.log.add(difference, "control_flow")


def _one_sided_reply(step: Span, side: int) -> list[Change]:
    calls = [
        one_sided(("calls", str(call.name)), parse_payload(call.content or "{}"), side)
        for call in step.calls
    ]
    text = message_text(step.reply or ())
    return calls or [one_sided(("output",), parse_payload(text) if text else step.error, side)]
