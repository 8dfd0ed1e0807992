"""What went differently: the first differing write that succeeded, or else the decision."""

from collections import defaultdict
from difflib import SequenceMatcher
from itertools import islice

import msgspec

from agentrr.compare.causes.state import AttributionState
from agentrr.decision.compare import DecisionDiff
from agentrr.decision.writes import hands_to_person
from agentrr.diff.fields import Change, Differ, one_sided
from agentrr.diff.ignores import Place
from agentrr.model import Span

_RIVALS = 32  # the earliest writes of a tool, among which one without a partner finds its like


class Divergence(msgspec.Struct, frozen=True):
    """A write as each run made it. One side is None if only the other run made it."""

    a: Span | None
    b: Span | None
    changes: list[Change]

    @property
    def step(self) -> Span:
        return next(step for step in (self.b, self.a) if step)


def differing_writes(state: AttributionState, decision: DecisionDiff) -> list[Divergence]:
    """The one that matters most comes first: the earliest, but a hand-over only ends a case."""
    only_a, only_b = decision.unmatched
    left: dict[str, dict[Span, None]] = defaultdict(dict)  # run a's, by tool and in order
    for step in only_a:
        left[step.title][step] = None
    found = []
    for b in only_b:
        rivals, a = left[b.title], state.pair_of[b].a
        if a not in rivals:
            a = max(islice(rivals, _RIVALS), key=lambda step: _similarity(step, b), default=None)
        if a is not None:
            del rivals[a]
        found.append(Divergence(a, b, _changes(state, decision, a, b)))
    alone = (a for a in only_a if a in left[a.title])
    found += [Divergence(a, None, _changes(state, decision, a, None)) for a in alone]
    return sorted(
        found,
        key=lambda write: (
            hands_to_person(write.step.title),
            write.a is not None and write.b is not None and _only_adds_fields(write),
            state.order[state.pair_of[write.step]],
        ),
    )


def _changes(
    state: AttributionState, decision: DecisionDiff, a: Span | None, b: Span | None
) -> list[Change]:
    """To the arguments that count, so not to a summary that only explains the call."""
    old, new = (
        side.actions.writes[step] if side and side.actions and step else None
        for side, step in ((decision.a, a), (decision.b, b))
    )
    if a is None or b is None:
        return [one_sided(("input",), old if a else new, int(a is None))]
    # Its own differ, so that what it masks is not counted twice.
    differ = Differ(state.a.noise, state.b.noise, state.differ.ignores)
    differ.renamed |= state.differ.renamed
    return differ.values(old, new, Place((a.step, b.step), ("input",)))


def _similarity(a: Span, b: Span) -> float:
    return SequenceMatcher(None, (a.input or "")[:500], (b.input or "")[:500]).ratio()


def _only_adds_fields(write: Divergence) -> bool:
    """A model may spell out optional arguments in one run and not in the other."""
    return all(c.op != "changed" and isinstance(c.path[-1], str) for c in write.changes)
