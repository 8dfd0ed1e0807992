"""The end of a fork."""

from pathlib import Path

from agentrr.decision.compare import DecisionDiff
from agentrr.decision.read import outcome_decision
from agentrr.experiments.fork.plan import BORROWED, EDITED, Setting
from agentrr.experiments.trials import Trial, TrialRunner
from agentrr.model.run import Json, Span
from agentrr.replay.server.answers import LIVE, RECORDED
from agentrr_cli.render import terminal
from agentrr_cli.render.changes import print_changes
from agentrr_cli.render.replayed import miss_document, print_ending
from agentrr_cli.render.terminal import Styled, field
from agentrr_cli.render.wording import old_and_new, some

_SOURCES = (RECORDED, EDITED, BORROWED, LIVE)


def fork_document(trial: Trial, decision: DecisionDiff | None, bundle: Path) -> dict[str, Json]:
    assert trial.run is not None
    run, counts = trial.run, trial.counts
    return {
        "identical": counts.keys() <= {RECORDED} and not trial.misses and not trial.unused,
        "served": counts.total() - counts[LIVE],
        "missed": len(trial.misses),
        "unused": len(trial.unused),
        **{source: counts[source] for source in _SOURCES},
        "exit_code": trial.ending.exit_code,
        "stopped": trial.ending.stopped,
        "misses": [miss_document(miss) for miss in trial.misses],
        "unapplied": _unapplied(trial),
        "decision_changed": decision.changed if decision and not trial.fault else None,
        "outcome": run.outcome,
        "run": {"id": run.run_id, "name": run.name, "hash": run.hash.hex()},
        "parent_run": run.parent_run,
        "fork_point": run.fork_point,
        "bundle": str(bundle),
    }


def _unapplied(trial: Trial) -> list[str]:
    items = (item for item in trial.unapplied if isinstance(item, Span | Setting))
    return [item.label if isinstance(item, Span) else item.name for item in items]


def print_fork(
    stage: TrialRunner, trial: Trial, decision: DecisionDiff | None, bundle: Path
) -> None:
    assert trial.run is not None
    run, parent = trial.run, stage.run.title
    terminal.say()
    terminal.wrap(_headline(parent, trial, decision))
    terminal.say()
    if trial.misses:
        miss = trial.misses[0]
        field("Stopped", miss.message)
        print_changes(miss.changes, 12, 4)
        if miss.reason in ("differs", "exhausted") and run.fork_point and stage.upstream is None:
            field(
                "",
                "The evidence ends here. --with RUN borrows an answer; --upstream URL goes live.",
            )
        elif miss.reason == "differs" and not run.fork_point:
            field("", "This is before the change, so the agent is not the one that was recorded.")
    elif trial.fault:
        field("Stopped", trial.fault)
    if unapplied := _unapplied(trial):
        text = f"{some(unapplied)}: the agent never asked for it; a tool needs a stand-in (--tools)"
        field("Not applied", Styled(text, "red"))
    for source in _SOURCES:
        labels = [step.label for step in run.steps if step.provenance == source]
        field(source.capitalize(), f"{len(labels):,}", f" ({some(labels)})" if labels else "")
    if trial.ended is not None and _overrides(trial):
        printed = terminal.abridge(trial.ended.outcome or "", 80)
        text = f"the agent printed {printed}, which is not the model's answer. "
        text += f"{parent} records only the model's, so that was compared"
        field("Caution", Styled(text, "yellow"))
    print_ending(trial.ending)
    point = f" at {run.fork_point}" if run.fork_point else ""
    field("Fork", f"{run.title}, of {parent} ({stage.run.hash.hex()[:12]}){point}")
    field("Bundle", str(bundle))


def _overrides(trial: Trial) -> bool:
    if trial.run is None or trial.ended is None:
        return False
    return outcome_decision(trial.run.outcome) != outcome_decision(trial.ended.outcome)


def _headline(parent: str, trial: Trial, decision: DecisionDiff | None) -> Styled:
    if trial.fault or trial.unapplied:
        return Styled(f"The fork of {parent} did not run to its end as asked.", "red")
    if decision is None or decision.changed is None:
        return Styled(
            f"The fork of {parent} ended; whether the decision changed is not known.", "bold"
        )
    if decision.changed:
        changes = some([old_and_new(change) for change in decision.changes], 3)
        return Styled(f"The fork of {parent} decided differently. {changes}", "bold")
    return Styled(f"The fork of {parent} decided the same.", "bold")
