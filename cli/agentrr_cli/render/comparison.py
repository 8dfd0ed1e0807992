"""Print a finding, and the steps that differ, for `diff` and `bisect-divergence`."""

from collections import defaultdict
from collections.abc import Sequence

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import Difference
from agentrr.compare.runs import Comparison
from agentrr.decision.failures import failed
from agentrr.diff.level import Level
from agentrr_cli.render import terminal, wording
from agentrr_cli.render.changes import print_changes
from agentrr_cli.render.finding import (
    MOST_FIELDS,
    Fact,
    Finding,
    cause_and_reason,
    describe,
    difference_fact,
    write_fact,
)
from agentrr_cli.render.reasons import reason_text
from agentrr_cli.render.terminal import Styled, abridge, plural

_COLUMN = 18
_MOST_ROWS, _MOST_UNFOLDED = 30, 12
_MOST_WRITES, _MOST_SUSPECTS, _MOST_WRITE_FIELDS = 4, 3, 3


def print_diff(comparison: Comparison, settings_note: str | None, full: bool) -> None:
    finding = describe(comparison, settings_note)
    print_headline(finding)
    print_facts(finding.summary)
    terminal.say()
    if comparison.differences:
        if any(pair.is_in_both and len(set(pair.labels)) > 1 for pair in comparison.pairs):
            a, b = comparison.titles
            terminal.wrap(
                Styled(f"Labels are {a} / {b}; - is only in the first, + in the second.", "dim")
            )
        is_long = sum(map(bool, comparison.by_entry.values())) > _MOST_UNFOLDED
        if not full and (comparison.is_reworded or (is_long and comparison.decision.by_writes)):
            _print_actions(comparison)
        else:
            _print_steps(comparison, full)
        terminal.say()
    else:
        steps = plural(len(comparison.pairs), "step")
        print_facts([Fact("Compared", [f"{steps} at level {comparison.options.level}"])])
    print_facts(finding.context)


def print_bisection(comparison: Comparison, settings_note: str | None) -> None:
    finding = describe(comparison, settings_note)
    print_headline(finding)
    print_facts(finding.explanation + finding.context)
    if finding.caution:
        terminal.say()
        terminal.wrap(finding.caution)


def print_headline(finding: Finding) -> None:
    terminal.wrap(Styled(finding.headline, "bold"))
    for warning in finding.warnings:
        terminal.wrap(Styled(warning, "yellow"))
    terminal.say()


def print_facts(facts: Sequence[Fact]) -> None:
    for fact in facts:
        terminal.field(fact.label, *fact.line, column=_COLUMN)
        print_details(fact, _COLUMN + 2)


def print_details(fact: Fact, indent: int) -> None:
    print_changes(fact.changes, indent)
    for note in fact.notes:
        terminal.wrap(*note, lead=" " * indent)


def _print_actions(comparison: Comparison) -> None:
    """Two conversations differ at every turn. Lead with what they did, and fold what they said."""
    for write in comparison.writes[:_MOST_WRITES]:
        fact = write_fact(comparison, write, _MOST_WRITE_FIELDS)
        label = " / ".join(dict.fromkeys(step.label for step in (write.a, write.b) if step))
        terminal.wrap(Styled(label, "bold"), "  write", lead=_mark(write.a, write.b), hang=6)
        print_details(fact, 4)
    if more := len(comparison.writes[_MOST_WRITES:]):
        terminal.wrap(Styled(f"… {plural(more, 'more write')}", "dim"))
    suspects = [
        o for o in comparison.origins if o.is_suspect and not (o.is_ordinary or o.own_labels)
    ]
    suspects.sort(key=lambda origin: origin is not comparison.decisive)
    for origin in suspects[:_MOST_SUSPECTS]:
        _print_row(comparison, origin.pair or origin.step, [origin], _MOST_WRITE_FIELDS)
    shown = {origin.pair for origin in suspects[:_MOST_SUSPECTS]}
    written = {step for write in comparison.writes for step in (write.a, write.b)}
    calls: dict[tuple[bool, bool], list[str]] = defaultdict(list)
    turns = 0
    for pair, differences in comparison.by_entry.items():
        if not isinstance(pair, StepPair) or pair in shown or pair.step in written:
            continue
        if pair.step.kind == "llm":
            turns += bool(differences)
        elif not all(difference.is_ordinary for difference in differences):
            is_failed = any(map(failed, pair.attempts_a + pair.attempts_b))
            name = f"failed {pair.step.title}" if is_failed else pair.step.title
            calls[pair.a is not None, pair.b is not None].append(name)
    for sides, names in sorted(calls.items(), reverse=True):
        terminal.wrap(
            Styled("other calls: ", "dim"), wording.counted_list(names), lead=_mark(*sides), hang=2
        )
    if turns:
        text = f"… {plural(turns, 'model call')} with other words; --full shows every step"
        terminal.wrap(Styled(text, "dim"), hang=2)


def _mark(in_a: object, in_b: object) -> Styled:
    if in_a and in_b:
        return Styled("~ ", "yellow")
    return Styled("+ ", "green") if in_b else Styled("- ", "red")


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
    mark = _mark(pair.a, pair.b) if isinstance(pair, StepPair) else _mark(True, True)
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
        print_details(difference_fact(comparison, difference, line, limit), 4)
