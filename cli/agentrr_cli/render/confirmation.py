"""The output of `bisect-divergence [GOOD] BAD -- CMD`."""

from collections import Counter
from collections.abc import Sequence

from agentrr.compare.differences import Difference
from agentrr.compare.runs import Comparison
from agentrr.experiments.confirm.experiment import Confirmation, Experiment
from agentrr.experiments.confirm.same_case import Suspicion
from agentrr.experiments.confirm.swaps import name_of
from agentrr.experiments.trials import TrialRunner
from agentrr.model import Json, Span
from agentrr_cli.render import terminal, wording
from agentrr_cli.render.attempted import attempted_document, would_have_called
from agentrr_cli.render.changes import print_changes
from agentrr_cli.render.comparison_json import origin_document
from agentrr_cli.render.figures import interval
from agentrr_cli.render.terminal import Styled, field, plural
from agentrr_cli.render.traffic import (
    live_model_calls,
    print_traffic,
    traffic_document,
)


def _listed(origins: list[Difference], limit: int = 3) -> str:
    names = [f"{name_of(origin)} ({origin.cause})" for origin in origins]
    return wording.abridged_list(names, limit) or "nothing (the control)"


def note_experiment(experiment: Experiment) -> None:
    rate = experiment.good
    terminal.note(
        f"Swapped {_listed(experiment.swapped)}: {rate.count} of {rate.total} turned back"
    )


def confirmation_document(
    suspicion: Suspicion, confirmation: Confirmation, runner: TrialRunner
) -> dict[str, Json]:
    return {
        "verdict": confirmation.verdict,
        "reason": confirmation.reason,
        "cause": [origin_document(origin) for origin in confirmation.cause],
        "cleared": [origin_document(origin) for origin in confirmation.cleared],
        "untested": [
            {"step": o.step, "cause": o.cause, "reason": why} for o, why in confirmation.untested
        ],
        "experiments": [
            {
                "swapped": [name_of(origin) for origin in e.swapped],
                "good": e.good,
                "bad": e.bad,
                "unread": e.unread,
                "attempted": [attempted_document(calls) for calls in e.attempted],
            }
            for e in confirmation.experiments
        ],
        "held_fixed": [change.b for change in suspicion.particulars],
        "p": confirmation.p_value,
        "live": runner.live_count,
        **traffic_document(runner.traffic),
    }


def print_confirmation(
    comparison: Comparison,
    suspicion: Suspicion,
    confirmation: Confirmation,
    runner: TrialRunner,
    file_note: str | None,
) -> None:
    good = comparison.titles[0]
    steps = " and ".join(name_of(origin) for origin in confirmation.cause)
    headline = f"{confirmation.verdict.capitalize()}."
    if confirmation.verdict == "confirmed":
        together = ", together, caused" if len(confirmation.cause) > 1 else " caused"
        headline = f"Confirmed: {steps}{together} the change."
    terminal.wrap(Styled(f"{headline} {wording.headline(comparison)}", "bold"))
    for line in wording.fork_warnings(comparison):
        terminal.wrap(Styled(line, "yellow"))
    terminal.say()
    for at, origin in enumerate(confirmation.cause):
        label = "" if at else "Cause" if confirmation.verdict == "confirmed" else "Best lead"
        field(label, Styled(origin.step, "bold"), Styled(f"  {origin.cause}", "yellow"))
        print_changes(origin.changes, 14, 4)
    field("Why", confirmation.reason)
    if held := [str(change.b) for change in suspicion.particulars]:
        why = f", since {good} is another case"
        field("Held fixed", wording.abridged_list(held, 4), why)
    if confirmation.cleared:
        field("Cleared", _listed(confirmation.cleared, 4))
    for at, (origin, reason) in enumerate(confirmation.untested[:6]):
        field("" if at else "Not tested", f"{origin.step} ({origin.cause}): {reason}")
    for at, gap in enumerate(comparison.gaps if confirmation.verdict != "confirmed" else ()):
        field("" if at else "Gaps", Styled(wording.gap_line(comparison, gap), "yellow"))
    field("Live", live_model_calls(runner.live.calls, runner.traffic))
    print_traffic(runner.traffic)
    if file_note:
        field("Settings", file_note)
    if confirmation.experiments:
        terminal.say()
        terminal.wrap(Styled(f"Trials that decided as {good} did, by what was swapped", "bold"))
    for experiment in confirmation.experiments:
        rate = experiment.good
        lead = f"  {rate.count:>{len(str(rate.total))}} of {rate.total}  "
        lead += terminal.pad(interval(rate), 29)
        terminal.wrap(_listed(experiment.swapped), lead=lead)
        for note in trial_notes(experiment.attempted, experiment.unread):
            terminal.wrap(Styled(note, "dim"), lead=" " * len(lead))


def trial_notes(attempted: Sequence[Sequence[Span]], unread: int) -> list[str]:
    calls = Counter(map(would_have_called, attempted))
    notes = [f"{plural(count, 'trial')} {text}" for text, count in calls.most_common(3)]
    if unread:
        notes.append(f"left out: {plural(unread, 'decision')} that could not be read")
    return notes
