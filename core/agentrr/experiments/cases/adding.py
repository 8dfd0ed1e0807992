"""Write a new case, with a copy of each run that it needs."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from agentrr.errors import AgentrrError
from agentrr.experiments.cases.case import (
    CASE_FILE,
    RUN_FILE,
    SavedCase,
    case_text,
    refuse_unseen_requests,
)
from agentrr.experiments.cases.expectations import tools_among
from agentrr.experiments.cases.pseudonyms import respelled
from agentrr.experiments.fork.plan import parse_plan
from agentrr.experiments.perturb.perturbations import parse_perturbation
from agentrr.model import Json, Run
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.network.exchanges import has_http
from agentrr.store.references import RunFinder
from agentrr.store.run_text import run_text


class Redaction(NamedTuple):
    """Both give equal values the same pseudonym."""

    run: Callable[[Run], Run]
    value: Callable[[Json], Json]


def add_case(
    case: SavedCase,
    finder: RunFinder,
    reference: str,
    folder: Path,
    name: str | None,
    redaction_for: Callable[[Sequence[Run]], Redaction] | None = None,
) -> Path:
    """Write the case into a new folder below `folder`, and return that."""
    run = finder.run(reference)
    case.offline |= has_http(run) and not case.online  # or its tools would not be tested
    _refuse_bad_options(case, run, finder)
    runs = {RUN_FILE: run}
    case = _with_copied_runs(case, finder, runs)
    if redaction_for is not None:
        redaction = redaction_for(list(runs.values()))
        runs = {file: redaction.run(other) for file, other in runs.items()}
        case = SavedCase.model_validate(redaction.value(case.model_dump()))
    spelled = str if redaction_for is None else respelled
    title = spelled(runs[RUN_FILE].name or run.title)
    path = folder / (re.sub(r"[^\w.-]+", "_", name or title).strip(".-") or "case")
    if path.exists():
        raise AgentrrError(f"{path} exists; choose another --name")
    case.directory = os.path.relpath(Path.cwd(), path.absolute())
    texts = {file: run_text(other) for file, other in runs.items()} | {CASE_FILE: case_text(case)}
    path.mkdir(parents=True)
    for file, text in texts.items():
        (path / file).write_text(spelled(text), "utf-8")
    return path


def _refuse_bad_options(case: SavedCase, run: Run, finder: RunFinder) -> None:
    """Now, and not when the case runs."""
    case.agent_settings().agent_for(run, fills_command=case.offline)
    parse_plan(run, case.assignments, case.take, case.live_from, finder.run)
    refuse_unseen_requests(case, run)
    if case.perturb:
        parse_perturbation(case.perturb)
    named = tools_among([*case.expect.calls, *case.expect.never_calls])
    for tool in sorted(set(named) - RecordedCalls(run).tools.keys()):
        finder.warn(f"{run.title} neither offers nor calls a tool named {tool}")


def _with_copied_runs(case: SavedCase, finder: RunFinder, runs: dict[str, Run]) -> SavedCase:
    """Add the other runs that the case names to `runs`, and have it name their files."""
    files: dict[str, str] = {}

    def copied(reference: str) -> str:
        if reference not in files:
            files[reference] = f"run-{len(runs) + 1}.yaml"
            runs[files[reference]] = finder.run(reference)
        return files[reference]

    takes = [text.partition("=") for text in case.take]
    changes = {
        "others": [copied(reference) for reference in case.others],
        "take": [f"{label}={copied(reference)}" for label, _, reference in takes],
        "noise_from": [(copied(a), copied(b)) for a, b in case.noise_from],
    }
    return case.model_copy(update=changes)
