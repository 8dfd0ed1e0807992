"""The output of a fork."""

from dataclasses import asdict

from agentrr.decision.compare import DecisionDiff
from agentrr.decision.outcome import outcome_decision
from agentrr.diff.fields import Change
from agentrr.experiments.fork.job import SavedFork
from agentrr.experiments.fork.plan import BORROWED, EDITED, ParameterEdit
from agentrr.experiments.trials import Trial, TrialRunner
from agentrr.model import Json, Run, Span
from agentrr.model.paths import Keys
from agentrr.replay.server.answers import LIVE, MISS_PREFIX, RECORDED, STUBBED
from agentrr_cli.render import terminal
from agentrr_cli.render.attempted import attempted_document, stub_hint, would_have_called
from agentrr_cli.render.changes import print_changes
from agentrr_cli.render.replayed import miss_document, print_exit_status
from agentrr_cli.render.terminal import Styled, field
from agentrr_cli.render.traffic import (
    live_caveat,
    print_traffic,
    traffic_document,
)
from agentrr_cli.render.wording import abridged_list, old_and_new

_SOURCES = (RECORDED, EDITED, BORROWED, STUBBED, LIVE)


def warn_of_unmocked_code(parent: Run) -> None:
    terminal.warn(
        f"a change may lead the agent's own code to functions that {parent.title} never called. "
        "They run for real, unless named with --tool NAME=MODULE:FUNCTION"
    )


def print_agent_output(trial: Trial, as_json: bool) -> None:
    before, _, crash = trial.stderr.partition("Traceback (most recent call last):")
    is_our_stop = trial.attempted and MISS_PREFIX in crash  # the ending says that, in one line
    terminal.write_stderr(terminal.visible(before if is_our_stop else trial.stderr, keep="\n\t"))
    write = terminal.write_stderr if as_json else terminal.write
    write(terminal.visible(trial.stdout, keep="\n\t"))


def fork_document(runner: TrialRunner, fork: SavedFork) -> dict[str, Json]:
    run, trial, counts = fork.run, fork.trial, fork.trial.counts
    return {
        "identical": counts.keys() <= {RECORDED} and not trial.misses and not trial.unused,
        "served": counts.total() - counts[LIVE],
        "missed": len(trial.misses),
        "unused": len(trial.unused),
        **{source: counts[source] for source in _SOURCES},
        LIVE: counts[LIVE] + runner.traffic.allowed.total(),
        **traffic_document(runner.traffic),
        **asdict(trial.exit_status),
        "misses": [miss_document(miss) for miss in trial.misses],
        "attempted": attempted_document(trial.attempted),
        "unapplied": _unapplied(trial),
        "decision_changed": fork.decision_changed,
        "outcome": run.outcome,
        "run": {"id": run.run_id, "name": run.name, "hash": run.hash.hex()},
        "parent_run": run.parent_run,
        "fork_point": run.fork_point,
        "bundle": str(fork.bundle),
    }


def _unapplied(trial: Trial) -> list[str]:
    items = (item for item in trial.unapplied if isinstance(item, Span | ParameterEdit))
    return [item.label if isinstance(item, Span) else item.name for item in items]


def print_fork(runner: TrialRunner, fork: SavedFork) -> None:
    run, trial, parent = fork.run, fork.trial, runner.parent.title
    terminal.say()
    terminal.wrap(_headline(parent, trial, fork.decision))
    terminal.say()
    if trial.misses:
        miss = trial.misses[0]
        field("Stopped", miss.message)
        print_changes(miss.changes, 12, 4)
        if trial.attempted:
            field("", stub_hint(trial.attempted))
        elif miss.reason in ("differs", "exhausted") and run.fork_point and runner.live.url is None:
            hint = "The evidence ends here. --with RUN borrows an answer; --upstream URL goes live."
            field("", hint)
        elif miss.changes and not run.fork_point:
            field("", "This is before the change, so the agent is not the one that was recorded.")
    elif trial.failure:
        field("Stopped", trial.failure)
    if unapplied := _unapplied(trial):
        why = "the agent never asked for it; a tool needs a stand-in (--tools)"
        field("Not applied", Styled(f"{abridged_list(unapplied)}: {why}", "red"))
    for source in _SOURCES:
        labels = [step.label for step in run.steps if step.provenance == source]
        listed = f" ({abridged_list(labels)})" if labels else ""
        count, caveat = len(labels), ""
        if source == STUBBED and not labels:
            continue
        if source == LIVE:
            count, caveat = count + runner.traffic.allowed.total(), live_caveat(runner.traffic)
        field(source.capitalize(), f"{count:,}", listed, caveat)
    print_traffic(runner.traffic)
    if trial.final and outcome_decision(run.outcome) != outcome_decision(trial.final.outcome):
        stdout = terminal.abridge(trial.final.outcome or "", 80)
        text = f"the agent printed {stdout}, which is not the model's answer. "
        text += f"{parent} records only the model's, so that was compared"
        field("Caution", Styled(text, "yellow"))
    print_exit_status(trial.exit_status)
    point = f" at {run.fork_point}" if run.fork_point else ""
    field("Fork", f"{run.title}, of {parent} ({runner.parent.hash.hex()[:12]}){point}")
    field("Bundle", str(fork.bundle))


def decision_changes(decision: DecisionDiff) -> list[str]:
    """A write that both runs made, with other arguments, is shown by those arguments."""
    sides: dict[Keys, list[Change]] = {}
    for change in decision.changes:
        sides.setdefault(change.path, []).append(change)
    lines = []
    for path, (first, *others) in sides.items():
        old, new = first.a, others[0].b if others else None
        if isinstance(old, dict) and isinstance(new, dict):
            keys = (key for key in old | new if old.get(key) != new.get(key))
            lines += [
                old_and_new(Change((f"{path[0]}.{k}",), old.get(k), new.get(k))) for k in keys
            ]
        else:
            lines += map(old_and_new, (first, *others))
    return lines


def _headline(parent: str, trial: Trial, decision: DecisionDiff | None) -> Styled:
    fork = f"The fork of {parent}"
    if trial.attempted and not trial.unapplied:
        return Styled(f"{fork} {would_have_called(trial.attempted)}.", "bold")
    if trial.failure or trial.unapplied:
        return Styled(f"{fork} did not run to its end as asked.", "red")
    if decision is None or decision.changed is None:
        return Styled(f"{fork} ended; whether the decision changed is not known.", "bold")
    if decision.changed:
        changes = abridged_list(decision_changes(decision), 3)
        return Styled(f"{fork} decided differently. {changes}", "bold")
    return Styled(f"{fork} decided the same.", "bold")
