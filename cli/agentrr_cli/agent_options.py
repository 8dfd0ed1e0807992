"""Options of the commands that run an agent."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from agentrr.errors import AgentrrError

if TYPE_CHECKING:
    from agentrr.replay.guard import Tools

STDERR = 2
_LIVE_TOOLS, _ALL = "--live-tools", "*"

CommandArgument = Annotated[
    list[str] | None, typer.Argument(metavar="-- CMD", help="The agent's own command.")
]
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


class WithOptionalValue(TyperGroup):
    """A command whose `--live-tools` may come without a value, which typer cannot express."""

    allow_interspersed_args = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        for at in range(end):
            if args[at] == _LIVE_TOOLS and (at + 1 == len(args) or args[at + 1].startswith("-")):
                args[at] = f"{_LIVE_TOOLS}={_ALL}"
        return super().parse_args(ctx, args)


def tools_from(
    modules: Sequence[str] | None, functions: Sequence[str] | None, live: Sequence[str] | None = ()
) -> "Tools":
    from agentrr.replay.guard import Tools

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
