"""Differences at tool calls, and at retrievals, state changes and guardrails, which go alike."""

from collections import defaultdict
from itertools import permutations
from typing import NamedTuple

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.races import Races
from agentrr.compare.causes.replies import is_wording
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.causes.taint import TaintIndex
from agentrr.compare.differences import NO_ORIGINS, Cause, Difference, OriginSet, Reason
from agentrr.decision.failures import failed, failure_of, is_call
from agentrr.diff import vocabulary
from agentrr.diff.fields import Change, one_sided
from agentrr.diff.messages import called_tool
from agentrr.diff.noise import is_id
from agentrr.diff.weights import Weight
from agentrr.diff.wording import (
    Words,
    changed_words,
    differs_in_filler,
    distinctive,
    is_edited_passage,
)
from agentrr.model import Span
from agentrr.text.structure import parse_payload
from agentrr.text.words import words_in


class StepCauses(NamedTuple):
    """For one kind of step: the cause and the reason, if its input or its output is an origin."""

    input: Cause
    output: Cause
    error: Cause
    input_reason: Reason
    output_reason: Reason


_CALL: tuple[Cause, Cause, Cause] = "tool_args", "tool_result", "tool_error"
STEP_CAUSES: dict[str, StepCauses] = {
    "tool": StepCauses(*_CALL, Reason.ARGUMENTS, Reason.RESULT_SAME_ARGUMENTS),
    "retrieval": StepCauses(*_CALL, Reason.QUERY, Reason.RESULT_SAME_QUERY),
    "state": StepCauses("state", "state", "state", Reason.STATE_BEFORE, Reason.STATE),
    "guardrail": StepCauses(
        "guardrail", "guardrail", "guardrail", Reason.GUARDRAIL_INPUT, Reason.GUARDRAIL_VERDICT
    ),
}
_POLLS = 100  # steps that are searched for a repeated call


