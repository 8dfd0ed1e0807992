"""Options of the commands that run an agent."""

from typing import Any

import typer
from typer.core import TyperCommand

from agentrr_cli.options import flag, option

STDERR = 2
_COMMAND = "agentrr.command"
_LIVE_TOOLS = "--live-tools"

TOOLS = option("--tools MODULE", "A Python module or file that has tools; repeatable.")
TOOL = option("--tool NAME=MODULE:FUNCTION", "A tool whose function has another name.")
LIVE_TOOLS = option(f"{_LIVE_TOOLS} [NAME]", "Let this tool run for real, or all with no stand-in.")
TIMEOUT = option("SECONDS", "End the agent after this long.", min=0)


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
    params = context.params
    words = [f"{flag}={value}" for name, flag in flags.items() for value in params.get(name) or ()]
    words += [f"--upstream={params['upstream']}"] if params.get("upstream") else []
    return [*words, "--freeze"] if params.get("freeze") else words
