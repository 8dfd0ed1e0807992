"""The one description of what comparing two runs found.

The terminal, Markdown and HTML each only lay it out, so a fact that is added to `_explanation` or
`_context` shows in all three.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import TypeAlias

from agentrr.compare.differences import Difference
from agentrr.compare.runs import Comparison
from agentrr.diff.fields import Change
from agentrr.diff.weights import Weight
from agentrr_cli.render import wording
from agentrr_cli.render.changes import change_text, more_fields
from agentrr_cli.render.reasons import reason_text
from agentrr_cli.render.terminal import Piece, Styled, abridge

StyledLine: TypeAlias = Sequence[Piece]

MOST_FIELDS = 6
_MOST_RIVALS, _MOST_RIVAL_FIELDS, _MOST_REACHED = 3, 2, 6


@dataclass(frozen=True)
class Fact:
    """A labelled line, with changed fields and then notes below it."""

    label: str  # empty if it continues the fact before
    line: StyledLine
    changes: Sequence[Change] = ()
    notes: Sequence[StyledLine] = ()

    @property
    def details(self) -> list[StyledLine]:
        """The changes and the notes, a line each."""
        return [*(change_text(change).line for change in self.changes), *self.notes]


@dataclass(frozen=True)
class Finding:
    headline: str
    warnings: list[str]
    summary: list[Fact]  # the short form of `explanation`, for `diff`
    explanation: list[Fact]  # where the runs parted, why, and what came of it
    context: list[Fact]  # what limits the comparison
    caution: str | None


def describe(
    comparison: Comparison, settings_note: str | None, *, full: bool = False, gaps: bool = True
) -> Finding:
    """`full` lists every rival and field. `gaps` is off where gaps have a section to themselves."""
    return Finding(
        headline=wording.headline(comparison),
        warnings=wording.fork_warnings(comparison),
        summary=list(_summary(comparison)),
        explanation=list(_explanation(comparison, full)),
        context=list(_context(comparison, settings_note, gaps)),
        caution=wording.caution(comparison),
    )


def _summary(comparison: Comparison) -> Iterator[Fact]:
    if lead := comparison.decisive or comparison.first:
        yield Fact("Likely cause" if comparison.decisive else "First difference", _titled(lead))
    yield Fact("Decision", [wording.decision_line(comparison)])


def _explanation(comparison: Comparison, full: bool) -> Iterator[Fact]:
    first, decisive = comparison.first, comparison.decisive
    if first is not None and first is not decisive:
        yield _origin(comparison, "First difference", first, full, brief=decisive is not None)
    if decisive is not None:
        yield _origin(comparison, "Likely cause", decisive, full, brief=False)
        if first is decisive:
            yield Fact("", [Styled("this is also the first difference", "dim")])
    if steps := [row.step.label for row in comparison.reached]:
        if len(steps) > _MOST_REACHED:
            steps = [*steps[:3], f"{len(steps) - 5:,} more", *steps[-2:]]
        ending = " → the decision" if comparison.decision.changed else ""
        yield Fact("Reached", [", ".join(steps) + ending])
    yield Fact("Decision", [wording.decision_line(comparison)])
    if comparison.rejoined is not None:
        yield Fact("Together again", [f"from {comparison.rejoined.step.label} to the end"])
    yield from _rivals(comparison, full)
    if comparison.same and comparison.differs:
        yield Fact("Same in both", [", ".join(comparison.same)])


def _rivals(comparison: Comparison, full: bool) -> Iterator[Fact]:
    rivals = comparison.rivals
    labels = chain(["Other suspects" if comparison.decisive else "Other origins"], repeat(""))
    substantial = [origin for origin in rivals if origin.weight > Weight.WORDING]
    shown = substantial if full else substantial[:_MOST_RIVALS]
    for origin in shown:
        if origin is comparison.first:
            yield Fact(next(labels), ["the first difference, above"])
        else:
            yield _origin(comparison, next(labels), origin, full, brief=True)
    if more := len(substantial) - len(shown):
        yield Fact("", [Styled(f"and {more:,} more; diff shows them", "dim")])
    if reworded := list(dict.fromkeys(o.step for o in rivals if o.weight is Weight.WORDING)):
        yield Fact(
            next(labels), [f"wording or order only, at {wording.abridged_list(reworded, 4)}"]
        )


def _context(comparison: Comparison, settings_note: str | None, gaps: bool) -> Iterator[Fact]:
    if environment := wording.environment_line(comparison):
        yield Fact("Environment", [environment])
    if gaps:  # the Decision line already says why a decision is unknown
        for at, gap in enumerate(g for g in comparison.gaps if g.code != "decision_unknown"):
            yield Fact("" if at else "Gaps", [Styled(wording.gap_line(comparison, gap), "yellow")])
    if masked := wording.masked_line(comparison):
        yield Fact("Masked as noise", [masked])
    if settings_note:
        yield Fact("Settings", [settings_note])


def _origin(
    comparison: Comparison, label: str, origin: Difference, full: bool, brief: bool
) -> Fact:
    most = MOST_FIELDS
    if brief:
        most = _MOST_RIVAL_FIELDS if origin.weight > Weight.WORDING else 0
    return difference_fact(comparison, origin, _titled(origin), None if full else most, label)


def _titled(difference: Difference) -> StyledLine:
    return [Styled(abridge(difference.step, 120), "bold"), *cause_and_reason(difference)]


def cause_and_reason(difference: Difference) -> StyledLine:
    """What follows a step's label. An effect has no cause."""
    cause = [Styled(f"  {difference.cause}  ", "yellow")] if difference.cause else []
    return [*cause, abridge(reason_text(difference), 200)]


def difference_fact(
    comparison: Comparison,
    difference: Difference,
    line: StyledLine,
    most_fields: int | None,
    label: str = "",
) -> Fact:
    """`line`, with the difference's changed fields and the model's odds below it."""
    changes = difference.changes[:most_fields]
    notes: list[StyledLine] = []
    if changes and (hidden := len(difference.changes) - len(changes)):
        notes.append([more_fields(hidden)])
    if odds := wording.odds_line(comparison, difference):
        notes.append([odds])
    return Fact(label, line, changes, notes)
