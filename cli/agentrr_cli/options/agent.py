"""Options of the commands that run an agent."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from agentrr.errors import AgentrrError

if TYPE_CHECKING:
    from agentrr.replay.tools.guard import Tools

STDERR = 2
_COMMAND = "agentrr.command"
_LIVE_TOOLS, _ALL = "--live-tools", "*"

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


class RunsAnAgent(TyperCommand):
    """Takes `-- CMD` apart from the other arguments, and `--live-tools` with no value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        own, ctx.meta[_COMMAND] = args[:end], args[end + 1 :]
        for at, word in enumerate(own):
            if word == _LIVE_TOOLS and (at + 1 == end or own[at + 1].startswith("-")):
                own[at] = f"{_LIVE_TOOLS}={_ALL}"
        return super().parse_args(ctx, own)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- CMD]"]


def agent_command(context: typer.Context) -> list[str]:
    """The words after `--`, in a command of the class `RunsAnAgent`."""
    return list(context.meta[_COMMAND])


def repeated(context: typer.Context) -> list[str]:
    """The options that say how to run the agent, as they were given, for a suggested command."""
    flags = {"modules": "--tools", "functions": "--tool", "live": _LIVE_TOOLS, "others": "--with"}
    given = context.params
    words = [f"{flag}={value}" for name, flag in flags.items() for value in given.get(name) or ()]
    words += [f"--upstream={given['upstream']}"] if given.get("upstream") else []
    return words + ["--freeze"] * bool(given.get("freeze"))


def checked_url(upstream: str | None) -> str | None:
    if upstream is not None and not upstream.startswith(("http://", "https://")):
        raise AgentrrError(
            f"--upstream {upstream}: give a URL that starts with http:// or https://"
        )
    return upstream


def tools_from(
    modules: Sequence[str] | None, functions: Sequence[str] | None, live: Sequence[str] | None = ()
) -> "Tools":
    from agentrr.replay.tools.guard import Tools

    named = {}
    for text in functions or ():
        tool, _, place = text.partition("=")
        module, _, function = place.rpartition(":")
        if not (tool and module and all(map(str.isidentifier, function.split(".")))):
            raise AgentrrError(f"--tool {text}: write it as NAME=MODULE:FUNCTION")
        named[tool] = _target(module), function
    names = {name for text in live or () for name in text.split(",")}
    targets = tuple(_target(module) for text in modules or () for module in text.split(","))
    return Tools(targets, named, frozenset(names - {_ALL}), others_live=_ALL in names)


def _target(module: str) -> str:
    if module.endswith(".py"):
        if not os.path.isfile(module):
            raise AgentrrError(f"{module}: no such file")
        return os.path.realpath(module)
    if not module or os.sep in module:
        raise AgentrrError(f"{module!r} is neither a module's name nor a .py file")
    return module
