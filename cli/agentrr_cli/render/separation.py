"""The output of `bisect-divergence --good --bad`."""

from agentrr.analysis.cohorts.candidates import ALPHA
from agentrr.analysis.cohorts.separate import Separation, Separator
from agentrr.model import Json
from agentrr.text.jsontext import text_of
from agentrr_cli.render import terminal
from agentrr_cli.render.changes import told_apart
from agentrr_cli.render.terminal import Styled, plural

_MOST_SHOWN = 8
_FEW = 12  # with fewer runs than this on a side, even a real cause is hard to tell from chance


def separation_document(found: Separation, settings: list[str]) -> dict[str, Json]:
    lacking = f"{plural(found.lacking_content, 'run')} lack some content"
    gap = {"code": "content_missing", "message": lacking, "runs": [], "steps": []}
    return {
        "differs": bool(found.origins),
        "decision_changed": None,
        "first": None,
        "decisive": found.origins[0] if found.origins else None,
        "suspects": found.origins[1:],
        "gaps": [gap] if found.lacking_content else [],
        **{name: getattr(found, name) for name in Separation.__struct_fields__},
        "settings": settings,
    }


def print_separation(found: Separation, by: str | None, settings_note: str | None) -> None:
    groups = f"{plural(found.bad, 'bad run')} from {plural(found.good, 'good run')}"
    ties = _ties(found.origins)
    if ties:
        verb = "separates" if len(ties) == 1 else "separate"
        terminal.wrap(Styled(f"{plural(len(ties), 'origin')} {verb} {groups}.", "bold"))
    else:
        terminal.wrap(Styled(f"Nothing separates {groups}, beyond chance.", "bold"))
    for rank, tie in enumerate(ties[:_MOST_SHOWN], 1):
        terminal.say()
        _print_origin(found, f"{rank}. ", tie)
    terminal.say()
    if len(ties) > _MOST_SHOWN:
        terminal.field("More", f"{len(ties) - _MOST_SHOWN:,} origins; --json lists all")
    for at, symptom in enumerate(found.symptoms[:_MOST_SHOWN]):
        counts = f"{symptom.bad:,} bad, {symptom.good:,} good"
        text = f"{symptom.step} {symptom.path or 'call'} ({counts}) follows {symptom.symptom_of}"
        terminal.field("" if at else "Symptoms", text)
    for at, weak in enumerate(found.weak[:_MOST_SHOWN]):
        counts = f"{weak.bad:,} bad, but also {weak.good:,} good"
        text = f"{weak.step} {weak.path or 'call'} {weak.rule} ({counts})"
        terminal.field("" if at else "Weak", text)
    if found.origins and found.unexplained:
        text = "show no origin; what made them bad may be sampling, or was not recorded"
        terminal.field("Unexplained", f"{plural(found.unexplained, 'bad run')} {text}")
    within = f" within {plural(found.tasks, 'task')} by {by}" if by else ""
    test = f"{plural(found.candidates, 'candidate')}{within}; p is corrected for that many"
    terminal.field("Tested", f"{test}, and must be below {ALPHA}")
    if found.unmatched_good or found.unmatched_bad:
        text = f"{found.unmatched_good:,} good and {found.unmatched_bad:,} bad runs"
        terminal.field("Left out", f"{text}, whose task has no run of the other group")
    if found.lacking_content:
        text = f"{plural(found.lacking_content, 'run')} lack some content, which may hide a cause"
        terminal.field("Gaps", Styled(text, "yellow"))
    if not found.origins and min(found.good, found.bad) < _FEW:
        text = "so few runs cannot show a pattern; compare one good run with one bad run"
        terminal.field("Caution", Styled(text, "yellow"))
    elif not found.origins:
        text = "only single fields were tested, less noise, and not their combinations"
        terminal.field("Caution", text)
    elif found.origins_are_weak:
        text = "these are common in good runs too, so none of them alone makes a run bad"
        terminal.field("Caution", Styled(text, "yellow"))
    if settings_note:
        terminal.field("Settings", settings_note)


def _ties(origins: list[Separator]) -> list[list[Separator]]:
    """The origins in order, with those that are tied together."""
    ties: list[list[Separator]] = []
    for origin in origins:
        own = (t for t in ties if t[0].step == origin.step and origin.path in t[0].tied_with)
        if tie := next(own, None):
            tie.append(origin)
        else:
            ties.append([origin])
    return ties


def _print_origin(found: Separation, lead: str, tie: list[Separator]) -> None:
    first, indent = tie[0], " " * len(lead)
    terminal.wrap(Styled(first.step, "bold"), Styled(f"  {first.cause}", "yellow"), lead=lead)
    if len(tie) > 1:
        text = f"A tie: {len(tie)} fields split the runs equally well, so any may be the cause"
        terminal.wrap(text, lead=indent)
    for origin in tie[:_MOST_SHOWN]:
        terminal.wrap(Styled(origin.path or "the step", "cyan"), f" {origin.rule}", lead=indent)
        if None not in (origin.a, origin.b):
            a, b = told_apart(text_of(origin.a), text_of(origin.b), 70)
            terminal.wrap("such as ", Styled(a, "red"), " → ", Styled(b, "green"), lead=indent)
    p = "p < 1e-300" if first.p < 1e-300 else f"p ≤ {first.p:.1g}"
    counts = f"{first.bad:,} of {found.bad:,} bad, {first.good:,} of {found.good:,} good"
    terminal.wrap(f"{counts}; {p}", lead=indent)
