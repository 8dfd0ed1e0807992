"""Why it went differently: work back from the changed write or decision to the origin behind it.

An origin is a suspect unless it is only wording or ordinary variation. A suspect whose changed
values were taken up comes first. With no suspect, the cause is the reply itself.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.divergence import Divergence
from agentrr.compare.causes.ranking import rank
from agentrr.compare.causes.state import AttributionState
from agentrr.compare.causes.uptake import Uptake, Use
from agentrr.compare.causes.variation import Variation, VariesElsewhere
from agentrr.compare.differences import BY_THE_MODEL, OUTCOME, Cause, Difference, OriginSet, Reason
from agentrr.decision.compare import DecisionDiff
from agentrr.decision.writes import hands_to_person
from agentrr.diff import vocabulary, weights
from agentrr.diff.fields import Change
from agentrr.diff.messages import called_tool
from agentrr.diff.weights import Weight
from agentrr.diff.wording import is_targeted_edit, states_other_facts
from agentrr.text.words import word_list

# What the model or the application did with a conversation. Once the user's words differ, these
# differ as a matter of course.
_FOLLOW_THE_USER = (*BY_THE_MODEL, "context", "control_flow")


class Strength(StrEnum):
    STRONG = "strong"  # its changed values turn up in the write or the answer
    MODERATE = "moderate"  # it is the only change that could matter
    WEAK = "weak"  # there are others as good, or the user's wording differs too
    NONE = "none"  # the recordings do not show why


@dataclass(frozen=True)
class Explanation:
    ranked: list[Difference]  # the likely cause, and then the other origins
    strength: Strength = Strength.NONE
    uses: list[Use] = field(default_factory=list)
    is_reworded: bool = False  # the user put things another way


def explain(
    state: AttributionState,
    decision: DecisionDiff,
    write: Divergence | None,
    behind: OriginSet,
    elsewhere: VariesElsewhere | None,
) -> Explanation:
    """`behind` holds the origins that reached the decision. Marks wording and variation as such."""
    uptake = Uptake(state, decision, write)
    refused = {origin for origin in state.log.origins if _is_refusal(state, origin)}
    uses = {o: [] if o in refused else _uses(uptake, o) for o in state.log.origins}
    is_reworded = _demote_wording(state, uses)
    variation = Variation(state.log.origins, state.b.steps, is_reworded, elsewhere)
    for origin in state.log.origins:
        ordinary = {id(c) for c in origin.changes if variation.is_ordinary(origin, c)}
        origin.changes.sort(key=lambda change: id(change) in ordinary and not uses[origin])
        origin.is_ordinary = not uses[origin] and 0 < len(ordinary) == len(origin.changes)
        origin.is_suspect = bool(uses[origin]) or (
            origin not in refused and _may_matter(origin, is_reworded)
        )
    if decision.changed is False:
        return Explanation([], is_reworded=is_reworded)

    deeds = [step for side in (decision.a, decision.b) if side for step in side.steps]
    if decision.by_writes:
        deeds = [write.step] if write else []
    last = max((state.order[state.pair_of[step]] for step in deeds), default=None)
    ranked = [
        o
        for o in rank(state.log, state.log.origins, behind, variation)
        if _precedes(state, o, last, decision)
    ]
    suspects = [o for o in ranked if o.is_suspect]
    suspects.sort(key=lambda origin: _by_evidence(state, origin, uses[origin]))
    for origin in suspects[: weights.ASKED_OF_STORE]:
        if uses[origin] or not origin.changes:
            break
        origin.is_ordinary = all(
            variation.is_ordinary(origin, c) or variation.varies_elsewhere(origin, c)
            for c in origin.changes
        )
        if not origin.is_ordinary:
            break
    suspects = [origin for origin in suspects if not origin.is_ordinary]
    if decision.changed is None:  # yet a real cause of a changed answer is worth naming
        suspects = [o for o in suspects if o.origins & behind and (uses[o] or not is_reworded)]
    elif is_reworded and write and hands_to_person(write.step.title) and decision.by_writes:
        pass  # a user who insists is handed over, so the reply that does so is not to blame
    elif not suspects or (is_reworded and _is_model_in_conversation(state, suspects[0])):
        reply = _blame_reply(state, decision, write, suspects[0] if suspects else None)
        suspects = [reply, *suspects] if reply else ranked[:1]
    if not suspects:
        return Explanation([], is_reworded=is_reworded)
    lead = suspects[0]
    lead.is_suspect = True
    has_rivals = suspects[1:] or (lead.reason is Reason.CASE_DATA and lead.changes[1:])
    strength = Strength.WEAK if is_reworded or has_rivals else Strength.MODERATE
    if used := uses.get(lead, []):
        values = {use.value for use in used}
        others = (use for origin in suspects[1:] for use in uses.get(origin, ()))
        is_rivalled = any(use.side >= used[0].side and use.value not in values for use in others)
        # A refusal quotes the case's figures, whatever made the model refuse.
        if lead.reason is Reason.CASE_DATA and not any(use.is_acted_on for use in used):
            is_rivalled |= bool(suspects[1:])
        strength = Strength.WEAK if is_rivalled else Strength.STRONG
    elif lead.cause in BY_THE_MODEL and _is_the_deed(state, lead, write):
        strength = Strength.NONE
    return Explanation(list(dict.fromkeys(suspects + ranked)), strength, used, is_reworded)


def _is_refusal(state: AttributionState, origin: Difference) -> bool:
    """A call with other arguments that was refused changed nothing, unlike an outage."""
    if origin.cause != "tool_error" or origin.pair is None or origin.pair.step.kind == "llm":
        return False
    arguments = {run.key(step, "input") for run, step in state.sides(origin.pair)}
    is_outage = any(vocabulary.OUTAGE.search(str(c.a or c.b)) for c in origin.changes)
    return len(arguments) > 1 and not is_outage and not state.differ.renamed


def _uses(uptake: Uptake, origin: Difference) -> list[Use]:
    """Also puts first the changes that were taken up."""
    is_mended = origin.cause == "tool_error" and origin.weight is not Weight.MAJOR
    if origin.cause in _FOLLOW_THE_USER or origin.reason is Reason.PARTICULARS or is_mended:
        return []
    is_prose = origin.cause == "input" and _is_text(origin)
    found = [(uptake.user_uses(c) if is_prose else uptake.uses(c), c) for c in origin.changes]
    if origin.reason is Reason.CASE_DATA:
        found = [([use for use in uses if uptake.tells_cases_apart(use)], c) for uses, c in found]
    found.sort(key=lambda item: not any(use.side for use in item[0]) if item[0] else 2)
    origin.changes = [change for _, change in found]
    return [use for uses, _ in found for use in uses]


def _is_text(origin: Difference) -> bool:
    """A bare "AB-12" or "ok" is a sentence too, where the other run's user spelled one out."""
    for change in origin.changes:
        sides = [side for side in (change.a, change.b) if side is not None]
        is_sentence = [
            isinstance(side, str) and (" " in side or vocabulary.FILLER.issuperset(word_list(side)))
            for side in sides
        ]
        if not (any if origin.reason is Reason.USER_MESSAGE else all)(is_sentence):
            return False
    return True


