"""What was found out about a run: its experiments and forks, who else was reached, and a note."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, TypeVar

from agentrr.analysis.baseline.explain import OneRun, explain_run
from agentrr.analysis.baseline.reach import list_reached
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.experiments.confirm.saved import SavedExperiment, saved_experiments
from agentrr.experiments.fork.stored import StoredFork, describe_fork, forks_of
from agentrr.model import Run, Span, message_text, short_id
from agentrr.model.times import format_time
from agentrr.replay.server.answers import LIVE, MISS_PREFIX, STUBBED
from agentrr.store.references import RunFinder, reference_to
from agentrr_cli.render import one_run, wording
from agentrr_cli.render.attempted import call_in_words, would_have_called
from agentrr_cli.render.confirmation import trial_notes
from agentrr_cli.render.figures import interval
from agentrr_cli.render.finding import Fact
from agentrr_cli.render.forked import decision_changes
from agentrr_cli.render.terminal import Styled, abridge, plural
from agentrr_cli.report.document import omitted_note
from agentrr_cli.report.steps import facts

Section: TypeAlias = tuple[str, list[Fact]]
_T = TypeVar("_T")

_MOST_FORKS, _MOST_RUNS, _MOST_STEPS = 5, 50, 6


def subject_of(runs: Sequence[Run]) -> Run:
    """The run that a report is about: the second of two, unless that is a fork of the first."""
    return runs[0] if runs[-1].parent_run == runs[0].hash.hex() else runs[-1]


def note_section(note: str, author: str | None) -> Section:
    lines = [line for line in note.splitlines() if line.strip()]
    said = [Fact("" if at else "Note", [line]) for at, line in enumerate(lines)]
    whose = f"These are the words of {author or 'the author'}. agentrr has not checked them."
    return f"Note by {author or 'the author'}", [*said, Fact("Source", [whose])]


def finding_sections(
    run: Run,
    finder: RunFinder,
    options: Callable[[], CompareOptions],
    wants_cause: bool,
    full: bool,
) -> list[Section]:
    """The store is asked for the cause if that is wanted, or if an experiment has confirmed one."""
    experiments = saved_experiments(finder.store, run, finder.warn)
    sections = [_experiment(saved) for saved in experiments]  # all, so that none is picked out
    forks = forks_of(run, finder.catalog)
    shown, omitted = _first(forks, _MOST_FORKS, "earlier fork", full)
    sections += [_fork(describe_fork(run, fork, options()), run, finder, full) for fork in shown]
    if omitted:
        sections.append(("Other forks", facts(forks=omitted[0])))
    confirmed = {cause for e in experiments if e.verdict == "confirmed" for cause in e.cause}
    if wants_cause or confirmed:
        try:
            found = explain_run(run, finder.catalog, options())
        except AgentrrError:  # an experiment on two runs needs no baseline
            if wants_cause:
                raise
            return sections
        step = found.comparison.decisive.step if found.comparison.decisive else None
        is_confirmed = any(c == step or c.startswith(f"{step}.") for c in confirmed)
        if wants_cause or (is_confirmed and found.reach):
            sections.append(_reached(found, finder, full))
    return sections


def _first(items: Sequence[_T], most: int, noun: str, full: bool) -> tuple[Sequence[_T], list[str]]:
    shown = items if full else items[:most]
    return shown, omitted_note(len(items) - len(shown), noun)


def _experiment(saved: SavedExperiment) -> Section:
    good, verdict = saved.good_run, saved.verdict.capitalize()
    if saved.verdict == "confirmed":
        verdict += f": {' and '.join(saved.cause)} caused the decision"
    listed = [Fact("Verdict", [Styled(verdict, "bold")]), Fact("Why", [saved.reason])]
    for trials in saved.trials:
        rate = trials.good
        attempted = [
            [Span(name=t, input=given) for t, given in calls] for calls in trials.attempted
        ]
        line = f"{' and '.join(trials.swapped) or 'nothing (the control)'}: "
        line += f"{rate.count} of {rate.total} decided as {good} did, {interval(rate)}"
        notes = [[note] for note in trial_notes(attempted, trials.unread)]
        listed.append(Fact("Swapped", [line], notes=notes))
    held = ", another case; this run's own names and ids were held fixed" * saved.is_other_case
    calls = saved.live_model_calls
    listed += facts(
        not_tested=", ".join(saved.untested),
        values_from=good + held,
        model=f"live, for {plural(calls, 'call')}" if calls else "recorded answers only",
        stubs=", ".join(saved.stubs),
        source="the store's own note of the experiment, which no seal covers",
    )
    return f"Experiment of {format_time(saved.time_ns)[:19].replace('T', ' ')} UTC", listed


def _fork(fork: StoredFork, parent: Run, finder: RunFinder, full: bool) -> Section:
    listed = [Fact("Result", [Styled(_result(fork), "bold")])]
    changed, omitted = _first(fork.changed_steps, _MOST_STEPS, "changed step", full)
    for step in changed:
        answer = step.error or step.output or message_text(step.reply or ())
        text = f"{step.label}, {step.provenance}: {answer if full else abridge(answer, 200)}"
        listed.append(Fact("Changed", [text]))
    listed += [Fact("", [note]) for note in omitted]
    for write in fork.writes:
        how = {
            LIVE: "the tool's own code ran",
            STUBBED: "a stub answered, so it did not happen",
        }.get(write.provenance or "", "a recording answered, so it did not happen")
        listed.append(Fact("Called", [f"{call_in_words(write)} ({how})"]))
    live = [step.label for step in fork.run.steps if step.provenance == LIVE]
    name = reference_to(finder.catalog, fork.run.run_id, fork.run.name)
    listed += facts(
        live_steps=wording.abridged_list(live) or "none",
        source=f"a re-run of {parent.title}. {wording.fork_warning(name)}",
    )
    return f"Fork {name}", listed


def _result(fork: StoredFork) -> str:
    stop, decision = fork.stopped_at, fork.decision
    if fork.attempted:
        return f"It {would_have_called(fork.attempted)}"
    if stop is not None:
        return f"It stopped: {(stop.error or '').removeprefix(MISS_PREFIX)}"
    if decision is None or decision.changed is None:
        return "Whether the decision changed is not known"
    changes = wording.abridged_list(decision_changes(decision))
    return f"It decided differently. {changes}" if decision.changed else "It decided the same"


def _reached(found: OneRun, finder: RunFinder, full: bool) -> Section:
    return "The cause in the store", [*one_run.cause_facts(found), *_runs(found, finder, full)]


def _runs(found: OneRun, finder: RunFinder, full: bool) -> Iterator[Fact]:
    runs = list_reached(finder.catalog, found.reach) if found.reach else []
    hit = set(one_run.decided_alike(found))
    alike = {run.id for run in runs if {run.id, f"session:{run.session_id}"} & hit}
    groups = {
        "Like this one": [run for run in runs if run.id in alike],
        "Others reached" if alike else "Reached": [run for run in runs if run.id not in alike],
    }
    for label, group in groups.items():
        shown, omitted = _first(group, _MOST_RUNS, "run", full)
        names = [
            run.name or short_id(run.id) + (f" ({run.session_id})" if run.session_id else "")
            for run in shown
        ]
        if names:
            yield Fact(label, [", ".join(names)], notes=[[note] for note in omitted])
