"""Turn an origin into two fork plans: one with the good run's value, one with the bad run's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from rapidfuzz.distance import Postfix, Prefix

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import BY_THE_MODEL, Difference
from agentrr.compare.runs import Comparison
from agentrr.diff.fields import Change
from agentrr.experiments.fork.plan import BORROWED, ForkPlan, ParameterEdit, RequestEdit, TextEdit
from agentrr.model import Span
from agentrr.replay.matching.recorded_calls import why_unservable
from agentrr.replay.server.answers import RecordedAnswer

_CONTEXT = 40  # characters that tell where in a text a change belongs


@dataclass(frozen=True, eq=False)
class OriginSwap:
    origin: Difference
    step: Span  # of the bad run, where the origin enters
    good: ForkPlan
    bad: ForkPlan = field(default_factory=ForkPlan)


def swaps_for(comparison: Comparison) -> tuple[list[OriginSwap], list[tuple[Difference, str]]]:
    """The origins that can be swapped, the likeliest first, and the others with the reason."""
    ranked = [comparison.decisive, *comparison.suspects] if comparison.decisive else []
    swaps, fixed = [], []
    for origin in ranked:
        try:
            swaps.append(_swap(origin, comparison))
        except ValueError as reason:
            fixed.append((origin, str(reason)))
    return swaps, fixed


def plan_for(swaps: Sequence[OriginSwap], chosen: Collection[OriginSwap], live: bool) -> ForkPlan:
    """The plan that swaps `chosen`. A live model starts at the same step in every such plan."""
    plan = ForkPlan(keeps_prefix=False)
    for swap in swaps:
        side = swap.good if swap in chosen else swap.bad
        kept = plan.answers
        plan.answers = kept | side.answers if swap in chosen else side.answers | kept
        plan.edits += side.edits
    if live:
        plan.live_from = min((swap.step for swap in swaps), key=lambda step: step.pos)
    return plan


def _swap(origin: Difference, comparison: Comparison) -> OriginSwap:
    pair = origin.pair
    if origin.step == "input":
        first = next((step for step in comparison.b.steps if step.kind == "llm"), None)
        if first is not None:
            return _in_requests(origin, first)
    if pair is None or origin.cause in ("order", "state", "guardrail", "control_flow"):
        raise ValueError("it is the agent's own doing")
    if origin.cause in ("tool_result", "tool_error") and pair.is_in_both:
        if problem := why_unservable(pair.attempts_a[0]):
            raise ValueError(problem)
        # A retry that mended a failure is swapped whole: the first attempt is what differs.
        at = 0 if origin.cause == "tool_error" else -1
        step, taken = pair.attempts_b[at], pair.attempts_a[at]
        return OriginSwap(origin, step, ForkPlan({step: RecordedAnswer(taken, BORROWED)}))
    if origin.cause in BY_THE_MODEL:
        return _in_reply(origin, pair, comparison.pairs)
    if pair.b is None:
        raise ValueError("the bad run has no such step")
    return _in_requests(origin, pair.b)


def _in_reply(origin: Difference, pair: StepPair, pairs: Sequence[StepPair]) -> OriginSwap:
    if pair.step.kind != "llm":
        raise ValueError("the agent's own code chose these arguments")
    # A turn that only one run has is paired with the other run's next turn.
    later = [other for other in pairs[pairs.index(pair) :] if other.step.kind == "llm"]
    good_turns, bad_turns = [r.a for r in later if r.a], [r.b for r in later if r.b]
    if not good_turns or not bad_turns:
        raise ValueError("the other run has no such turn")
    good, bad = good_turns[0], bad_turns[0]
    if not bad.calls and not good.calls and bad is bad_turns[-1]:
        raise ValueError("it is the answer itself, so swapping it would show nothing")
    if problem := why_unservable(good) or why_unservable(bad):
        raise ValueError(problem)
    borrowed = ForkPlan({bad: RecordedAnswer(good, BORROWED)})
    return OriginSwap(origin, bad, borrowed, ForkPlan({bad: RecordedAnswer(bad)}))


def _in_requests(origin: Difference, step: Span) -> OriginSwap:
    """The agent's code may have either version by now, so both plans edit its requests."""
    swap = OriginSwap(origin, step, ForkPlan())
    names = {change.path[0] for change in origin.changes}
    for change in origin.changes:
        field = change.path[0]
        if field == "model" or (field == "response_model" and "model" not in names):
            sides: list[RequestEdit] = [ParameterEdit("model", v) for v in (change.a, change.b)]
        elif field == "params" and origin.pair and origin.pair.a:
            name, calls = str(change.path[1]), (origin.pair.a, step)
            sides = [ParameterEdit(name, (call.params or {}).get(name)) for call in calls]
        elif origin.cause == "model_version":
            continue
        else:
            good, bad = _fragments(change)
            sides = [TextEdit(bad, good), TextEdit(good, bad)]
        swap.good.edits.append(sides[0])
        swap.bad.edits.append(sides[1])
    if not swap.good.edits:
        raise ValueError("a request cannot choose a fingerprint or a region")
    return swap


def _fragments(change: Change) -> tuple[str, str]:
    """The part that differs in two texts, with enough context to find it, and no masked noise."""
    good, bad = change.a, change.b
    if change.op not in ("changed", "cut") or not isinstance(good, str) or not isinstance(bad, str):
        raise ValueError("only changed text can be swapped in a request")
    start = Prefix.similarity(good, bad)
    end = Postfix.similarity(good[start:], bad[start:])
    before = good[:start][-_CONTEXT:].rpartition("\u27e9")[2]
    after = good[len(good) - end :][:_CONTEXT].partition("\u27e8")[0]
    first, second = (before + text[start : len(text) - end] + after for text in (good, bad))
    if "\u27e8" in first + second or not first or not second:
        raise ValueError("the changed text cannot be told from the noise round it")
    return first, second
