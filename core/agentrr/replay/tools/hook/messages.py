"""The JSON that the tool hook and `agentrr mcp` exchange with the replay server."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, Union


class FoundFunction(NamedTuple):
    tool: str
    target: str  # a module's name, or a file's absolute path
    function: str  # with the classes and functions around it


class ToolSettings(TypedDict):
    modules: Sequence[str]  # from --tools
    functions: Mapping[str, tuple[str, str]]  # from --tool; tool: module, function
    found: Sequence[FoundFunction]  # in the agent's source, by the server
    names: list[str]  # of the tools known so far
    discover: bool  # while recording, any public function may turn out to be a tool


class HookSettings(ToolSettings):
    nodes: list[str]  # those of the names that are graph nodes
    port: int
    control_path: str
    any_address: bool  # offline, a request to any address may be a model call
    times_out: bool  # a recorded model call did
    clock_ns: int | None
    run_hash: str | None


class _ExceptionText(TypedDict):
    type: str
    message: str


class RecordedException(_ExceptionText, total=False):
    functions: list[str]  # those that its stack trace passes through
    arguments: list[Any] | None
    attributes: dict[str, Any]


class HookLoaded(TypedDict):
    action: Literal["hook_loaded"]  # answered with a seed for `random`, or None
    program: str


class ToolsMocked(TypedDict):
    action: Literal["mocked", "mocked_over_mcp"]
    targets: list[str]
    tools: list[str]


class ListTools(TypedDict):
    action: Literal["list_tools"]  # answered with each tool's definition, by name


class ToolCalled(TypedDict):
    action: Literal["call", "call_over_mcp"]  # answered with a ToolAnswer
    tool: str
    arguments: str  # JSON text


class ToolFinished(TypedDict):
    action: Literal["finished"]
    ticket: int
    value: Any
    literal: str | None  # the value's repr, where JSON would not bring it back
    raised: RecordedException | None


class ToolReplayed(TypedDict):
    action: Literal["replayed"]
    output: str
    literal: str | None
    failed: bool
    raised: list[RecordedException]


class ToolMayRun(TypedDict):
    action: Literal["run"]
    ticket: int  # to send back in ToolFinished


class ToolMissed(TypedDict):
    action: Literal["miss"]
    message: str


ControlMessage = Union[HookLoaded, ToolsMocked, ListTools, ToolCalled, ToolFinished]  # noqa: UP007
ToolAnswer = Union[ToolReplayed, ToolMayRun, ToolMissed]  # noqa: UP007
