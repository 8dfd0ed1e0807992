"""Check what a replay can serve, without running or importing the agent's code."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from agentrr.errors import AgentrrError
from agentrr.model import Run, Span, gaps
from agentrr.replay.matching.recorded_calls import RecordedCalls, why_unservable
from agentrr.replay.tools.hook import rewrite
from agentrr.replay.tools.policy import ToolPolicy

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_IGNORES_PYTHONPATH = re.compile(r"-[bBdiOPqRsuvx]*[IES]")
_INPUT_GAPS = (gaps.NO_INPUT, gaps.CUT_INPUT, gaps.REDACTED, gaps.DROPPED)


@dataclass(frozen=True)
class StepCheck:
    step: str
    # wire: the recorded bytes. own: the agent's own code does it again. skipped: inside a tool.
    status: Literal["wire", "rebuilt", "stand_in", "live", "own", "skipped", "missing"]
    notes: list[str]


@dataclass(frozen=True)
class ReplayCheck:
    steps: list[StepCheck]

    @property
    def missing(self) -> int:
        return sum(step.status == "missing" for step in self.steps)

    @property
    def ok(self) -> bool:
        """Whether the whole run can be replayed."""
        is_served = any(step.status in ("wire", "rebuilt", "stand_in") for step in self.steps)
        return is_served and not self.missing


def check_replay(run: Run, tools: ToolPolicy, command: Sequence[str]) -> ReplayCheck:
    recorded = RecordedCalls(run, tools.functions)
    defined = defined_tools(recorded, tools, command)
    rows = []
    for step in sorted([*recorded.run.steps, *recorded.other_requests], key=lambda step: step.pos):
        outer = recorded.inside.get(step)
        if outer is not None and not _runs(outer, tools, defined):
            rows.append(StepCheck(step.label, "skipped", [f"taken inside {outer.label}"]))
        elif step.kind in ("llm", "other"):
            rows.append(_request(step))
        elif step in recorded.tool_calls:
            rows.append(_tool(step, tools, defined))
        else:
            rows.append(StepCheck(step.label, "own", []))
        rows += [_tool(s, tools, defined) for s in recorded.unanswered if s.caller == step.pos]
    return ReplayCheck(rows)


def _request(step: Span) -> StepCheck:
    if problem := why_unservable(step):
        return StepCheck(step.label, "missing", [problem])
    notes = [] if step.error is None else ["a recorded error"]
    if step.wire is not None:
        return StepCheck(step.label, "wire", notes)
    notes += [gaps.describe(gap) for gap in _INPUT_GAPS if gap in step.gaps]
    if step.tools is None and step.calls:
        notes.append("tool definitions not recorded")
    return StepCheck(step.label, "rebuilt", notes)


def _runs(step: Span, tools: ToolPolicy, defined: set[str]) -> bool:
    return tools.may_run(step.title) or (tools.others_live and step.title not in defined)


def _tool(step: Span, tools: ToolPolicy, defined: set[str]) -> StepCheck:
    problem = why_unservable(step)
    if _runs(step, tools, defined):
        return StepCheck(step.label, "live", [problem] if problem else [])
    if problem:
        return StepCheck(step.label, "missing", [problem])
    if tools.targets and step.title not in defined:
        where = ", ".join(dict.fromkeys(tools.targets))
        return StepCheck(step.label, "missing", [f"no such function found in {where}"])
    return StepCheck(step.label, "stand_in", [] if step.error is None else ["a recorded failure"])


def defined_tools(recorded: RecordedCalls, tools: ToolPolicy, command: Sequence[str]) -> set[str]:
    """The tools whose functions are in this folder, beside the script or on PYTHONPATH."""
    scripts = [word for word in command if word.endswith(".py") and os.path.isfile(word)]
    folders = [*map(os.path.dirname, scripts), ".", "src"]
    folders += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    settings, found = tools.hook_settings(list(recorded.tools)), set[str]()
    for target in tools.targets:
        is_main = target == "__main__" and scripts
        path = scripts[0] if is_main else rewrite.source_file(target, folders)
        for file in _files_of(path):
            with suppress(SyntaxError, ValueError):
                tree = rewrite.parse_file(file)
                found.update(name for name, _ in rewrite.tools_in(tree, target, file, settings))
    return found


def _files_of(path: str | None) -> list[str]:
    if path is None or os.path.basename(path) != "__init__.py":
        return [path] if path else []
    walk = os.walk(os.path.dirname(path))
    return [os.path.join(at, name) for at, _, names in walk for name in names if name[-3:] == ".py"]


def refuse_unsafe(recorded: RecordedCalls, tools: ToolPolicy, command: Sequence[str]) -> None:
    """Refuse unknown tool names, and unmocked tools that run before the first model reply."""
    for name in sorted((tools.live | tools.functions.keys()) - recorded.tools.keys()):
        if any(name in (step.wire or "") for step in recorded.model_calls):
            continue  # a vendor's built-in tool, such as a shell, has no definition
        known = ", ".join(recorded.tools) or "none"
        raise AgentrrError(f"{recorded.run.title} has no tool {name}; its tools are {known}")
    early = [step for step in recorded.early if not tools.allows(step.title)]
    defined = defined_tools(recorded, tools, command) if early and _loads_hook(command) else set()
    for step in early:
        if step.title not in defined:
            raise AgentrrError(
                f"the agent's own code called {step.title} before any model answered, and would "
                "do so again for real, so it was not started.\n"
                "Run it as `python ...`, without -I, -E or -S, and give --tools FILE.py or "
                f"--tool {step.title}=FILE.py:FUNCTION; or allow it with --live-tools {step.title}"
            )


def _loads_hook(command: Sequence[str]) -> bool:
    """Whether the command is plainly Python, with no flag that ignores PYTHONPATH."""
    if not command:
        return True
    is_python = _PYTHON.fullmatch(os.path.basename(command[0])) is not None
    flags = takewhile(lambda w: not w.endswith(".py") and w not in ("-m", "-c"), command[1:])
    return is_python and not any(map(_IGNORES_PYTHONPATH.match, flags))
