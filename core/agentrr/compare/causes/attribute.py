"""Visit the aligned steps in order of time, and tell origins from effects."""

from collections import defaultdict

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair
from agentrr.compare.align.reorders import find_reorders
from agentrr.compare.causes.model_steps import ModelSteps
from agentrr.compare.causes.races import Races
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.causes.tool_steps import ToolSteps
from agentrr.compare.differences import INPUT, NO_ORIGINS, OUTCOME, Difference, OriginSet, Reason
from agentrr.diff.ignores import Place
from agentrr.diff.requests import same_recorder
from agentrr.diff.weights import Weight
from agentrr.diff.wording import changed_words
from agentrr.model import gaps
from agentrr.text.jsontext import is_cut


def attribute(state: AttributionState, decision_changed: bool) -> OriginSet:
    """Fill the state's log with every difference, and return the origins behind the outcome."""
    races = Races(state, find_reorders(state.pairs, state.a, state.b))
    models, tools = ModelSteps(state, races), ToolSteps(state, races)
    ending_at = _endings(state)
    _visit_input(state)
    for pair in state.pairs:
        races.visit(pair)
        if pair.step.kind == "llm":
            models.visit(pair)
        else:
            tools.visit_input(pair)
        for ended in ending_at[pair]:
            if ended.step.kind != "llm":
                tools.visit_output(ended)
            tools.pass_up(ended)
            state.last_ended = ended
    return _visit_outcome(state, races, decision_changed)


def _endings(state: AttributionState) -> dict[StepPair, list[StepPair]]:
    """The pairs that end at each pair: a tool's result comes after all that ran inside it."""
    last_inside = dict(state.order)
    depth = dict.fromkeys(state.pairs, 0)
    for run in (state.a, state.b):
        for step in reversed(run.nesting):
            pair, tool = state.pair_of[step], state.pair_of[run.parent_tool[step]]
            last_inside[tool] = max(last_inside[tool], last_inside[pair])
            depth[pair] = max(depth[pair], run.nesting[step])
    ending_at: dict[StepPair, list[StepPair]] = defaultdict(list)
    for pair in sorted(
        state.pairs, key=lambda pair: (depth[pair], state.order[pair]), reverse=True
    ):
        ending_at[state.pairs[last_inside[pair]]].append(pair)
    return ending_at


def _visit_input(state: AttributionState) -> None:
    """Compare the runs' own inputs, unless the first model call shows them anyway."""
    a, b = state.a.run, state.b.run
    if a.input is None or b.input is None or not same_recorder(a.spans[0], b.spans[0]):
        return
    call = next((step for step in state.b.steps if step.history is not None), None)
    if call is not None and call.history is not None:
        texts = [message.text for message in call.history.messages()]
        if call is state.pairs[0].b or b.input in texts:
            return
    cut = gaps.CUT_INPUT in a.gaps, gaps.CUT_INPUT in b.gaps
    if changes := state.differ.payloads(a.input, b.input, Place((), (INPUT,)), cut):
        state.log.add(Difference(None, INPUT, changes, Reason.INPUT), "input")


def _visit_outcome(state: AttributionState, races: Races, decision_changed: bool) -> OriginSet:
    """Log a changed outcome, unless it is just the last reply again."""
    log, a, b = state.log, state.a.run.outcome, state.b.run.outcome
    if a is None or b is None:
        a, b = _outcome_hash(state.a), _outcome_hash(state.b)
    if a is None or b is None:
        return NO_ORIGINS
    calls = state.a.answering_call, state.b.answering_call
    if all(calls) and (origins := OriginSet.union(map(state.behind_output, calls))):
        return origins
    changes = state.differ.payloads(a, b, Place((), (OUTCOME,)), (is_cut(a), is_cut(b)))
    if not changes:
        return NO_ORIGINS
    words, last = changed_words(changes), state.last_ended
    weighty = log.at_least(Weight.MINOR if decision_changed else Weight.WORDING)
    carried = log.changed.explaining(words)
    if decision_changed and not carried & weighty:
        log.escalate(carried, Weight.MAJOR)
    log.quoted |= log.changed.quoted(words)
    explained_by = carried or (last and races.explaining(last, changes)) or weighty
    reason = Reason.OUTCOME if explained_by else Reason.OUTCOME_ALONE
    weight = Weight.MAJOR if decision_changed else Weight.WORDING
    is_lost_reply = last and last.step.kind == "llm" and gaps.NO_OUTPUT in last.step.gaps
    difference = Difference(None, OUTCOME, changes, reason, weight)
    return log.add(difference, "sampling" if is_lost_reply else "control_flow", explained_by)


def _outcome_hash(indexed: IndexedRun) -> str | None:
    spans = reversed(indexed.run.spans)
    return next((span.output_digest for span in spans if span.kind == "outcome"), None)
