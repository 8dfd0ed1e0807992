"""Two runs side by side: each step with its counterpart, or alone if the other run lacks it."""

from dataclasses import dataclass, field

from agentrr.compare.align.aligner import Aligner
from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.retries import group_retries
from agentrr.model import Span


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
    retried = group_retries(a, partner) | group_retries(b, partner)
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
