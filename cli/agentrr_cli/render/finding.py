"""The one description of what comparing two runs found.

The terminal, Markdown and HTML each only lay it out, so a fact that is added to `_explanation` or
`_context` shows in all three.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import TypeAlias

from agentrr.compare.causes.divergence import Divergence
from agentrr.compare.causes.explain import Strength
from agentrr.compare.differences import Difference, Reason
from agentrr.compare.runs import Comparison
from agentrr.diff.fields import Change
from agentrr.diff.weights import Weight
from agentrr.model import message_text
from agentrr.model.paths import format_path
from agentrr.text.jsontext import text_of
from agentrr_cli.render import wording
from agentrr_cli.render.changes import change_text, more_fields
from agentrr_cli.render.reasons import reason_text
from agentrr_cli.render.terminal import Piece, Styled, abridge

StyledLine: TypeAlias = Sequence[Piece]

MOST_FIELDS = 6
_MOST_WRITE_FIELDS = 4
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
    if comparison.decisive:
        yield Fact("Likely cause", _titled(comparison, comparison.decisive))
        yield Fact("Evidence", [wording.evidence_line(comparison)])
    elif comparison.first and not comparison.is_reworded:
        yield Fact("First difference", _titled(comparison, comparison.first))
    yield Fact("Decision", [wording.decision_line(comparison)])


def write_fact(
    comparison: Comparison, write: Divergence, most: int | None, label: str = ""
) -> Fact:
    a, b = (step.label if step else None for step in (write.a, write.b))
    line: StyledLine = [
        Styled(abridge(write.step.label, 120), "bold"),
        wording.whose_label(comparison, (a, b)),
    ]
    if a and b:
        hidden = len(write.changes[most:]) if most else 0
        notes = [[more_fields(hidden)]] if hidden else []
        return Fact(label, [*line, "  other arguments"], write.changes[:most], notes)
    arguments = write.changes[0].b if b else write.changes[0].a
    if isinstance(arguments, dict):
        arguments = ", ".join(f"{key} {text_of(value)}" for key, value in arguments.items())
    text = text_of(arguments or "")
    return Fact(
        label, [*line, " only"], (), [[abridge(text, 180) if most else text]] if text else []
    )


def _explanation(comparison: Comparison, full: bool) -> Iterator[Fact]:
    first, decisive = comparison.first, comparison.decisive
    if writes := comparison.writes:
        yield write_fact(
            comparison, writes[0], None if full else _MOST_WRITE_FIELDS, "Went differently"
        )
        if others := [write.step.title for write in writes[1:]]:
            yield Fact(
                "", [Styled(f"other writes that differ: {wording.counted_list(others)}", "dim")]
            )
    if (model := _model_beside(comparison)) is not None:
        yield Fact(
            "Another model",
            [wording.abridged_list([wording.old_and_new(c) for c in model.changes], 2)],
        )
    is_first_telling = not comparison.is_reworded and not comparison.particulars
    if first is not None and first is not decisive and is_first_telling:
        yield _origin(comparison, "First difference", first, full, brief=decisive is not None)
    if decisive is not None:
        yield from _cause(comparison, decisive, full)
    elif comparison.decision.changed:
        yield Fact("Likely cause", ["none: these recordings do not show why"])
    if is_first_telling and (steps := [row.step.label for row in comparison.reached]):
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


def _model_beside(comparison: Comparison) -> Difference | None:
    """The change of model, where the cause is the reply that it gave."""
    cause = comparison.decisive
    if cause is None or cause.cause != "model_version" or cause.reason is Reason.MODEL:
        return None
    return next((origin for origin in comparison.origins if origin.reason is Reason.MODEL), None)


def _cause(comparison: Comparison, cause: Difference, full: bool) -> Iterator[Fact]:
    if cause.own_labels:  # the reply that asked for the write, whose arguments stand above
        yield Fact("Likely cause", _titled(comparison, cause))
    else:
        yield _origin(comparison, "Likely cause", cause, full, brief=False)
    if cause is comparison.first:
        yield Fact("", [Styled("this is also the first difference", "dim")])
    yield Fact("Evidence", [wording.evidence_line(comparison)])
    if (
        comparison.strength is not Strength.STRONG
        and cause.own_labels
        and comparison.is_reworded
        and comparison.turn_before
    ):
        said = " ".join(comparison.turn_before.split())
        yield Fact("The user had said", [said if full else abridge(said, 240)])
    if cause.own_labels and None in cause.own_labels:
        side = cause.own_labels.index(None)
        replies = (
            message_text(s.reply or ()) for s in reversed((comparison.a, comparison.b)[side].steps)
        )
        if said := " ".join(max(islice(filter(None, replies), 2), key=len, default="").split()):
            yield Fact(
                "Instead",
                [f"{comparison.titles[side]} said: {said if full else abridge(said, 240)}"],
            )


def _rivals(comparison: Comparison, full: bool) -> Iterator[Fact]:
    model = _model_beside(comparison)
    rivals = [o for o in comparison.rivals if o.reason is not Reason.PARTICULARS and o is not model]
    labels = chain(["Other suspects" if comparison.decisive else "Other origins"], repeat(""))
    suspects = [origin for origin in rivals if origin.is_suspect and not origin.is_ordinary]
    shown = suspects if full else suspects[:_MOST_RIVALS]
    for origin in shown:
        if origin is comparison.first and not (comparison.is_reworded or comparison.particulars):
            yield Fact(next(labels), ["the first difference, above"])
        else:
            yield _origin(comparison, next(labels), origin, full, brief=True)
    if more := len(suspects) - len(shown):
        yield Fact("", [Styled(f"and {more:,} more; diff shows them", "dim")])
    if comparison.is_reworded:
        yield Fact(
            "Wording", ["the user's words differ too; wording alone is not counted as a cause"]
        )
    elif reworded := list(dict.fromkeys(o.step for o in rivals if o.weight is Weight.WORDING)):
        yield Fact(
            next(labels), [f"wording or order only, at {wording.abridged_list(reworded, 4)}"]
        )


def _context(comparison: Comparison, settings_note: str | None, gaps: bool) -> Iterator[Fact]:
    if particulars := comparison.particulars:
        listed = [f"{abridge(str(c.a), 40)} → {abridge(str(c.b), 40)}" for c in particulars]
        yield Fact("Another case", [wording.abridged_list(listed, 4)])
    if ordinary := [origin for origin in comparison.origins if origin.is_ordinary]:
        fields = (format_path(c.path) for origin in ordinary for c in origin.changes)
        where = wording.abridged_list(list(dict.fromkeys(origin.step for origin in ordinary)), 3)
        yield Fact(
            "Varies anyway", [f"{wording.abridged_list(list(dict.fromkeys(fields)), 3)} at {where}"]
        )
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
    return difference_fact(
        comparison, origin, _titled(comparison, origin), None if full else most, label
    )


def _titled(comparison: Comparison, difference: Difference) -> StyledLine:
    whose = ""
    if not difference.only_in and not difference.failed_in:  # else the reason names the run
        whose = wording.whose_label(comparison, difference.labels)
    return [Styled(abridge(difference.step, 120), "bold"), whose, *cause_and_reason(difference)]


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
