"""Write a case, and set the stage for one."""

import os
import re
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from agentrr.bundle.reader import Bundle
from agentrr.decision.compare import is_attribute, is_in_outcome
from agentrr.diff.ignores import Ignores
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.experiments.cases.case import (
    CASE_FILE,
    RUN_FOLDER,
    Case,
    Expectations,
    case_text,
    read_case,
)
from agentrr.experiments.cases.running import CaseResult, run_case
from agentrr.experiments.fork.answers import Budget
from agentrr.model.paths import parse_path, split_assignment
from agentrr.replay.engine import Agent
from agentrr.replay.job import frozen
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.store.references import RunFinder
from agentrr.store.save_run import save_run
from agentrr.text.jsontext import is_json, loads
from agentrr_cli import options
from agentrr_cli.options.agent import tools_from
from agentrr_cli.redacting import redactor_for
from agentrr_cli.render import terminal
from agentrr_cli.whatif import stage_for


def expectations(
    equal: list[str], contains: list[str], calls: list[str], never: list[str]
) -> Expectations:
    values, texts = (dict(map(split_assignment, own)) for own in (equal, contains))
    if any(is_attribute(parse_path(path)) for path in (*values, *texts)):
        raise AgentrrError("a re-run has no attributes; expect a field of the outcome or of a step")
    expect = Expectations(
        calls=calls,
        never_calls=never,
        equal={path: loads(text) if is_json(text) else text for path, text in values.items()},
        contains=texts,
    )
    if expect.is_empty:
        raise AgentrrError("say what should happen, such as --expect decision=approve")
    return expect


def write_case(
    finder: RunFinder,
    reference: str,
    case: Case,
    folder: Path,
    name: str | None,
    redact: bool,
    config: Path | None,
) -> Path:
    run = finder.run(reference)
    for tool in {*case.expect.calls, *case.expect.never_calls} - RecordedCalls(run).tools.keys():
        terminal.warn(f"{run.title} neither offers nor calls a tool named {tool}")
    name = re.sub(r"[^\w.-]+", "_", name or run.title).strip(".-") or "case"
    path = folder / name
    if path.exists():
        raise AgentrrError(f"{path} exists; choose another --name")
    case.directory = os.path.relpath(Path.cwd(), path.absolute())
    text, root = case_text(case), None
    if redact:
        entries = finder.entries(reference)
        root = Bundle(entries[0].bundle).manifest.root if entries else None
        run = redactor_for([run], config).run(run)
    run.source = None
    save_run(run, name, path / RUN_FOLDER, root)
    (path / CASE_FILE).write_text(text, "utf-8")
    return path


def play_case(
    folder: Path,
    upstream: str | None,
    budget: Budget,
    trials: int,
    min_pass_rate: float | None,
    timeout: float | None,
) -> CaseResult:
    """One broken case is an error of its own, and does not stop the others."""
    began, name, case = time.monotonic(), folder.resolve().name, None
    try:
        case = read_case(folder)
        bundle = (folder / RUN_FOLDER).absolute()
        run = options.finder(bundle).run(str(bundle))
        paths = [parse_path(path) for path in (*case.expect.equal, *case.expect.contains)]
        decision = next((p for p in paths if is_in_outcome(p) and p.text != "decision"), None)
        comparing = CompareOptions(
            decision=decision, ignores=Ignores.of(map(parse_path, case.ignore))
        )
        with chdir(folder / case.directory):
            agent = Agent(case.command, tools_from(case.tools, case.tool), timeout)
            agent = frozen(agent, run) if case.freeze else agent
            stage = stage_for(run, agent, comparing, (), upstream, budget, case.expect.never_calls)
            rate = case.min_pass_rate if min_pass_rate is None else min_pass_rate
            result = run_case(name, case, stage, trials, rate)
    except (AgentrrError, OSError) as error:
        result = CaseResult(name, "error", [str(error)], case)
    return replace(result, seconds=time.monotonic() - began)
