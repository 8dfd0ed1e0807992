"""Turn an origin into two fork plans: one with the good run's value, one with the bad run's.

A tool's result or error is given by its stand-in. A model's reply is given by the server at that
turn: the good run's if it is swapped, and else the bad run's. A prompt, a user message or a tool's
description is replaced in each request on its way upstream, whichever version the agent has now. A
parameter or the model is set in each request, and a changed snapshot is asked for by name.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from rapidfuzz.distance import Postfix, Prefix

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import BY_THE_MODEL, Difference, Reason
from agentrr.diff.fields import Change
from agentrr.experiments.confirm.same_case import Suspicion
from agentrr.experiments.fork.plan import (
    BORROWED,
    EDITED,
    ForkPlan,
    ParameterEdit,
    RequestEdit,
    TextEdit,
    with_answer,
    with_field,
)
from agentrr.model import Json, Span
from agentrr.model.paths import Keys, format_path, select
from agentrr.replay.matching.recorded_calls import why_unservable
from agentrr.replay.server.answers import RecordedAnswer
from agentrr.text.structure import parse_payload

_CONTEXT = 40  # characters that tell where in a text a change belongs


@dataclass(frozen=True, eq=False)
class OriginSwap:
    origin: Difference
    step: Span  # of the bad run, where the origin enters
    good: ForkPlan
    bad: ForkPlan = field(default_factory=ForkPlan)
    one_field: tuple[Keys, Json] | None = None  # of the step's result, with the good run's value


def name_of(origin: Difference) -> str:
    """Its step, or its field where a case's own data is swapped field by field."""
    is_field = origin.reason is Reason.CASE_DATA and len(origin.changes) == 1
    return format_path(origin.changes[0].path, origin.step) if is_field else origin.step


def swaps_for(suspicion: Suspicion) -> tuple[list[OriginSwap], list[tuple[Difference, str]]]:
    """The origins that can be swapped, the likeliest first, and the others with the reason."""
    comparison = suspicion.comparison
    ranked = [comparison.decisive, *comparison.suspects] if comparison.decisive else []
    swaps, fixed = [], []
    for origin in ranked:
        try:
            swaps += _field_swaps(origin, suspicion) or [_swap(origin, suspicion)]
        except ValueError as reason:
            fixed.append((origin, str(reason)))
    # Another customer's data turns many a decision, so all else is tried first.
    return sorted(swaps, key=lambda swap: swap.origin.reason is Reason.CASE_DATA), fixed


def plan_for(swaps: Sequence[OriginSwap], chosen: Collection[OriginSwap], live: bool) -> ForkPlan:
    """The plan that swaps `chosen`. A live model starts at the same step in every such plan."""
    plan = ForkPlan(keeps_prefix=False)
    for swap in swaps:
        side = swap.good if swap in chosen else swap.bad
        kept = plan.answers
        plan.answers = kept | side.answers if swap in chosen else side.answers | kept
        plan.edits += side.edits
        if swap.one_field and swap in chosen:
            step = plan.answers[swap.step].step if swap.step in plan.answers else swap.step
            edited = with_answer(step, output=with_field(step.output, *swap.one_field))
            plan.answers[swap.step] = RecordedAnswer(edited, EDITED)
    if live:
        plan.live_from = min((swap.step for swap in swaps), key=lambda step: step.pos)
    return plan


def _field_swaps(origin: Difference, suspicion: Suspicion) -> list[OriginSwap]:
    """For a result about the case: all of another customer's order would show nothing."""
    pair = origin.pair
    if not (origin.cause == "tool_result" and pair and pair.a and pair.b):
        return []
    if not suspicion.names_case(pair.b):
        return []
    good, swaps = parse_payload(suspicion.good.spans[pair.a.pos].output or ""), []
    for change in origin.changes:
        keys = change.path[1:]
        values = [value for _, value in select(good, keys)]
        if change.path[:1] != ("output",) or not keys or len(values) != 1:
            return []
        try:
            with_field(pair.b.output, keys, values[0])
        except ValueError:
            return []
        part = replace(origin, changes=[change], reason=Reason.CASE_DATA)
        swaps.append(OriginSwap(part, pair.b, ForkPlan(), one_field=(keys, values[0])))
    return swaps


