"""The two runs side by side, one row for each pair of steps and each step that one run lacks."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from agentrr.compare.align.aligner import Aligner
from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.model.run import Span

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

    @property
    def is_pair(self) -> bool:
        return bool(self.attempts_a and self.attempts_b)


def side_by_side(a: IndexedRun, b: IndexedRun) -> list[StepPair]:
    """In b's order, with each step that only a has after the one that it follows there."""
    partner = Aligner(a, b).align()
    attempts = _attempts(a, partner) | _attempts(b, partner)
    folded = {step for chain in attempts.values() for step in chain[1:]}
    following: dict[Span | None, list[StepPair]] = {}
    last = None
    for step in a.steps:
        if step in partner:
            last = max(partner[step], last or partner[step], key=lambda other: other.pos)
        elif step not in folded:
            following.setdefault(last, []).append(StepPair([step], []))
    rows = following.get(None, [])
    for step in b.steps:
        if step not in folded:
            other = partner.get(step)
            own = attempts.get(step, [step])
            rows.append(StepPair([] if other is None else attempts.get(other, [other]), own))
            rows += following.get(step, [])
    return rows


def _attempts(side: IndexedRun, partner: dict[Span, Span]) -> dict[Span, list[Span]]:
    """Fold each failure that only this run has into one row with its retry."""
    chains: list[list[Span]] = []
    failing: dict[Hashable, list[list[Span]]] = {}
    for step in side.steps:
        if step.kind in ("llm", "tool", "retrieval") and (step.error is not None or failing):
            key = (
                side.owner.get(step),
                step.kind,
                step.history if step.kind == "llm" else step.title,
            )
            open_ = failing.pop(key, [])
            chain = _retried(side, step, open_, partner)
            if chain is None:
                chains.append(chain := [])
            chain.append(step)
            open_ = [other for other in open_[-_MOST_FAILING:] if other is not chain]
            if open_ or step.error is not None:
                failing[key] = open_ + [chain] * (step.error is not None)
    folded = {}
    for chain in chains:
        paired = next((step for step in chain if step in partner), None)
        if paired is not None and len(chain) > 1:
            first, then = side.caller(chain[0]), side.caller(paired)
            if first is not None and first not in partner and then in partner and then is not None:
                _move(partner, then, first)  # the turn that asks again is the extra one
            _move(partner, paired, chain[0])
            folded[chain[0]] = chain
    return folded


def _retried(
    side: IndexedRun, step: Span, chains: list[list[Span]], partner: dict[Span, Span]
) -> list[Span] | None:
    """The failures that this step tries again: the same call, or a mended one a turn later."""
    chains = [c for c in chains if step not in partner or not any(s in partner for s in c)]
    same = (c for c in chains if side.key(c[-1], "input") == side.key(step, "input"))
    caller = side.caller(step)
    before = side.previous.get(caller) if caller else None
    corrected = (c for c in chains if before is not None and c[-1].caller == before.pos)
    return next(same, None) or next(corrected, None)


def _move(partner: dict[Span, Span], old: Span, new: Span) -> None:
    other = partner.pop(old)
    partner[other], partner[new] = new, other
