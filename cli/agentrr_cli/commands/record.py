"""`agentrr record`."""

from pathlib import Path

import typer

from agentrr_cli import exits, options
from agentrr_cli.options import agent as agent_options
from agentrr_cli.options import argument, flag, option
from agentrr_cli.render import terminal


def command(
    words: list[str] = argument("-- CMD", "The agent's command."),
    name: str = option("--name", "Name the run and its bundle.", ...),
    upstream: str | None = option("URL", "Default: the base URL that is set."),
    http: bool = flag("--http", "Keep all HTTP too, so that a replay runs the real tools."),
    modules: list[str] | None = agent_options.TOOLS,
    functions: list[str] | None = agent_options.TOOL,
    seed: int | None = option("N", "Pin the seed, where the API has one."),
    temperature: float | None = option("T", "Pin the temperature.", min=0, max=2),
    timeout: float | None = agent_options.TIMEOUT,
    output: Path | None = option("--output -o PATH", "Write here, not into the store."),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Run an agent for real, and keep every exchange as a bundle."""
    from agentrr.ingest.job import name_new_runs
    from agentrr.replay.engine import Agent
    from agentrr.replay.record import record
    from agentrr.replay.tools.policy import parse_tools
    from agentrr.store.folder import StoreFolder
    from agentrr_cli.render.ingested import warn_about
    from agentrr_cli.render.replayed import print_recorded, recorded_document, warn_of_gaps
    from agentrr_formats.protocols.adapter import ADAPTER

    tools = parse_tools(modules, functions)
    agent = Agent(words, tools, timeout, stdout=agent_options.STDERR if as_json else None)
    pins = {k: v for k, v in (("seed", seed), ("temperature", temperature)) if v is not None}
    result = record(agent, ADAPTER, upstream, pins, name, output or StoreFolder(store), http)
    warn_about(result.report)
    warn_of_gaps(result)
    reference = name_new_runs(options.finder(output or store), result.report)[0]
    if as_json:
        terminal.emit_json(recorded_document(result))
    else:
        print_recorded(result, reference)
        flags = [f"--tools={module}" for module in modules or ()]
        flags += [f"--tool={function}" for function in functions or ()]
        flags = ["--offline"] if http else flags
        terminal.suggest(
            options.command_line(output or store, "replay", reference, *flags, "--", *words)
        )
    execution = result.execution
    if execution.exit_status.stopped == "interrupted":
        raise typer.Exit(exits.INTERRUPTED)
    has_failed = execution.exit_status.failure is not None
    exits.finish(finding=has_failed, incomplete=not execution.events and not has_failed)
