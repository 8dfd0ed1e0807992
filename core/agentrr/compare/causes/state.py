"""What the visitors of one attribution pass share."""

from collections import defaultdict
from dataclasses import dataclass, field

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.log import DifferenceLog
from agentrr.compare.differences import NO_ORIGINS, Difference, OriginSet, Reason
from agentrr.decision.failures import failed, failure_of
from agentrr.diff.fields import ONE_SIDED, Change, Differ
from agentrr.diff.ignores import Place
from agentrr.diff.level import Level
from agentrr.diff.requests import same_recorder
from agentrr.diff.weights import Weight
from agentrr.model import Span, gaps


@dataclass
class AttributionState:
    a: IndexedRun
    b: IndexedRun
    differ: Differ
    level: Level
    pairs: list[StepPair]
    deciding_call: Span | None  # the model call that gave the changed decision
    log: DifferenceLog = field(default_factory=DifferenceLog)
    input_origins: dict[StepPair, OriginSet] = field(default_factory=lambda: defaultdict(OriginSet))
    output_origins: dict[StepPair, OriginSet] = field(
        default_factory=lambda: defaultdict(OriginSet)
    )
    same_outputs: set[StepPair] = field(default_factory=set)
    last_ended: StepPair | None = None

    def __post_init__(self) -> None:
        self.effects = self.b.effects
        self.order: dict[StepPair | None, int] = {pair: at for at, pair in enumerate(self.pairs)}
        self.pair_of = {s: pair for pair in self.pairs for s in pair.attempts_a + pair.attempts_b}
        self.deciding = self.pair_of[self.deciding_call] if self.deciding_call else None

    def sides(self, pair: StepPair) -> list[tuple[IndexedRun, Span]]:
        """Each run that has the step, with its own span."""
        return [(run, step) for run, step in ((self.a, pair.a), (self.b, pair.b)) if step]

    def behind(self, pair: StepPair) -> OriginSet:
        return self.input_origins[pair] | self.output_origins[pair]

    def behind_output(self, step: Span | None) -> OriginSet:
        return NO_ORIGINS if step is None else self.output_origins[self.pair_of[step]]

    def behind_parent_tool(self, pair: StepPair) -> OriginSet:
        """The origins behind the input of the tool that a sub-agent's step runs in."""
        tools = (run.parent_tool.get(step) for run, step in self.sides(pair))
        return OriginSet.union(self.input_origins[self.pair_of[tool]] for tool in tools if tool)

    def behind_previous_step(self) -> OriginSet:
        """The origins, beyond wording, behind the output of the step that ended last."""
        if self.last_ended is None:
            return NO_ORIGINS
        return self.output_origins[self.last_ended] & self.log.at_least(Weight.MINOR)

    def payload_changes(self, a: Span, b: Span, name: str) -> list[Change]:
        """Changes to the input or the output; to its hash where only that was recorded."""
        place = Place((a.step, b.step), (name,))
        first, second = getattr(a, name), getattr(b, name)
        if first is not None and second is not None:
            gap = gaps.CUT_INPUT if name == "input" else gaps.CUT_OUTPUT
            return self.differ.payloads(first, second, place, (gap in a.gaps, gap in b.gaps))
        digests = getattr(a, f"{name}_digest"), getattr(b, f"{name}_digest")
        if None not in digests:
            return self.differ.values(*digests, Place(place.labels, (f"{name}_hash",)))
        if digests != (None, None):
            self.differ.unknown.append((place, ONE_SIDED))
        return []

    def failure_difference(self, pair: StepPair) -> Difference | None:
        """How the runs' failures differ. A failure and its retry are one difference."""
        attempts = pair.attempts_a, pair.attempts_b
        failures = [[step for step in side if failed(step)] for side in attempts]
        place = Place(pair.labels, ("error",))
        if not any(failures) or self.differ.ignores.hiding(place):
            return None
        if len(failures[0]) == len(failures[1]):
            a, b = failures[0][-1], failures[1][-1]
            first, second = failure_of(a) or "", failure_of(b) or ""
            if not same_recorder(a, b) and (first in second or second in first):
                return None
            if not (changes := self.differ.payloads(first, second, place)):
                return None
            return Difference(pair, b.label, changes, Reason.ERROR, Weight.MINOR, is_action=True)
        side = int(len(failures[1]) > len(failures[0]))
        step = failures[side][len(failures[1 - side])]
        reason = Reason.FAILED if failed(attempts[side][-1]) else Reason.FAILED_THEN_WORKED
        if reason is Reason.FAILED and failed(attempts[1 - side][-1]):
            reason = Reason.FAILED_MORE_OFTEN
        return Difference(
            pair,
            step.label,
            [Change(place.keys, *((None, failure_of(step)) if side else (failure_of(step), None)))],
            reason,
            Weight.MAJOR if reason is Reason.FAILED else Weight.MINOR,
            is_action=step.kind != "llm",
            failed_in=(self.a, self.b)[side].title,
        )
