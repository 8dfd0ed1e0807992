"""Keep an experiment's verdict in the store, for `report`. It is a note, and no hash covers it."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from agentrr.bundle.scratch import write_new
from agentrr.experiments.confirm.experiment import Confirmation, Verdict
from agentrr.experiments.confirm.same_case import Suspicion
from agentrr.experiments.confirm.swaps import name_of
from agentrr.experiments.trials import TrialRunner
from agentrr.model import Run
from agentrr.stats import Rate
from agentrr.store.folder import StoreFolder
from agentrr.text.jsontext import dump_bytes, loads


class SavedTrials(msgspec.Struct, frozen=True):
    swapped: list[str]  # none in the control
    good: Rate
    unread: int
    attempted: list[list[tuple[str, str | None]]]  # each trial's tools, with their arguments


class SavedExperiment(msgspec.Struct, frozen=True):
    time_ns: int
    good_run: str  # its name, or the start of its id
    verdict: Verdict
    reason: str
    cause: list[str]
    untested: list[str]
    trials: list[SavedTrials]
    is_other_case: bool
    live_model_calls: int
    stubs: list[str]


def save_experiment(
    store: StoreFolder,
    bundles: Sequence[Path],
    suspicion: Suspicion,
    found: Confirmation,
    runner: TrialRunner,
) -> None:
    """`bundles` hold the bad run. Nothing is kept for a run that is not in the store."""
    root = store.path.absolute()
    if not bundles or root not in bundles[0].absolute().parents:
        return
    saved = SavedExperiment(
        time.time_ns(),
        suspicion.good.title,
        found.verdict,
        found.reason,
        [name_of(origin) for origin in found.cause],
        [name_of(origin) for origin, _ in found.untested],
        [
            SavedTrials(
                [name_of(origin) for origin in experiment.swapped],
                experiment.good,
                experiment.unread,
                [[(call.title, call.input) for call in calls] for calls in experiment.attempted],
            )
            for experiment in found.experiments
        ],
        bool(suspicion.particulars),
        runner.live.calls,
        [*runner.agent.tools.stubs, *map(str, runner.traffic.stubbed)],
    )
    folder = store.experiments / bundles[0].absolute().relative_to(root).parts[0]
    for part in (folder.parent, folder):
        part.mkdir(mode=0o700, exist_ok=True)
    write_new(folder / f"{runner.parent.hash.hex()}-{saved.time_ns}.json", [dump_bytes(saved)])


def saved_experiments(
    store: StoreFolder, run: Run, warn: Callable[[str], None]
) -> list[SavedExperiment]:
    """Every experiment that re-ran this run, the latest first."""
    found = []
    for path in store.experiments.glob(f"*/{run.hash.hex()}-*.json"):
        try:
            found.append(msgspec.convert(loads(path.read_bytes()), SavedExperiment))
        except (OSError, ValueError, msgspec.ValidationError) as error:
            warn(f"left out the experiment in {path}, which cannot be read: {error}")
    return sorted(found, key=lambda saved: -saved.time_ns)
