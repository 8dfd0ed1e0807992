"""Print a finding, and the steps that differ, for `diff` and `bisect-divergence`."""

from collections.abc import Sequence

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import Difference
from agentrr.compare.runs import Comparison
from agentrr.diff.level import Level
from agentrr_cli.render import terminal
from agentrr_cli.render.changes import print_changes
from agentrr_cli.render.finding import (
    MOST_FIELDS,
    Fact,
    Finding,
    cause_and_reason,
    describe,
    difference_fact,
)
from agentrr_cli.render.reasons import reason_text
from agentrr_cli.render.terminal import Styled, abridge, plural

_COLUMN = 18
_MOST_ROWS = 30


def print_diff(comparison: Comparison, settings_note: str | None, full: bool) -> None:
    finding = describe(comparison, settings_note)
    _print_headline(finding)
    _print_facts(finding.summary)
    terminal.say()
    if comparison.differences:
        _print_steps(comparison, full)
        terminal.say()
    else:
        steps = plural(len(comparison.pairs), "step")
        _print_facts([Fact("Compared", [f"{steps} at level {comparison.options.level}"])])
    _print_facts(finding.context)


def print_bisection(comparison: Comparison, settings_note: str | None) -> None:
    finding = describe(comparison, settings_note)
    _print_headline(finding)
    _print_facts(finding.explanation + finding.context)
    if finding.caution:
        terminal.say()
        terminal.wrap(finding.caution)


def _print_headline(finding: Finding) -> None:
    terminal.wrap(Styled(finding.headline, "bold"))
    for warning in finding.warnings:
        terminal.wrap(Styled(warning, "yellow"))
    terminal.say()


def _print_facts(facts: Sequence[Fact]) -> None:
    for fact in facts:
        terminal.field(fact.label, *fact.line, column=_COLUMN)
        _print_details(fact, _COLUMN + 2)


def _print_details(fact: Fact, indent: int) -> None:
    print_changes(fact.changes, indent)
    for note in fact.notes:
        terminal.wrap(*note, lead=" " * indent)


def _print_steps(comparison: Comparison, full: bool) -> None:
    lead = comparison.decisive or comparison.first
    equal: list[StepPair] = []
    shown = hidden = 0
    for entry, differences in comparison.by_entry.items():
        if not differences:
            if isinstance(entry, StepPair):
                equal.append(entry)
        elif full or shown < _MOST_ROWS or lead in differences:
            _print_fold(comparison, equal, hidden)
            equal, shown, hidden = [], shown + 1, 0
            _print_row(comparison, entry, differences, None if full else MOST_FIELDS)
        else:
            hidden += 1
    _print_fold(comparison, equal, hidden)


def _print_fold(comparison: Comparison, equal: Sequence[StepPair], hidden: int) -> None:
    """One line for a stretch of steps that are equal, or that there is no room for."""
    if hidden:
        steps = plural(len(equal) + hidden, "step")
        text = f"… {steps}, of which {hidden:,} differ; --full shows them"
        terminal.wrap(Styled(text, "dim"), hang=2)
    elif equal:
        labels = [pair.step.label for pair in equal]
        text = ", ".join(labels)
        if len(labels) > 3:
            text = f"{labels[0]} … {labels[-1]} ({len(labels):,} steps)"
        is_strict = comparison.options.level in (Level.EXACT, Level.CONTENT)
        terminal.wrap(Styled(text, "dim"), lead=Styled("= " if is_strict else "≈ ", "dim"))


def _print_row(
    comparison: Comparison,
    pair: StepPair | str,
    differences: Sequence[Difference],
    limit: int | None,
) -> None:
    mark = Styled("~ ", "yellow")
    if isinstance(pair, StepPair) and not pair.is_in_both:
        mark = Styled("+ ", "green") if pair.b else Styled("- ", "red")
    for difference in differences:
        label = difference.step
        if (
            isinstance(pair, StepPair)
            and pair.is_in_both
            and label == pair.labels[1] != pair.labels[0]
        ):
            label = f"{pair.labels[0]} / {label}"
        line = cause_and_reason(difference)
        if difference.cause is None:
            line = [Styled(f"  effect  {abridge(reason_text(difference), 200)}", "dim")]
        terminal.wrap(Styled(label, "bold"), *line, lead=mark, hang=6)
        _print_details(difference_fact(comparison, difference, line, limit), 4)
