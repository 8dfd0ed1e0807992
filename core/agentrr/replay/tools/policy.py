"""Which tools are mocked and which may run, from --tools, --tool and --live-tools."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentrr.errors import AgentrrError
from agentrr.replay.tools.hook.messages import ToolSettings

ALL_TOOLS = "*"  # what --live-tools with no name stands for


@dataclass(frozen=True)
class ToolPolicy:
    """A target is a module name, or the absolute path of a .py file."""

    modules: tuple[str, ...] = ()
    functions: dict[str, tuple[str, str]] = field(default_factory=dict)  # tool: module, function
    live: frozenset[str] = frozenset()  # these run for real, even if they have a mock
    others_live: bool = False  # so do all that have none
    all_live: bool = False  # a real run, in which the hook only records

    @property
    def targets(self) -> list[str]:
        return [*self.modules, *(module for module, _ in self.functions.values())]

    def may_run(self, tool: str) -> bool:
        """Whether a hooked function runs its body."""
        return self.all_live or tool in self.live

    def allows(self, tool: str) -> bool:
        """Whether a tool may go without a mock."""
        return self.others_live or self.may_run(tool)

    def hook_settings(self, names: list[str]) -> ToolSettings:
        modules, named = self.modules, self.functions
        return {"modules": modules, "functions": named, "names": names, "discover": self.all_live}


def parse_tools(
    modules: Sequence[str] | None, functions: Sequence[str] | None, live: Sequence[str] | None = ()
) -> ToolPolicy:
    named = {}
    for text in functions or ():
        tool, _, place = text.partition("=")
        module, _, function = place.rpartition(":")
        if not (tool and module and all(map(str.isidentifier, function.split(".")))):
            raise AgentrrError(f"--tool {text}: write it as NAME=MODULE:FUNCTION")
        named[tool] = _target(module), function
    names = {name for text in live or () for name in text.split(",")}
    targets = tuple(_target(module) for text in modules or () for module in text.split(","))
    return ToolPolicy(targets, named, frozenset(names - {ALL_TOOLS}), ALL_TOOLS in names)


def _target(module: str) -> str:
    if module.endswith(".py"):
        if not os.path.isfile(module):
            raise AgentrrError(f"{module}: no such file")
        return os.path.realpath(module)
    if not module or os.sep in module:
        raise AgentrrError(f"{module!r} is neither a module's name nor a .py file")
    return module