def _demote_wording(state: AttributionState, uses: dict[Difference, list[Use]]) -> bool:
    """A user's words are wording, unless a value in them was used or they were plainly edited."""
    said = [
        origin
        for origin in state.log.origins
        if origin.cause == "input" and origin.reason is not Reason.PARTICULARS and _is_text(origin)
    ]
    changes = [change for origin in said for change in origin.changes]
    distinct = {(change.a, change.b) for change in changes}
    if len(distinct) == 1 and states_other_facts(changes[0]):
        return False
    if all(is_targeted_edit(change, by_any_word=False) for change in changes):
        return False
    for origin in said:
        if not uses[origin]:
            origin.weight = Weight.WORDING
    return any(origin.weight is Weight.WORDING for origin in said)


def _precedes(
    state: AttributionState, origin: Difference, last: int | None, decision: DecisionDiff
) -> bool:
    """Nothing after a write explains it. Of the call itself, only a failure or its arguments do."""
    if last is None or origin.pair is None:
        return last is None or origin.step != OUTCOME
    at = state.order[origin.pair]
    return at < last or (at == last and not (decision.by_writes and origin.cause == "tool_result"))


def _may_matter(origin: Difference, is_reworded: bool) -> bool:
    if origin.weight is Weight.WORDING or origin.is_ordinary:
        return False
    if not is_reworded or any(change.op == "cut" for change in origin.changes):
        return True
    if origin.cause == "tool_error":
        return origin.weight is Weight.MAJOR
    return origin.cause not in _FOLLOW_THE_USER


