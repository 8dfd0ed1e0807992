"""Forks, experiments and perturbations, from the parsed options to the exit code."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from agentrr.compare.runs import Comparison
from agentrr.decision.compare import compare_decisions
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.experiments.confirm.experiment import prove
from agentrr.experiments.fork.answers import Budget
from agentrr.experiments.fork.plan import ForkPlan
from agentrr.experiments.perturb.invariance import check_invariance
from agentrr.experiments.perturb.perturbations import parse_perturbation
from agentrr.experiments.trials import TrialRunner
from agentrr.model.run import Run
from agentrr.replay.engine import Agent
from agentrr.replay.network.upstream import Upstream
from agentrr.store.references import RunFinder, matches
from agentrr.store.save_run import save_run
from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options.agent import checked_url
from agentrr_cli.options.compare import CompareSettings
from agentrr_cli.render import forked, invariance, proof, terminal
from agentrr_cli.render.comparison_json import bisection_document
from agentrr_formats.protocols.adapter import LIVE_ADAPTER, REPLAY_ADAPTER
from agentrr_formats.protocols.variables import Endpoints


def stage_for(
    run: Run,
    agent: Agent,
    comparing: CompareOptions,
    others: Sequence[Run],
    upstream: str | None,
    budget: Budget,
    forbidden: Sequence[str] = (),
) -> TrialRunner:
    if checked_url(upstream) is None:
        return TrialRunner(run, agent, REPLAY_ADAPTER, comparing, budget, others, None, forbidden)
    live = partial(Upstream, Endpoints(os.environ, upstream))
    return TrialRunner(run, agent, LIVE_ADAPTER, comparing, budget, others, live, forbidden)


def _warn_of_own_code(stage: TrialRunner) -> None:
    terminal.warn(
        f"a change may lead the agent's own code to functions that {stage.run.title} never called. "
        "They run for real, unless named with --tool NAME=MODULE:FUNCTION"
    )


def fork(
    stage: TrialRunner,
    plan: ForkPlan,
    reference: str,
    name: str | None,
    finder: RunFinder,
    as_json: bool,
) -> None:
    _warn_of_own_code(stage)
    trial = stage.play(plan)
    terminal.write_aside(terminal.visible(trial.complaints, keep="\n\t"))
    write = terminal.write_aside if as_json else terminal.write
    write(terminal.visible(trial.printed, keep="\n\t"))
    if trial.run is None:
        raise AgentrrError(f"no fork was made: {trial.fault}")
    stem = f"{stage.run.title}-fork"
    names = (f"{stem}-{n}" if n > 1 else stem for n in range(1, 10**6))
    name = name or next(free for free in names if not matches(finder.catalog, free))
    if taken := bool(matches(finder.catalog, name)):
        terminal.warn(f"the name {name} is taken by another run; name either one by its id")
    bundle = save_run(trial.run, name, finder.store)
    try:
        decision = compare_decisions(stage.run, trial.run, stage.options)
    except AgentrrError as error:
        terminal.warn(str(error))
        decision = None
    if as_json:
        terminal.emit_json(forked.fork_document(trial, decision, bundle))
    else:
        forked.print_fork(stage, trial, decision, bundle)
        words = ["diff", reference, trial.run.run_id[:12] if taken else name]
        terminal.suggest(options.command_line(finder.store.path, *words))
    finish(finding=trial.fault is not None, incomplete=bool(trial.unapplied) and not trial.fault)


def experiment(
    comparison: Comparison, stage: TrialRunner, trials: int, chosen: CompareSettings, as_json: bool
) -> None:
    _warn_of_own_code(stage)
    found = prove(comparison, stage, trials, proof.note_experiment)
    if as_json:
        document = bisection_document(comparison, chosen.from_file)
        terminal.emit_json(document | proof.proof_document(found, stage.budget.spent))
    else:
        proof.print_proof(comparison, found, stage.budget.spent, chosen.file_note)
    finish(finding=True, incomplete=found.verdict == "inconclusive")


def perturb(
    stage: TrialRunner,
    text: str,
    trials: int,
    seed: int,
    min_pass_rate: float,
    store: Path,
    again: list[str],
    as_json: bool,
) -> None:
    """`again` is the command that repeats this one, less its perturbation."""
    perturbation = parse_perturbation(text)
    with terminal.progress() as progress:
        found = check_invariance(
            stage, perturbation, trials, seed, lambda done: progress("Trials", done, trials)
        )
    if found.idle == perturbation.parts():
        raise AgentrrError(
            f"--perturb {text} found nothing to act on, so nothing was tested; "
            "it needs tool calls that have a stand-in (--tools), and parallel ones to reorder"
        )
    held = sum(outcome.status == "held" for outcome in found.outcomes)
    has_failed = (held + len(found.unknown)) / trials < min_pass_rate
    is_open = not has_failed and held / trials < min_pass_rate
    if as_json:
        document = invariance.invariance_document(found, stage.budget.spent)
        terminal.emit_json({"ok": not (has_failed or is_open)} | document)
    else:
        invariance.print_invariance(stage, found, min_pass_rate)
        if (smallest := found.smallest) is not None:
            words = [f"--perturb={smallest.perturbation}", f"--seed={smallest.seed}", "--trials=1"]
            terminal.suggest(
                options.command_line(store, *again, *words, "--", *stage.agent.command)
            )
    finish(finding=has_failed, incomplete=is_open)
