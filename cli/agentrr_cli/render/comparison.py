"""The output of `diff` and `bisect-divergence` for two runs."""

from collections.abc import Sequence
from itertools import chain, repeat

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import Difference, Weight
from agentrr.compare.runs import Comparison
from agentrr.diff.options import Level
from agentrr_cli.render import terminal, wording
from agentrr_cli.render.changes import print_changes
from agentrr_cli.render.reasons import reason_text
from agentrr_cli.render.terminal import Piece, Styled, abridge, plural

_COLUMN = 18
_MOST_SUSPECTS, _MOST_FIELDS, _MOST_ROWS = 3, 6, 30


def _field(label: str, *pieces: Piece) -> None:
    terminal.field(label, *pieces, column=_COLUMN)


def print_diff(comparison: Comparison, file_note: str | None, full: bool) -> None:
    _print_headline(comparison)
    if lead := comparison.decisive or comparison.first:
        _field("Likely cause" if comparison.decisive else "First difference", *_origin(lead))
    _field("Decision", wording.decision_line(comparison))
    terminal.say()
    if comparison.differences:
        _print_steps(comparison, full)
        terminal.say()
    else:
        _field(
            "Compared",
            f"{plural(len(comparison.rows), 'step')} at level {comparison.options.level}",
        )
    _print_circumstances(comparison, file_note)


def print_bisection(comparison: Comparison, file_note: str | None) -> None:
    _print_headline(comparison)
    first, decisive = comparison.first, comparison.decisive
    if first is not None and first is not decisive:
        _print_origin(comparison, "First difference", first, brief=decisive is not None)
    if decisive is not None:
        _print_origin(comparison, "Likely cause", decisive, brief=False)
        if first is decisive:
            _field("", Styled("this is also the first difference", "dim"))
    if comparison.reached:
        labels = [row.step.label for row in comparison.reached]
        labels = (
            labels if len(labels) <= 6 else [*labels[:3], f"{len(labels) - 5:,} more", *labels[-2:]]
        )
        _field(
            "Reached", ", ".join(labels), " → the decision" if comparison.decision.changed else ""
        )
    _field("Decision", wording.decision_line(comparison))
    if comparison.rejoined is not None:
        _field("Together again", f"from {comparison.rejoined.step.label} to the end")
    _print_rivals(comparison)
    if comparison.same and comparison.differs:
        _field("Same in both", ", ".join(comparison.same))
    _print_circumstances(comparison, file_note)
    if caution := wording.caution(comparison):
        terminal.say()
        terminal.wrap(caution)


def _print_rivals(comparison: Comparison) -> None:
    first, decisive, rivals = comparison.first, comparison.decisive, comparison.rivals
    weighty = [origin for origin in rivals if origin.weight > Weight.WORDING]
    labels = chain(["Other suspects" if decisive else "Other origins"], repeat(""))
    for origin in weighty[:_MOST_SUSPECTS]:
        if origin is first:
            _field(next(labels), "the first difference, above")
        else:
            _print_origin(comparison, next(labels), origin, brief=True)
    if len(weighty) > _MOST_SUSPECTS:
        _field("", Styled(f"and {len(weighty) - _MOST_SUSPECTS:,} more; diff shows them", "dim"))
    worded = [o.step for o in rivals if o.weight is Weight.WORDING]
    if worded:
        _field(
            next(labels),
            f"wording or order only, at {wording.some(list(dict.fromkeys(worded)), 4)}",
        )


def _print_headline(comparison: Comparison) -> None:
    terminal.wrap(Styled(wording.headline(comparison), "bold"))
    for line in wording.fork_warnings(comparison):
        terminal.wrap(Styled(line, "yellow"))
    terminal.say()


def _origin(origin: Difference) -> list[Piece]:
    cause = Styled(f"  {origin.cause}  ", "yellow")
    return [Styled(origin.step, "bold"), cause, abridge(reason_text(origin), 200)]


def _print_origin(comparison: Comparison, label: str, origin: Difference, brief: bool) -> None:
    _field(label, *_origin(origin))
    if not brief or origin.weight > Weight.WORDING:
        print_changes(origin.changes, _COLUMN + 2, 2 if brief else _MOST_FIELDS)
    if odds := wording.odds_line(comparison, origin):
        terminal.wrap(odds, lead=" " * (_COLUMN + 2))


def _print_circumstances(comparison: Comparison, file_note: str | None) -> None:
    if environment := wording.environment_line(comparison):
        _field("Environment", environment)
    shown = [gap for gap in comparison.gaps if gap.code != "decision_unknown"]
    for at, gap in enumerate(shown):
        _field("" if at else "Gaps", Styled(wording.gap_line(comparison, gap), "yellow"))
    if masked := wording.masked_line(comparison):
        _field("Masked as noise", masked)
    if file_note:
        _field("Settings", file_note)


def _print_steps(comparison: Comparison, full: bool) -> None:
    lead = comparison.decisive or comparison.first
    equal: list[StepPair] = []
    shown = hidden = 0
    for entry, differences in comparison.by_entry.items():
        if not differences:
            equal += [entry] if isinstance(entry, StepPair) else []
        elif full or shown < _MOST_ROWS or lead in differences:
            _print_fold(comparison, equal, hidden)
            equal, shown, hidden = [], shown + 1, 0
            _print_row(comparison, entry, differences, None if full else _MOST_FIELDS)
        else:
            hidden += 1
    _print_fold(comparison, equal, hidden)


def _print_fold(comparison: Comparison, equal: Sequence[StepPair], hidden: int) -> None:
    if hidden:
        steps = plural(len(equal) + hidden, "step")
        text = f"… {steps}, of which {hidden:,} differ; --full shows them"
        terminal.wrap(Styled(text, "dim"), hang=2)
    elif equal:
        labels = [row.step.label for row in equal]
        text = (
            ", ".join(labels)
            if len(labels) <= 3
            else f"{labels[0]} … {labels[-1]} ({len(labels):,} steps)"
        )
        is_strict = comparison.options.level in (Level.EXACT, Level.CONTENT)
        terminal.wrap(Styled(text, "dim"), lead=Styled("= " if is_strict else "≈ ", "dim"))


def _print_row(
    comparison: Comparison,
    row: StepPair | str,
    differences: Sequence[Difference],
    limit: int | None,
) -> None:
    mark = Styled("~ ", "yellow")
    if isinstance(row, StepPair) and not row.is_pair:
        mark = Styled("+ ", "green") if row.b else Styled("- ", "red")
    for difference in differences:
        label = difference.step
        if isinstance(row, StepPair) and row.is_pair and label == row.labels[1] != row.labels[0]:
            label = f"{row.labels[0]} / {label}"
        if difference.cause is None:
            about: list[Piece] = [
                Styled(f"  effect  {abridge(reason_text(difference), 200)}", "dim")
            ]
        else:
            about = _origin(difference)[1:]
        terminal.wrap(Styled(label, "bold"), *about, lead=mark, hang=6)
        print_changes(difference.changes, 4, limit)
        if odds := wording.odds_line(comparison, difference):
            terminal.wrap(odds, lead=" " * 4)
