"""`agentrr record`."""

from pathlib import Path
from typing import Annotated

import typer

from agentrr_cli import exits, options
from agentrr_cli.options import DEFAULT_STORE, JsonOption, StoreOption
from agentrr_cli.options import agent as agent_options
from agentrr_cli.render import terminal


def command(
    words: Annotated[list[str], typer.Argument(metavar="-- CMD", help="The agent's command.")],
    name: Annotated[str, typer.Option(help="Name the run and its bundle.")],
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Default: the base URL that is set.")
    ] = None,
    modules: agent_options.ToolsOption = None,
    functions: agent_options.ToolOption = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Pin the seed, where the API has one.")
    ] = None,
    temperature: Annotated[
        float | None, typer.Option(min=0, max=2, metavar="T", help="Pin the temperature.")
    ] = None,
    timeout: agent_options.TimeoutOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="Write here, not into the store."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Run an agent for real, and keep every exchange as a bundle."""
    from agentrr.ingest.job import name_new_runs
    from agentrr.replay.engine import Agent
    from agentrr.replay.record import record
    from agentrr.replay.tools.policy import parse_tools
    from agentrr.store.folder import Store
    from agentrr_cli.render.ingested import warn_about
    from agentrr_cli.render.recorded import print_recorded, recorded_document, warn_of_gaps
    from agentrr_formats.protocols.adapter import ADAPTER

    tools = parse_tools(modules, functions)
    agent = Agent(words, tools, timeout, stdout=agent_options.STDERR if as_json else None)
    pins = {k: v for k, v in (("seed", seed), ("temperature", temperature)) if v is not None}
    result = record(agent, ADAPTER, upstream, pins, name, output or Store(store))
    warn_about(result.report)
    warn_of_gaps(result)
    reference = name_new_runs(options.finder(output or store), result.report)[0]
    if as_json:
        terminal.emit_json(recorded_document(result))
    else:
        print_recorded(result, reference)
        flags = [f"--tools={module}" for module in modules or ()]
        flags += [f"--tool={function}" for function in functions or ()]
        terminal.suggest(
            options.command_line(output or store, "replay", reference, *flags, "--", *words)
        )
    execution = result.execution
    if execution.exit_status.stopped == "interrupted":
        raise typer.Exit(exits.INTERRUPTED)
    has_failed = execution.exit_status.failure is not None
    exits.finish(finding=has_failed, incomplete=not execution.events and not has_failed)
