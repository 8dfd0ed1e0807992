"""The state of one pass over the aligned rows, which decides for each difference what caused it."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.align.pairs import StepPair
from agentrr.compare.causes.log import DifferenceLog
from agentrr.compare.causes.request_settings import ONE_SIDED, one_library
from agentrr.compare.differences import Difference, Weight
from agentrr.diff.fields import Change, Differ
from agentrr.diff.ignores import Place
from agentrr.diff.options import Level
from agentrr.model import gaps
from agentrr.model.run import History, Span


@dataclass
class AttributionState:
    a: IndexedRun
    b: IndexedRun
    differ: Differ
    level: Level
    row_of: dict[Span, StepPair]
    deciding: StepPair | None  # the model call that gave the changed decision
    ledger: DifferenceLog = field(default_factory=DifferenceLog)
    # The origins behind what each row was given, and behind what it gave back.
    given: dict[StepPair, int] = field(default_factory=lambda: defaultdict(int))
    gave: dict[StepPair, int] = field(default_factory=lambda: defaultdict(int))
    same_outputs: set[StepPair] = field(default_factory=set)
    last: StepPair | None = None  # the row that ended most recently

    @cached_property
    def has_one_user_edit(self) -> bool:
        """Whether the user said all the same things but one, which is then hardly by chance."""
        said: list[set[str]] = [set(), set()]
        seen: set[History] = set()
        for own, side in zip(said, (self.a, self.b), strict=True):
            for step in side.steps:
                link = step.history
                while link is not None and link not in seen:
                    seen.add(link)
                    own |= {link.message.text} if link.message.role == "user" else set()
                    link = link.previous
        return len(said[0] - said[1]) == len(said[1] - said[0]) == 1

    def sides(self, row: StepPair) -> list[tuple[IndexedRun, Span]]:
        return [(side, s) for side, s in ((self.a, row.a), (self.b, row.b)) if s is not None]

    def handed_down(self, row: StepPair) -> int:
        """The origins behind the input of the tool that a sub-agent's step runs in."""
        origins = 0
        for side, step in self.sides(row):
            if step in side.owner:
                origins |= self.given[self.row_of[side.owner[step]]]
        return origins

    def just_before(self) -> int:
        """The origins, beyond wording, behind the output of the step before."""
        origins = 0 if self.last is None else self.gave[self.last]
        return origins & self.ledger.at_least(Weight.MINOR)

    def payloads(self, a: Span, b: Span, name: str) -> list[Change]:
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

    def failure(self, row: StepPair) -> Difference | None:
        """A failed attempt and its retry are one difference, at the failed attempt."""
        failed = [
            [s for s in own if s.error is not None] for own in (row.attempts_a, row.attempts_b)
        ]
        place = Place(row.labels, ("error",))
        if not any(failed) or self.differ.ignores.hiding(place):
            return None
        if len(failed[0]) == len(failed[1]):
            x, y = failed[0][-1], failed[1][-1]
            first, second = x.error or "", y.error or ""
            if not one_library(x, y) and (first in second or second in first):
                return None
            changes = self.differ.payloads(first, second, place)
            if not changes:
                return None
            return Difference(row, y.label, changes, "another error", Weight.MINOR, True)
        at = int(len(failed[1]) > len(failed[0]))
        step = failed[at][len(failed[1 - at])]
        change = Change(place.keys, *((None, step.error) if at else (step.error, None)))
        title = (self.a, self.b)[at].title
        if (row.attempts_b if at else row.attempts_a)[-1].error is None:
            note, weight = f"failed in {title}, then worked on a retry", Weight.MINOR
        else:
            note, weight = f"failed in {title} only", Weight.MAJOR
        return Difference(row, step.label, [change], note, weight, step.kind != "llm")