def _by_evidence(state: AttributionState, origin: Difference, uses: list[Use]) -> tuple[int, ...]:
    """Lower is better. A changed world comes before the data that any other customer would have."""
    if not uses:
        return 2, origin.reason is Reason.CASE_DATA, 0
    in_b = any(use.side for use in uses)
    is_id = any(use.is_acted_on for use in uses)  # then the step that brought it in comes first
    at = state.order.get(origin.pair, -1) if is_id else len(state.order)
    return not in_b, origin.reason is Reason.CASE_DATA, at


def _is_model_in_conversation(state: AttributionState, origin: Difference) -> bool:
    """Two models part at every turn of a conversation, so the action says more than the name."""
    return origin.cause == "model_version" and len(state.b.user_messages) > 1


def _asking_pair(state: AttributionState, write: Divergence) -> StepPair:
    run = state.b if write.b else state.a
    return state.pair_of[run.caller(write.step) or write.step]


def _is_the_deed(state: AttributionState, origin: Difference, write: Divergence | None) -> bool:
    deeds = (state.deciding, None, *([_asking_pair(state, write)] if write else []))
    return origin.pair in deeds or origin.cause == "reply"


def _blame_reply(
    state: AttributionState,
    decision: DecisionDiff,
    write: Divergence | None,
    model: Difference | None,
) -> Difference | None:
    """Make an origin of the reply that asked for the write, or that gave the decision."""
    if write is None or not decision.by_writes:
        steps = (step for side in (decision.b, decision.a) if side for step in side.steps)
        callers = (state.b.caller(s) if s in state.b.steps else state.a.caller(s) for s in steps)
        pairs = [state.deciding or next((state.pair_of[c] for c in callers if c), None), None]
        found = next((d for pair in pairs for d in state.log.at(pair)[-1:]), None)
        if found is None or found.cause not in (None, *BY_THE_MODEL, "control_flow"):
            return None
        cause: Cause = "model_version" if model else "reply"
        return found if found.cause and not model else state.log.promote(found, cause)
    pair, tool = _asking_pair(state, write), write.step.title
    is_asked = pair.step.kind == "llm"
    prefix = ("calls", tool) if is_asked else ("input",)
    changes = [Change((*prefix, *c.path[1:]), c.a, c.b, c.op) for c in write.changes]
    runs = (state.a, write.a), (state.b, write.b)
    a, b = ((run.caller(step) or step).label if step else None for run, step in runs)
    reason = Reason.CALL_ARGUMENTS if a and b else Reason.EXTRA_CALLS
    cause = "tool_args" if a and b else "reply" if is_asked else "control_flow"
    blamed = Difference(pair, str(b or a), changes, reason, is_action=True, tools=(tool,))
    blamed.own_labels = a, b
    blamed.only_in = None if a and b else (state.b if b else state.a).title
    found = next(
        (d for d in state.log.at(pair) if any(c.path[0] == prefix[0] for c in d.changes)), None
    )
    if found is not None and found.cause is not None:  # an origin already, so it keeps its place
        blamed, cause = found, found.cause
        blamed.own_labels = a, b
    else:
        others = found.changes if found else []
        blamed.changes += [c for c in others if c.path[0] != prefix[0] or called_tool(c) != tool]
        state.log.replace(found, blamed)
    state.log.promote(blamed, "model_version" if model else cause)
    state.input_origins[state.pair_of[write.step]] |= blamed.origins
    return blamed
