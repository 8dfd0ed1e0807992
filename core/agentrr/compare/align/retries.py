"""Fold a failed call and its retry into one step, so that the extra attempt shifts nothing."""

from collections.abc import Hashable

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.decision.failures import failed
from agentrr.model import Span

_MOST_FAILING = 64  # failed calls of one tool that wait for a retry


def group_retries(run: IndexedRun, partner: dict[Span, Span]) -> dict[Span, list[Span]]:
    """Fold each failure that only this run has into one pair with its retry."""
    groups: list[list[Span]] = []
    failing: dict[Hashable, list[list[Span]]] = {}
    for step in run.steps:
        if step.kind in ("llm", "tool", "retrieval") and (failed(step) or failing):
            call = step.history if step.kind == "llm" else step.title
            key = run.parent_tool.get(step), step.kind, call
            waiting = failing.pop(key, [])
            attempts = _retried(run, step, waiting, partner)
            if attempts is None:
                groups.append(attempts := [])
            attempts.append(step)
            waiting = [other for other in waiting[-_MOST_FAILING:] if other is not attempts]
            if waiting or failed(step):
                failing[key] = waiting if not failed(step) else [*waiting, attempts]
    folded = {}
    for attempts in groups:
        paired = next((step for step in attempts if step in partner), None)
        if paired is not None and len(attempts) > 1:
            first, then = run.caller(attempts[0]), run.caller(paired)
            if first is not None and first not in partner and then in partner and then is not None:
                # The turn that asks again is the extra one.
                _replace_in_pairing(partner, then, first)
            _replace_in_pairing(partner, paired, attempts[0])
            folded[attempts[0]] = attempts
    return folded


def _retried(
    run: IndexedRun, step: Span, groups: list[list[Span]], partner: dict[Span, Span]
) -> list[Span] | None:
    """The failures that this step tries again: the same call, or a mended one a turn later."""
    groups = [c for c in groups if step not in partner or not any(s in partner for s in c)]
    same = (c for c in groups if run.key(c[-1], "input") == run.key(step, "input"))
    caller = run.caller(step)
    before = run.previous_call.get(caller) if caller else None
    corrected = (c for c in groups if before is not None and c[-1].caller == before.pos)
    return next(same, None) or next(corrected, None)


def _replace_in_pairing(partner: dict[Span, Span], old: Span, new: Span) -> None:
    other = partner.pop(old)
    partner[other], partner[new] = new, other