def _swap(origin: Difference, suspicion: Suspicion) -> OriginSwap:
    pair, comparison = origin.pair, suspicion.comparison
    if origin.step == "input":
        first = next((step for step in comparison.b.steps if step.kind == "llm"), None)
        if first is not None:
            return _in_requests(origin, first, suspicion)
    if pair is None or origin.cause in ("order", "state", "guardrail", "control_flow"):
        raise ValueError("it is the agent's own doing")
    if origin.cause in ("tool_result", "tool_error") and pair.is_in_both:
        if problem := why_unservable(pair.attempts_a[0]):
            raise ValueError(problem)
        # A retry that mended a failure is swapped whole: the first attempt is what differs.
        at = 0 if origin.cause == "tool_error" else -1
        step, taken = pair.attempts_b[at], suspicion.good.spans[pair.attempts_a[at].pos]
        if origin.cause == "tool_result" and suspicion.names_case(step):
            origin = replace(origin, reason=Reason.CASE_DATA)
        return OriginSwap(origin, step, ForkPlan({step: RecordedAnswer(taken, BORROWED)}))
    if origin.cause in BY_THE_MODEL:
        return _in_reply(origin, pair, suspicion)
    if pair.b is None:
        raise ValueError("the bad run has no such step")
    return _in_requests(origin, pair.b, suspicion)


def _in_reply(origin: Difference, pair: StepPair, suspicion: Suspicion) -> OriginSwap:
    pairs = suspicion.comparison.pairs
    if pair.step.kind != "llm":
        raise ValueError("the agent's own code chose these arguments")
    # A turn that only one run has is paired with the other run's next turn.
    later = [other for other in pairs[pairs.index(pair) :] if other.step.kind == "llm"]
    good_turns, bad_turns = [r.a for r in later if r.a], [r.b for r in later if r.b]
    if not good_turns or not bad_turns:
        raise ValueError("the other run has no such turn")
    good, bad = suspicion.good.spans[good_turns[0].pos], bad_turns[0]
    asked = [call.name for call in (*good.calls, *bad.calls) if call.name]
    if not bad.calls and not good.calls and bad is bad_turns[-1]:
        raise ValueError("it is the answer itself, so swapping it would show nothing")
    if suspicion.is_other_case and any(map(suspicion.comparison.effects.writes, asked)):
        raise ValueError("it asks for another case's write, so swapping it would show nothing")
    if problem := why_unservable(good) or why_unservable(bad):
        raise ValueError(problem)
    borrowed = ForkPlan({bad: RecordedAnswer(good, BORROWED)})
    return OriginSwap(origin, bad, borrowed, ForkPlan({bad: RecordedAnswer(bad)}))


def _in_requests(origin: Difference, step: Span, suspicion: Suspicion) -> OriginSwap:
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
            good, bad = _fragments(change, suspicion)
            sides = [TextEdit(bad, good), TextEdit(good, bad)]
        swap.good.edits.append(sides[0])
        swap.bad.edits.append(sides[1])
    if not swap.good.edits:
        raise ValueError("a request cannot choose a fingerprint or a region")
    return swap


def _fragments(change: Change, suspicion: Suspicion) -> tuple[str, str]:
    """The part that differs in two texts, with enough context to find it, and no masked noise."""
    good, bad = change.a, change.b
    if change.op not in ("changed", "cut") or not isinstance(good, str) or not isinstance(bad, str):
        raise ValueError("only changed text can be swapped in a request")
    if (good := suspicion.renamed(good)) == bad:
        raise ValueError("it only says whose case this is")
    start = Prefix.similarity(good, bad)
    end = Postfix.similarity(good[start:], bad[start:])
    before = good[:start][-_CONTEXT:].rpartition("\u27e9")[2]
    after = good[len(good) - end :][:_CONTEXT].partition("\u27e8")[0]
    first, second = (before + text[start : len(text) - end] + after for text in (good, bad))
    if "\u27e8" in first + second or not first or not second:
        raise ValueError("the changed text cannot be told from the noise round it")
    return first, second
