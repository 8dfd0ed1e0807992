"""Two runs side by side: each step with its counterpart, or alone if the other run lacks it."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from agentrr.compare.align.aligner import Aligner
from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.decision.failures import failed
from agentrr.model import Span

_MOST_FAILING = 64  # failed calls of one tool that wait for a retry


@dataclass(eq=False)
class StepPair:
    """Each side lists a call's attempts: none, one, or failures and their retry."""

    attempts_a: list[Span] = field(default_factory=list)
    attempts_b: list[Span] = field(default_factory=list)

    @property
    def a(self) -> Span | None:
        return self.attempts_a[-1] if self.attempts_a else None

    @property
    def b(self) -> Span | None:
        return self.attempts_b[-1] if self.attempts_b else None

    @property
    def step(self) -> Span:
        return (self.attempts_b or self.attempts_a)[-1]

    @property
    def labels(self) -> tuple[str | None, str | None]:
        return self.a.step if self.a else None, self.b.step if self.b else None

    def on(self, side: int) -> Span | None:
        """Side 0 is run a, and side 1 run b."""
        return self.b if side else self.a

    @property
    def is_in_both(self) -> bool:
        return bool(self.attempts_a and self.attempts_b)


def align_steps(a: IndexedRun, b: IndexedRun) -> list[StepPair]:
    """In b's order, with each step that only a has after the one that it follows there."""
    partner = Aligner(a, b).align()
    retried = _group_retries(a, partner) | _group_retries(b, partner)
    folded = {step for attempts in retried.values() for step in attempts[1:]}
    following: dict[Span | None, list[StepPair]] = {}
    last = None
    for step in a.steps:
        if step in partner:
            last = max(partner[step], last or partner[step], key=lambda other: other.pos)
        elif step not in folded:
            following.setdefault(last, []).append(StepPair([step], []))
    pairs = following.get(None, [])
    for step in b.steps:
        if step not in folded:
            other = partner.get(step)
            in_b = retried.get(step, [step])
            pairs.append(StepPair([] if other is None else retried.get(other, [other]), in_b))
            pairs += following.get(step, [])
    return pairs


def _group_retries(run: IndexedRun, partner: dict[Span, Span]) -> dict[Span, list[Span]]:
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