class ToolSteps:
    def __init__(self, state: AttributionState, races: Races) -> None:
        self._state, self._races = state, races
        self._new_ids = NO_ORIGINS  # origins that are only the id of something that a tool made
        # Calls whose arguments differ only in such ids or in wording, with the words that differ.
        self._equivalent_calls: dict[StepPair, Words] = {}
        self._reworded_queries: dict[StepPair, Words] = {}
        self._inner_origins: dict[StepPair, OriginSet] = defaultdict(OriginSet)

    def visit_input(self, pair: StepPair) -> None:
        state, log, step = self._state, self._state.log, pair.step
        if pair.a is None or pair.b is None:
            self._visit_extra_step(pair)
            return
        changes = state.payload_changes(pair.a, pair.b, "input")
        if not changes:
            return
        words, causes = changed_words(changes), STEP_CAUSES[step.kind]
        explained_by = self._behind_call(pair) or self._behind_value(pair, changes)
        difference = Difference(
            pair, step.label, changes, causes.input_reason, self._weight(), is_action=True
        )
        origins = log.add(difference, causes.input, explained_by)
        state.input_origins[pair] |= origins
        log.written.add(words, origins)
        has_new_ids = explained_by and explained_by <= self._new_ids
        is_search = state.effects.reads(step.title) and any(map(differs_in_filler, changes))
        if has_new_ids or (not is_search and all(is_wording(c.path[1:], c) for c in changes)):
            self._equivalent_calls[pair] = words
        elif not state.effects.is_write(step) and all(map(_is_other_query, changes)):
            self._reworded_queries[pair] = words
        if step.caller is None:
            log.escalate(explained_by)
        if state.effects.is_write(step):
            log.led_to_write |= origins

    def visit_output(self, pair: StepPair) -> None:
        state, a, b = self._state, pair.a, pair.b
        if a is None or b is None:
            return
        explained_by = state.input_origins[pair] | self._inner_origins[pair]
        if failure := state.failure_difference(pair):
            explained_by = self._log_failure(pair, a, b, failure, explained_by)
        if failed(a) != failed(b) or (failure and failed(a)):
            return
        if changes := state.payload_changes(a, b, "output"):
            self._log_result(pair, changes, explained_by)
        elif not failure and a.output is not None and b.output is not None:
            state.same_outputs.add(pair)
        elif not failure and a.output_digest is None:
            state.output_origins[pair] |= explained_by

    def pass_up(self, pair: StepPair) -> None:
        """A step's output may reach the result of each tool that it ran inside."""
        state = self._state
        for run, step in state.sides(pair):
            if tool := run.parent_tool.get(step):
                origins = state.output_origins[pair] | self._inner_origins[pair]
                self._inner_origins[state.pair_of[tool]] |= origins

    def _log_failure(
        self, pair: StepPair, a: Span, b: Span, failure: Difference, explained_by: OriginSet
    ) -> OriginSet:
        """Returns what explains the step's output, in the light of the failure."""
        state, change = self._state, failure.changes[0]
        is_retried = len(pair.attempts_a + pair.attempts_b) > 2
        if is_call(a):
            if is_retried and state.payload_changes(
                pair.attempts_a[0], pair.attempts_b[0], "input"
            ):
                explained_by |= self._behind_call(pair)
            if vocabulary.OUTAGE.search(str(change.a or change.b)):
                explained_by = NO_ORIGINS  # no argument explains that
        elif not explained_by and not a.input:
            explained_by = self._behind_value(pair, failure.changes)
        weighty = explained_by & state.log.at_least(Weight.MINOR)
        origins = state.log.add(failure, STEP_CAUSES[a.kind].error, weighty)
        # The model never learns of a retry that the application made by itself.
        callers = [{step.caller for step in side} for side in (pair.attempts_a, pair.attempts_b)]
        if not (is_retried and failure_of(a) == failure_of(b) and max(map(len, callers)) == 1):
            state.output_origins[pair] |= origins
        return explained_by

    def _log_result(self, pair: StepPair, changes: list[Change], explained_by: OriginSet) -> None:
        state, log, step = self._state, self._state.log, pair.step
        words, causes = changed_words(changes), STEP_CAUSES[step.kind]
        are_new_ids = state.effects.is_write(step) and all(map(_is_other_id, changes))
        is_incidental = is_call(step) and (are_new_ids or self._is_poll(pair))
        weight = Weight.MINOR if is_incidental else Weight.MAJOR
        if pair in self._equivalent_calls and not self._inner_origins[pair]:
            arguments = TaintIndex()
            arguments.add(self._equivalent_calls[pair], state.input_origins[pair])
            if rest := [c for c in changes if not arguments.explaining(changed_words([c]))]:
                explained_by, changes = NO_ORIGINS, rest
        revised = self._revised_passages(pair, changes)
        if revised:
            explained_by, changes = NO_ORIGINS, revised + [c for c in changes if c not in revised]
        if step.kind == "state" or (step.kind == "guardrail" and step.input is None):
            explained_by, weight = explained_by or self._behind_value(pair, changes), self._weight()
        explained_by = (
            explained_by
            or self._races.explaining(pair, changes)
            or log.written.explaining(distinctive(words))
        )
        log.escalate(explained_by)
        has_arguments = all(span.input is not None for _, span in state.sides(pair))
        is_same_call = has_arguments and not explained_by and not revised
        reason = causes.output_reason if is_same_call or not is_call(step) else Reason.RESULT
        if is_same_call and is_call(step) and self._has_renamed_arguments(pair):
            reason = Reason.CASE_DATA
        difference = Difference(pair, step.label, changes, reason, weight, is_action=True)
        origins = log.add(difference, causes.output, explained_by)
        state.output_origins[pair] |= origins
        if difference.cause and are_new_ids:
            self._new_ids |= origins
        if step.kind == "state":
            log.written.add(words, origins)

    def _revised_passages(self, pair: StepPair, changes: list[Change]) -> list[Change]:
        """Another query explains other hits, but not another figure in the same hit."""
        asked = self._reworded_queries.get(pair)
        if asked is None or self._inner_origins[pair]:
            return []
        return [
            change
            for change in filter(is_edited_passage, changes)
            if all(map(set.isdisjoint, changed_words([change]), asked))
        ]

    def _visit_extra_step(self, pair: StepPair) -> None:
        state, log = self._state, self._state.log
        [(run, step)] = state.sides(pair)
        side = int(run is state.b)
        name = "input" if step.input is not None else "output"
        text = getattr(step, name)
        changes = [one_sided((name,), step.error if text is None else parse_payload(text), side)]
        explained_by = self._behind_call(pair) or state.behind_parent_tool(pair)
        if not explained_by and step.caller is None:
            explained_by = (
                state.behind_previous_step()
                or log.at_least(Weight.MAJOR)
                or log.changed.explaining(changed_words(changes))
            )
            log.escalate(explained_by)
        cause: Cause = "guardrail" if step.kind == "guardrail" and step.error else "control_flow"
        difference = Difference(
            pair, step.label, changes, Reason.EXTRA_STEP, is_action=True, only_in=run.title
        )
        origins = log.add(difference, cause, explained_by)
        state.input_origins[pair] = state.output_origins[pair] = origins
        result = words_in(parse_payload(step.output or ""))
        log.changed.add((set(), result) if side else (result, set()), origins)
        if state.effects.is_write(step):
            log.written.add(changed_words(changes), origins)
            log.led_to_write |= origins

    def _has_renamed_arguments(self, pair: StepPair) -> bool:
        keys = {run.key(step, "input") for run, step in self._state.sides(pair)}
        return bool(self._state.differ.renamed) and len(keys) > 1

    def _is_poll(self, pair: StepPair) -> bool:
        """Whether one run repeated the call until it had the other's result."""
        for (run, step), (other_run, other) in permutations(self._state.sides(pair)):
            following = run.steps[step.seq : (step.seq or 0) + _POLLS]
            for later in (s for s in following if s.title == step.title):
                is_repeat = run.key(later, "input") == run.key(step, "input")
                if self._state.pair_of[later].is_in_both or not is_repeat:
                    break
                if run.key(later, "output") == other_run.key(other, "output"):
                    return True
        return False

    def _behind_call(self, pair: StepPair) -> OriginSet:
        """The origins behind the model's replies, if they differ in a call of this tool."""
        state, origins = self._state, NO_ORIGINS
        for run, step in state.sides(pair):
            if (caller := run.caller(step)) is not None:
                differences = state.log.at(state.pair_of[caller])
                if any(called_tool(c) == step.title for d in differences for c in d.changes):
                    origins |= state.behind_output(caller)
        return origins

    def _behind_value(self, pair: StepPair, changes: list[Change]) -> OriginSet:
        """The origins that a value chosen by the application visibly or directly follows from."""
        state = self._state
        return (
            self._races.explaining(pair, changes)
            or state.log.changed.explaining(changed_words(changes))
            or state.behind_parent_tool(pair)
            or (state.behind_previous_step() if pair.step.caller is None else NO_ORIGINS)
        )

    def _weight(self) -> Weight:
        """The application may have derived its value from an earlier origin, with no trace."""
        return Weight.MINOR if self._state.log.at_least(Weight.MAJOR) else Weight.MAJOR


def _is_other_query(change: Change) -> bool:
    """Other words, and no other id or figure, which would ask for another thing."""
    is_prose = all(isinstance(side, str) and " " in side for side in (change.a, change.b))
    is_query = len(change.path) == 1 or vocabulary.QUERY_KEY.fullmatch(str(change.path[-1]))
    words = set.union(*changed_words([change]))
    return is_prose and bool(is_query) and all(map(str.isalpha, words))


def _is_other_id(change: Change) -> bool:
    return str(change.path[-1]).lower().endswith("id") and is_id(change.a) and is_id(change.b)
