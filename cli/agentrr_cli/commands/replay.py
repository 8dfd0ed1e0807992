"""`agentrr replay`: playback, replay, forks and perturbations."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import exits, options
from agentrr_cli.options import agent as agent_options
from agentrr_cli.options import compare as compare_options
from agentrr_cli.options import flag, option
from agentrr_cli.options.compare import choose
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.diff.ignores import Ignores
    from agentrr.experiments.fork.plan import ForkPlan
    from agentrr.experiments.trials import TrialRunner
    from agentrr.model import Run
    from agentrr.replay.engine import Agent
    from agentrr.store.references import RunFinder

CLASS = agent_options.AgentCommand
_TRIALS = 20


def command(
    context: typer.Context,
    reference: str = options.RUN,
    offline: bool = agent_options.OFFLINE,
    allow: list[str] | None = agent_options.ALLOW,
    online: bool = agent_options.ONLINE,
    modules: list[str] | None = agent_options.TOOLS,
    functions: list[str] | None = agent_options.TOOL,
    live: list[str] | None = agent_options.LIVE_TOOLS,
    stubs: list[str] | None = agent_options.STUB,
    fill_results: bool = agent_options.FILL_RESULTS,
    freeze: bool = agent_options.FREEZE,
    ignore: list[str] | None = compare_options.IGNORE,
    noise_from: tuple[str, str] | None = compare_options.NOISE_FROM,
    check: bool = flag("--check", "Say what can be served, and run nothing."),
    serve: bool = flag("--serve", "Run the server alone, and print the variables."),
    port: int = option("N", "Default: any.", 0, min=0, max=65535),
    timeout: float | None = agent_options.TIMEOUT,
    assignments: list[str] | None = option(
        "--set PATH=VALUE", "Fork: change a result, model or parameter."
    ),
    takes: list[str] | None = option("--take LABEL=RUN", "Fork: take a step from another run."),
    live_from: str | None = option("--from LABEL", "Fork: live from this step on."),
    others: list[str] | None = agent_options.WITH,
    upstream: str | None = agent_options.UPSTREAM,
    max_live_calls: int = agent_options.MAX_LIVE_CALLS,
    name: str | None = option("--name", "Name the fork."),
    decision: str | None = compare_options.DECISION,
    perturb: str | None = option(
        "LIST", "Of delay=50ms, shuffle-results, reorder-tools, fail=TOOL."
    ),
    trials: int | None = option("N", f"Perturbed runs; default {_TRIALS}.", min=1),
    seed: int | None = option("N", "The first trial's seed."),
    min_pass_rate: float | None = option("RATE", "Exit 1 below it; default 1.", min=0, max=1),
    store: Path = options.STORE,
    config: Path | None = options.CONFIG,
    as_json: bool = options.JSON,
) -> None:
    """Play a run back, or run its agent again.

    With `--offline -- CMD`, the agent gets the recorded answers, with or without changes.
    """
    words = agent_options.agent_command(context)
    is_fork = any((assignments, takes, live_from, name)) or (
        not perturb and any((others, upstream))
    )
    has_agent = bool(words or offline or online)
    if is_fork or perturb:
        has_agent = has_agent or bool(agent_options.agent_settings(context).command)
    if (is_fork or perturb) and (serve or check or not has_agent):
        raise AgentrrError(
            "a fork or a perturbation needs `-- CMD`, and neither --serve nor --check"
        )
    if is_fork and perturb:
        raise AgentrrError("--perturb goes without --set, --take, --from and --name; fork first")
    if perturb is None and (trials, seed, min_pass_rate) != (None, None, None):
        raise AgentrrError("--trials, --seed and --min-pass-rate go with --perturb")
    if live_from and not upstream:
        raise AgentrrError("--from lets the model answer live, so it needs --upstream URL")
    if serve and (words or check):
        raise AgentrrError("--serve runs the server alone; leave out --check and the command")
    if not (has_agent or serve or check):
        if any(
            (
                modules,
                functions,
                live,
                allow,
                stubs,
                fill_results,
                freeze,
                ignore,
                noise_from,
                port,
                timeout,
            )
        ):
            raise AgentrrError(
                "these options need an agent: end with `-- CMD`, or give --offline or --serve"
            )
        _play_back(options.finder(store), reference, config, as_json)
        return
    finder = options.finder(store)
    run = finder.run(reference)
    agent = agent_options.agent_for(context, run)
    if check:
        _check(run, agent, as_json)
    agent = replace(agent, stdout=agent_options.STDERR if as_json else None, port=port)
    chosen = choose(finder, config, None, decision, ignore, noise_from)
    if masks := [line for line in chosen.from_file if line.startswith(("ignore", "noise"))]:
        terminal.note(f"{chosen.file} set {', '.join(masks)}")
    if not (is_fork or perturb):
        _replay(run, agent, chosen.options.ignores, as_json)
    from agentrr.experiments.fork.answers import LiveModel
    from agentrr.experiments.fork.plan import parse_plan
    from agentrr.experiments.trials import TrialRunner
    from agentrr_formats.protocols.adapter import ADAPTER

    plan = parse_plan(run, assignments or (), takes or (), live_from, finder.run)
    agent = replace(agent, tools=replace(agent.tools, new_tools=plan.new_tools))
    other_runs = [finder.run(other) for other in others or ()]
    live_model = LiveModel(upstream, max_live_calls)
    runner = TrialRunner(run, agent, ADAPTER, chosen.options, live_model, other_runs)
    if perturb:
        again = ["replay", reference, *chosen.flags, *agent_options.repeated_options(context)]
        gate = 1.0 if min_pass_rate is None else min_pass_rate
        _perturb(runner, perturb, trials or _TRIALS, seed or 0, gate, store, again, words, as_json)
    _fork(runner, plan, reference, name, finder, as_json)


def _check(run: "Run", agent: "Agent", as_json: bool) -> NoReturn:
    from agentrr.replay.check import check_replay
    from agentrr_cli.render.replay_check import check_document, print_check

    check = check_replay(run, agent.tools, agent.command, agent.network.offline)
    if as_json:
        terminal.emit_json(check_document(check))
    else:
        print_check(run, check)
    exits.finish(finding=not check.ok)


def _fork(
    runner: "TrialRunner",
    plan: "ForkPlan",
    reference: str,
    name: str | None,
    finder: "RunFinder",
    as_json: bool,
) -> NoReturn:
    from agentrr.experiments.fork.job import make_fork
    from agentrr_cli.render import forked

    forked.warn_of_unmocked_code(runner.parent)
    fork = make_fork(
        runner, plan, name, finder, partial(forked.print_agent_output, as_json=as_json)
    )
    if as_json:
        terminal.emit_json(forked.fork_document(runner, fork))
    else:
        forked.print_fork(runner, fork)
        terminal.suggest(options.command_line(finder.store.path, "diff", reference, fork.reference))
    has_failed = fork.trial.failure is not None
    exits.finish(finding=has_failed, incomplete=bool(fork.trial.unapplied) and not has_failed)


def _perturb(
    runner: "TrialRunner",
    text: str,
    trials: int,
    seed: int,
    min_pass_rate: float,
    store: Path,
    again: list[str],
    words: list[str],
    as_json: bool,
) -> NoReturn:
    """`again` repeats this command, without its perturbation and the `words` after `--`."""
    from agentrr.experiments.perturb.invariance import check_invariance
    from agentrr_cli.render.invariance import invariance_document, print_invariance

    with terminal.progress() as progress:
        found = check_invariance(
            runner, text, trials, seed, min_pass_rate, lambda done: progress("Trials", done, trials)
        )
    if as_json:
        terminal.emit_json(invariance_document(runner, found))
    else:
        print_invariance(runner, found, min_pass_rate)
        if (smallest := found.smallest) is not None:
            flags = [f"--perturb={smallest.perturbation}", f"--seed={smallest.seed}", "--trials=1"]
            ending = ["--", *words] if words else []
            terminal.suggest(options.command_line(store, *again, *flags, *ending))
    exits.finish(finding=found.gate == "failed", incomplete=found.gate == "error")


def _play_back(finder: "RunFinder", reference: str, config: Path | None, as_json: bool) -> None:
    from agentrr_cli.commands.view import open_viewer
    from agentrr_cli.render.documents import run_document
    from agentrr_cli.render.playback import print_playback

    if as_json:
        terminal.emit_json(run_document(finder.run(reference)))
    elif terminal.is_screen():
        open_viewer(choose(finder, config), [reference])
    else:
        print_playback(finder.run(reference))


def _replay(run: "Run", agent: "Agent", ignores: "Ignores", as_json: bool) -> NoReturn:
    from agentrr.replay.engine import AgentVariables
    from agentrr.replay.job import replay
    from agentrr_cli.render.replayed import print_replay, print_variables, replay_document
    from agentrr_formats.protocols.adapter import ADAPTER

    def announce(url: str, variables: AgentVariables) -> None:
        if not agent.command:
            print_variables(url, variables, as_json)
            terminal.note(f"Serving {run.title} at {url}; Ctrl-C ends it.")

    result = replay(run, agent, ADAPTER, ignores, announce)
    if agent.clock_ns is not None and not result.execution.guard.hook_loaded:
        terminal.warn("--freeze had no effect: no Python process loaded the hook")
    if not agent.command:
        with redirect_stdout(sys.stderr):  # standard output holds the variables alone
            print_replay(result)
        exits.finish(finding=not result.identical)
    if as_json:
        terminal.emit_json(replay_document(result))
    else:
        print_replay(result)
    if result.execution.exit_status.stopped == "interrupted":
        raise typer.Exit(exits.INTERRUPTED)
    exits.finish(finding=not result.passed)
