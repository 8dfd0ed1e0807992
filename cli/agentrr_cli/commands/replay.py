import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import exits, options
from agentrr_cli.options import DEFAULT_STORE, ConfigOption, JsonOption, RunArgument, StoreOption
from agentrr_cli.options import agent as agent_options
from agentrr_cli.options.agent import (
    MAX_LIVE_CALLS,
    FreezeOption,
    LiveToolsOption,
    MaxLiveCallsOption,
    TimeoutOption,
    ToolOption,
    ToolsOption,
    UpstreamOption,
    WithOption,
)
from agentrr_cli.options.compare import DecisionOption, IgnoreOption, NoiseFromOption, choose
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.diff.ignores import Ignores
    from agentrr.model.run import Run
    from agentrr.replay.engine import Agent

CLASS = agent_options.RunsAnAgent
_TRIALS = 20


def command(
    context: typer.Context,
    reference: RunArgument,
    modules: ToolsOption = None,
    functions: ToolOption = None,
    live: LiveToolsOption = None,
    freeze: FreezeOption = False,
    ignore: IgnoreOption = None,
    noise_from: NoiseFromOption = None,
    check: Annotated[
        bool, typer.Option("--check", help="Say what can be served, and run nothing.")
    ] = False,
    serve: Annotated[
        bool, typer.Option("--serve", help="Run the server alone, and print the variables.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="Default: any.")] = 0,
    timeout: TimeoutOption = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="PATH=VALUE", help="Fork: change a result, model or parameter."
        ),
    ] = None,
    takes: Annotated[
        list[str] | None,
        typer.Option("--take", metavar="LABEL=RUN", help="Fork: take a step from another run."),
    ] = None,
    live_from: Annotated[
        str | None, typer.Option("--from", metavar="LABEL", help="Fork: live from this step on.")
    ] = None,
    others: WithOption = None,
    upstream: UpstreamOption = None,
    max_live_calls: MaxLiveCallsOption = MAX_LIVE_CALLS,
    name: Annotated[str | None, typer.Option(help="Name the fork.")] = None,
    decision: DecisionOption = None,
    perturb: Annotated[
        str | None,
        typer.Option(
            metavar="LIST", help="Of delay=50ms, shuffle-results, reorder-tools, fail=TOOL."
        ),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"Perturbed runs; default {_TRIALS}.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The first trial's seed.")] = None,
    min_pass_rate: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="RATE", help="Exit 1 below it; default 1.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Play a run back, or run its agent again.

    With `-- CMD`, the agent gets the recorded answers, with or without changes.
    """
    words = agent_options.agent_command(context)
    is_fork = any((assignments, takes, live_from, name)) or (
        not perturb and any((others, upstream))
    )
    if (is_fork or perturb) and (serve or check or not words):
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
    if not (words or serve or check):
        if any((modules, functions, live, freeze, ignore, noise_from, port, timeout)):
            raise AgentrrError("these options need an agent: end with `-- CMD`, or give --serve")
        _play_back(options.finder(store).run(reference), as_json)
        return
    tools = agent_options.tools_from(modules, functions, live)
    finder = options.finder(store)
    run = finder.run(reference)
    if check:
        from agentrr.replay.check import check as prospects
        from agentrr.replay.matching.recorded_calls import RecordedCalls
        from agentrr_cli.render.replay_check import print_prospects

        rows = prospects(RecordedCalls(run, tools.functions), tools, words or ())
        ok = print_prospects(run, rows, bool(tools.targets), as_json)
        exits.finish(finding=not ok)

    from agentrr.replay.engine import Agent
    from agentrr.replay.job import frozen

    stdout = agent_options.STDERR if as_json else None
    agent = Agent(words or (), tools, timeout, stdout=stdout, port=port)
    chosen = choose(finder.run, config, None, decision, ignore, noise_from)
    if masks := [line for line in chosen.from_file if line.startswith(("ignore", "noise"))]:
        terminal.note(f"{chosen.file} set {', '.join(masks)}")
    agent = frozen(agent, run) if freeze else agent
    if not (is_fork or perturb):
        _replay(run, agent, chosen.options.ignores, as_json)
        return
    from agentrr.experiments.fork.answers import Budget
    from agentrr_cli import whatif

    beside = [finder.run(other) for other in others or ()]
    stage = whatif.stage_for(run, agent, chosen.options, beside, upstream, Budget(max_live_calls))
    if perturb:
        again = ["replay", reference, *chosen.flags, *agent_options.repeated(context)]
        gate = 1.0 if min_pass_rate is None else min_pass_rate
        whatif.perturb(stage, perturb, trials or _TRIALS, seed or 0, gate, store, again, as_json)
    else:
        from agentrr.experiments.fork.edits import plan_from

        plan = plan_from(run, assignments or (), takes or (), live_from, finder.run)
        whatif.fork(stage, plan, reference, name, finder, as_json)


def _play_back(run: "Run", as_json: bool) -> None:
    from agentrr_cli.render.documents import run_document
    from agentrr_cli.render.playback import browse, play

    if as_json:
        terminal.emit_json(run_document(run))
    elif terminal.is_interactive():
        browse(run)
    else:
        play(run)


def _replay(run: "Run", agent: "Agent", ignores: "Ignores", as_json: bool) -> None:
    from agentrr.replay.job import replay
    from agentrr.replay.server.exchange import Variables
    from agentrr_cli.render.replayed import print_variables, print_verdict, verdict_document
    from agentrr_formats.protocols.adapter import REPLAY_ADAPTER

    def announce(url: str, variables: Variables) -> None:
        if not agent.command:
            print_variables(url, variables, as_json)
            terminal.note(f"Serving {run.title} at {url}; Ctrl-C ends it.")

    verdict = replay(run, agent, REPLAY_ADAPTER, ignores, announce)
    if agent.clock_ns is not None and not verdict.performance.guard.hook_loaded:
        terminal.warn("--freeze had no effect: no Python process loaded the hook")
    if not agent.command:
        with redirect_stdout(sys.stderr):  # standard output holds the variables alone
            print_verdict(verdict)
        exits.finish(finding=not verdict.identical)
    if as_json:
        terminal.emit_json(verdict_document(verdict))
    else:
        print_verdict(verdict)
    if verdict.performance.ending.stopped == "interrupted":
        raise typer.Exit(exits.INTERRUPTED)
    exits.finish(finding=not verdict.passed)
