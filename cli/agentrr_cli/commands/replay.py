import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import agent_options, exits, options, terminal
from agentrr_cli.agent_options import (
    CommandArgument,
    LiveToolsOption,
    TimeoutOption,
    ToolOption,
    ToolsOption,
)
from agentrr_cli.compare_options import IgnoreOption, NoiseFromOption, choose
from agentrr_cli.options import DEFAULT_STORE, ConfigOption, JsonOption, RunArgument, StoreOption

if TYPE_CHECKING:
    from agentrr.compare.ignores import Ignores
    from agentrr.model import Run
    from agentrr.replay.engine import Agent

app = typer.Typer(cls=agent_options.WithOptionalValue, subcommand_metavar="")


@app.callback(invoke_without_command=True)
def command(
    reference: RunArgument,
    words: CommandArgument = None,
    modules: ToolsOption = None,
    functions: ToolOption = None,
    live: LiveToolsOption = None,
    freeze: Annotated[
        bool, typer.Option("--freeze", help="Pin Python's clock and random seed to the run's.")
    ] = False,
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
    store: StoreOption = DEFAULT_STORE,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run an agent again on a run's recorded answers, or play it back step by step."""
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
        from agentrr.replay.script import Script
        from agentrr_cli.render.prospects import print_prospects

        rows = prospects(Script(run, tools.functions), tools, words or ())
        ok = print_prospects(run, rows, bool(tools.targets), as_json)
        exits.finish(finding=not ok)

    from agentrr.replay.engine import Agent
    from agentrr.replay.job import frozen

    stdout = agent_options.STDERR if as_json else None
    agent = Agent(words or (), tools, timeout, stdout=stdout, port=port)
    chosen = choose(finder.run, config, ignore=ignore, noise_from=noise_from)
    if masks := [line for line in chosen.from_file if line.startswith(("ignore", "noise"))]:
        terminal.note(f"{chosen.file} set {', '.join(masks)}")
    _replay(run, frozen(agent, run) if freeze else agent, chosen.options.ignores, as_json)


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
    from agentrr.replay.exchange import Variables
    from agentrr.replay.job import replay
    from agentrr_cli.render.replayed import print_variables, print_verdict, verdict_document
    from agentrr_formats.wire.wiring import WIRING

    def announce(url: str, variables: Variables) -> None:
        if not agent.command:
            print_variables(url, variables, as_json)
            terminal.note(f"Serving {run.title} at {url}; Ctrl-C ends it.")

    verdict = replay(run, agent, WIRING, ignores, announce)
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
