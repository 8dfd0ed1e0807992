"""Run a fork, save it in the store, and compare its decision with its parent's."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path

from agentrr.decision.compare import DecisionDiff
from agentrr.errors import AgentrrError
from agentrr.experiments.decisions import attempts_new_write, compare_read_decisions
from agentrr.experiments.fork.plan import ForkPlan
from agentrr.experiments.trials import Trial, TrialRunner
from agentrr.model import Run
from agentrr.store.references import RunFinder, matches
from agentrr.store.save_run import save_run


@dataclass(frozen=True)
class SavedFork:
    run: Run
    trial: Trial
    decision: DecisionDiff | None
    bundle: Path
    reference: str  # its name, or its id if another run has that name
    decision_changed: bool | None  # None if it is not known


def make_fork(
    runner: TrialRunner,
    plan: ForkPlan,
    name: str | None,
    finder: RunFinder,
    on_trial: Callable[[Trial], None],
) -> SavedFork:
    trial = runner.run(plan)
    on_trial(trial)
    if trial.run is None:
        blocked = "".join(f"\nBlocked: {attempt}" for attempt in islice(runner.traffic.blocked, 5))
        raise AgentrrError(f"no fork was made: {trial.failure}{blocked}")
    stem = f"{runner.parent.title}-fork"
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    name = name or next(free for free in names if not matches(finder.catalog, free))
    if is_taken := bool(matches(finder.catalog, name)):
        finder.warn(f"the name {name} is taken by another run; name either one by its id")
    bundle = save_run(trial.run, name, finder.store)
    try:
        decision = compare_read_decisions(runner.parent, trial.run, runner.options)
    except AgentrrError as error:
        finder.warn(str(error))
        decision = None
    reference = trial.run.run_id[:12] if is_taken else name
    changed = decision.changed if decision and not trial.failure else None
    if attempts_new_write(runner.parent, trial, runner.options):
        changed = True
    return SavedFork(trial.run, trial, decision, bundle, reference, changed)
