"""Options of the commands that run an agent."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperCommand

from agentrr.errors import AgentrrError
from agentrr_cli.options import flag, option
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.model import Run
    from agentrr.replay.agent_settings import AgentSettings
    from agentrr.replay.engine import Agent

STDERR = 2
NO_COMMAND = (
    "say how the agent is run: end with `-- CMD`, or set `command` in [agent] of agentrr.toml"
)
_COMMAND = "agentrr.command"
_LIVE_TOOLS = "--live-tools"

TOOLS = option("--tools MODULE", "A Python module or file that has tools; repeatable.")
TOOL = option("--tool NAME[=MODULE:FUNCTION]", "Stand in for this tool, graph node or retrieval.")
LIVE_TOOLS = option(f"{_LIVE_TOOLS} [NAME]", "Let this tool run for real, or all with no stand-in.")
FILL_RESULTS = flag(
    "--fill-results",
    "Offline: let tools with no stand-in fail, and give the model the recorded results.",
)
STUB = option(
    "--stub TOOL=JSON", "Answer this tool, or 'POST HOST/PATH', whatever it is asked; repeatable."
)
TIMEOUT = option("SECONDS", "End the agent after this long.", min=0)
OFFLINE = flag("--offline", "Give the agent no network but agentrr.")
ONLINE = flag("--online", "Leave the network open, whatever the settings.")
ALLOW = option("--allow RULE", "Offline, let 'GET HOST/PATH*' or HOST:PORT through; repeatable.")
UPSTREAM = option("--upstream URL", "Let model calls go live, to here.")
MAX_LIVE_CALLS = option("--max-live-calls N", "Stop at this many, in all.", 1000, min=0)
WITH = option("--with RUN", "Borrow answers from this run too; repeatable.")
FREEZE = flag("--freeze", "Pin Python's clock and random seed to the run's.")


class AgentCommand(TyperCommand):
    """Splits `-- CMD` from the other arguments, and accepts `--live-tools` with no value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        from agentrr.replay.tools.policy import ALL_TOOLS

        end = args.index("--") if "--" in args else len(args)
        options, ctx.meta[_COMMAND] = args[:end], args[end + 1 :]
        for at, word in enumerate(options):
            if word == _LIVE_TOOLS and (at + 1 == end or options[at + 1].startswith("-")):
                options[at] = f"{_LIVE_TOOLS}={ALL_TOOLS}"
        return super().parse_args(ctx, options)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- CMD]"]


def agent_command(context: typer.Context) -> list[str]:
    """The words after `--`, in a command of the class `AgentCommand`."""
    return list(context.meta[_COMMAND])


def repeated_options(context: typer.Context) -> list[str]:
    """The options that say how to run the agent, as they were given, for a suggested command."""
    flags = {"modules": "--tools", "functions": "--tool", "live": _LIVE_TOOLS, "others": "--with"}
    flags |= {"allow": "--allow", "stubs": "--stub"}
    params = context.params
    words = [f"{flag}={value}" for name, flag in flags.items() for value in params.get(name) or ()]
    words += [f"--upstream={params['upstream']}"] if params.get("upstream") else []
    switches = ("freeze", "offline", "online", "fill_results")
    return words + [f"--{name.replace('_', '-')}" for name in switches if params.get(name)]


def agent_settings(context: typer.Context) -> "AgentSettings":
    """The command's flags over the `[agent]` section."""
    from agentrr.replay.agent_settings import AgentSettings
    from agentrr.settings import load_settings

    params = context.params
    settings = load_settings(Path(params["config"]) if params.get("config") else None)
    is_open = params.get("online") or params.get("serve")
    if params.get("offline") and is_open:
        raise AgentrrError("--offline goes with neither --online nor --serve")
    merged = AgentSettings(
        command=context.meta.get(_COMMAND) or [],
        tools=list(params.get("modules") or ()),
        tool=list(params.get("functions") or ()),
        live_tools=list(params.get("live") or ()),
        allow=list(params.get("allow") or ()),
        stub=list(params.get("stubs") or ()),
        fill_results=bool(params.get("fill_results")),
        freeze=bool(params.get("freeze")),
        timeout=params.get("timeout"),
        offline=bool(params.get("offline")),
    ).over(settings)
    if params.get("allow") and (is_open or not merged.offline):
        raise AgentrrError("--allow goes with --offline; without it, nothing is blocked")
    command = [] if params.get("serve") else merged.command
    return replace(merged, command=command, offline=merged.offline and not is_open)


def agent_for(context: typer.Context, run: "Run") -> "Agent":
    """The agent that the command's flags and settings describe, ready to run on `run`."""
    settings, params = agent_settings(context), context.params
    is_started = not (params.get("serve") or params.get("check"))
    if is_started and not settings.command:
        raise AgentrrError(NO_COMMAND)
    is_online = bool(params.get("online"))
    # A script from before there were placeholders may hold such braces for its own ends.
    fills_command = settings.offline or is_online or not context.meta.get(_COMMAND)
    agent = settings.agent_for(run, any_provider=is_online, fills_command=fills_command)
    if is_started and not settings.offline:
        warn_of_open_network()
    return agent


def warn_of_open_network() -> None:
    terminal.warn("the network is open, and agentrr does not see all that goes live; use --offline")
