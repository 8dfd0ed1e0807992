"""Which tools are mocked and which may run, from --tools, --tool, --stub and --live-tools."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentrr.errors import AgentrrError
from agentrr.model import Span
from agentrr.replay.tools.hook.messages import FoundFunction, ToolSettings

ALL_TOOLS = "*"  # what --live-tools with no name stands for


@dataclass(frozen=True)
class ToolPolicy:
    """A target is a module name, or the absolute path of a .py file."""

    modules: tuple[str, ...] = ()
    functions: dict[str, tuple[str, str]] = field(default_factory=dict)  # tool: module, function
    live: frozenset[str] = frozenset()  # these run for real, even if they have a mock
    others_live: bool = False  # so do all that have none
    all_live: bool = False  # a real run, in which the hook only records
    wanted: frozenset[str] = frozenset()  # from `--tool NAME`, whose function is to be found
    fill_results: bool = False  # a tool with no mock runs and fails, and its result is replaced
    stubs: dict[str, str] = field(default_factory=dict)  # a result for any arguments
    new_tools: frozenset[str] = frozenset()  # the run may lack these, and they are mocked too
    # Set by `with_found_tools`.
    found: tuple[FoundFunction, ...] = ()
    has_searched: bool = False  # all of the agent's source
    handoffs: frozenset[str] = frozenset()  # the framework's own, which only change the agent
    unmocked: frozenset[str] = frozenset()  # these run, against the recorded HTTP exchanges

    def __post_init__(self) -> None:
        if self.all_live and self.wanted:
            raise AgentrrError(f"--tool {min(self.wanted)}: write it as NAME=MODULE:FUNCTION")
        if both := self.live & self.stubs.keys():
            raise AgentrrError(f"{min(both)} is named by both --stub and --live-tools")

    @property
    def unrecorded(self) -> list[str]:
        """The tools to mock whether or not a run has them."""
        return sorted(self.new_tools.union(self.stubs))

    @property
    def named_targets(self) -> list[str]:
        return [*self.modules, *(module for module, _ in self.functions.values())]

    @property
    def targets(self) -> list[str]:
        return [*self.named_targets, *dict.fromkeys(function.target for function in self.found)]

    @property
    def named(self) -> frozenset[str]:
        """The tools, retrievals and graph nodes that have a function of their own to mock."""
        return self.wanted.union(self.functions, (function.tool for function in self.found))

    def may_run(self, tool: str) -> bool:
        """Whether a hooked function runs its body."""
        return self.all_live or tool in self.live or tool in self.unmocked

    def allows(self, tool: str) -> bool:
        """Whether a tool may go without a mock."""
        is_live = self.may_run(tool) or (self.others_live and tool not in self.stubs)
        return is_live or self.fill_results or tool in self.handoffs

    def requires_mock(self, step: Span) -> bool:
        """False for a retrieval that no flag names: it only reads, and may be done again."""
        return step.kind == "tool" or step.title in self.functions or step.title in self.wanted

    def fills(self, tool: str) -> bool:
        """Whether the result of a tool with no mock is replaced by the recorded one."""
        return self.fill_results and not self.may_run(tool) and tool not in self.handoffs

    def hook_settings(self, names: list[str]) -> ToolSettings:
        return {
            "modules": self.modules,
            "functions": self.functions,
            "found": self.found,
            "names": [*names, *self.unrecorded],
            "discover": self.all_live,
        }


def parse_tools(
    modules: Sequence[str] | None,
    functions: Sequence[str] | None,
    live: Sequence[str] | None = (),
    fill_results: bool = False,
) -> ToolPolicy:
    named = {}
    wanted = frozenset(text for text in functions or () if text and "=" not in text)
    for text in (text for text in functions or () if text not in wanted):
        tool, _, place = text.partition("=")
        module, _, function = place.rpartition(":")
        if not (tool and module and all(map(str.isidentifier, function.split(".")))):
            raise AgentrrError(f"--tool {text}: write it as NAME=MODULE:FUNCTION")
        named[tool] = _target(module), function
    names = {name for text in live or () for name in text.split(",")}
    targets = tuple(_target(module) for text in modules or () for module in text.split(","))
    live_names, others_live = frozenset(names - {ALL_TOOLS}), ALL_TOOLS in names
    if fill_results and others_live:
        raise AgentrrError("with --fill-results, --live-tools needs a tool's name")
    return ToolPolicy(
        targets, named, live_names, others_live, wanted=wanted, fill_results=fill_results
    )


def _target(module: str) -> str:
    if module.endswith(".py"):
        if not os.path.isfile(module):
            raise AgentrrError(f"{module}: no such file")
        return os.path.realpath(module)
    if not module or os.sep in module:
        raise AgentrrError(f"{module!r} is neither a module's name nor a .py file")
    return module
