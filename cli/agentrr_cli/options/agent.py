"""Options of the commands that run an agent."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

STDERR = 2
_COMMAND = "agentrr.command"
_LIVE_TOOLS = "--live-tools"

ToolsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--tools", metavar="MODULE", help="A Python module or file that has tools; repeatable."
    ),
]
ToolOption = Annotated[
    list[str] | None,
    typer.Option(
        "--tool", metavar="NAME=MODULE:FUNCTION", help="A tool whose function has another name."
    ),
]
LiveToolsOption = Annotated[
    list[str] | None,
    typer.Option(
        _LIVE_TOOLS, metavar="[NAME]", help="Let this tool run for real, or all with no stand-in."
    ),
]
TimeoutOption = Annotated[
    float | None, typer.Option(min=0, metavar="SECONDS", help="End the agent after this long.")
]


UpstreamOption = Annotated[
    str | None, typer.Option("--upstream", metavar="URL", help="Let model calls go live, to here.")
]
MaxLiveCallsOption = Annotated[
    int, typer.Option("--max-live-calls", min=0, metavar="N", help="Stop at this many, in all.")
]
WithOption = Annotated[
    list[str] | None,
    typer.Option("--with", metavar="RUN", help="Borrow answers from this run too; repeatable."),
]
FreezeOption = Annotated[
    bool, typer.Option("--freeze", help="Pin Python's clock and random seed to the run's.")
]
MAX_LIVE_CALLS = 1000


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
