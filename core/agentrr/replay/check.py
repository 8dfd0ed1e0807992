"""Check what a replay can serve, without running or importing the agent's code."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from agentrr.errors import AgentrrError
from agentrr.model import Run, Span, gaps
from agentrr.replay.matching.recorded_calls import RecordedCalls, ancestors, why_unservable
from agentrr.replay.network.exchanges import is_exchange
from agentrr.replay.tools.discovery import find_functions, with_found_tools
from agentrr.replay.tools.hook import rewrite
from agentrr.replay.tools.policy import ToolPolicy
from agentrr.replay.tools.sources import AgentSources, parsed_file

# Span names that show a call of an embedding model, and a search that makes one.
_EMBEDDING = re.compile(r"embed", re.IGNORECASE)
_VECTOR_SEARCH = re.compile(r"embed|vector|semantic|similar", re.IGNORECASE)
_INPUT_GAPS = (gaps.NO_INPUT, gaps.CUT_INPUT, gaps.REDACTED, gaps.DROPPED)


@dataclass(frozen=True)
class StepCheck:
    step: str
    # wire: the recorded bytes. own: the agent's own code does it again. skipped: inside a tool.
    # filled: the tool runs and fails, and the model is given the recorded result.
    status: Literal["wire", "rebuilt", "stand_in", "filled", "live", "own", "skipped", "missing"]
    notes: list[str]


@dataclass(frozen=True)
class ReplayCheck:
    steps: list[StepCheck]
    runs_for_real: list[str]  # the recorded spans whose code the agent will run again
    assumes_stand_ins: bool  # for tools whose functions nobody looked for

    @property
    def missing(self) -> int:
        return sum(step.status == "missing" for step in self.steps)

    @property
    def ok(self) -> bool:
        """Whether the whole run can be replayed."""
        is_served = any(step.status in ("wire", "rebuilt", "stand_in") for step in self.steps)
        return is_served and not self.missing


def check_replay(
    run: Run, tools: ToolPolicy, command: Sequence[str], is_offline: bool = False
) -> ReplayCheck:
    tools = with_found_tools(tools, [run], command, is_offline)
    recorded = RecordedCalls(run, tools.named)
    _refuse_unknown_names(recorded, tools)
    return _Checker(recorded, tools, command).check()


class _Checker:
    def __init__(self, recorded: RecordedCalls, tools: ToolPolicy, command: Sequence[str]) -> None:
        self._recorded, self._tools = recorded, tools
        self._sources, self._tree = AgentSources(command), recorded.tree
        self._defined = _defined_tools(recorded, tools, self._sources)
        self._assumes_stand_ins = False

    def check(self) -> ReplayCheck:
        recorded, rows, checked = self._recorded, [], dict[Span, StepCheck]()
        listed = {*recorded.run.steps, *recorded.other_requests, *recorded.nodes}
        for span in recorded.run.spans:
            if span in listed or is_exchange(span) or self._is_lost_embedding(span):
                rows.append(checked.setdefault(span, self._step(span)))
                rows += [self._tool(s) for s in recorded.unanswered if s.caller == span.pos]
        return ReplayCheck(rows, self._real_spans(checked), self._assumes_stand_ins)

    def _step(self, step: Span) -> StepCheck:
        recorded = self._recorded
        outer = recorded.inside.get(step)
        if outer is not None and self._is_mocked(outer):
            return StepCheck(step.label, "skipped", [f"taken inside {outer.label}"])
        if is_exchange(step) and step.output is None:
            return StepCheck(step.label, "missing", ["its answer was not kept"])
        if is_exchange(step):
            return StepCheck(step.label, "wire", [])
        if step in recorded.tool_calls:
            return self._tool(step)
        if step.kind == "llm" or step.wire is not None:
            return _request(step)
        if step.kind == "other" or (step.kind == "retrieval" and self._needs_embeddings(step)):
            note = "it runs again, and the trace has no embeddings to serve it"
            return StepCheck(step.label, "missing", [note, self._remedy(step)])
        return StepCheck(step.label, "own", [])

    def _is_lost_embedding(self, span: Span) -> bool:
        """A call of an embedding model that was traced as a plain span, outside any step."""
        if span.kind != "other" or not _EMBEDDING.search(span.name):
            return False
        around = ancestors(span, self._tree)
        return not any(a.step or _EMBEDDING.search(a.name) for a in around)

    def _needs_embeddings(self, step: Span) -> bool:
        if step.title in self._tools.live or self._recorded.other_requests:
            return False
        inner = (s for s in self._recorded.run.spans if step in ancestors(s, self._tree))
        if any(_VECTOR_SEARCH.search(span.name) for span in (step, *inner)):
            return True
        return bool(self._sources.command) and self._sources.mentions("embed")

    def _remedy(self, step: Span) -> str:
        if step.kind == "retrieval" and not self._tools.has_searched:
            return f"give --offline, or --tool {step.title}"
        return "stand in for it, or for a node around it, with --tool NAME=MODULE:FUNCTION"

    def _runs(self, step: Span) -> bool:
        tools = self._tools
        return tools.may_run(step.title) or (tools.others_live and step.title not in self._defined)

    def _is_mocked(self, step: Span) -> bool:
        is_unmocked = self._tools.allows(step.title) and step.title not in self._defined
        return not (self._runs(step) or is_unmocked)

    def _tool(self, step: Span) -> StepCheck:
        problem = None if step.title in self._tools.stubs else self._recorded.why_unservable(step)
        is_defined = step.title in self._defined
        if step.title in self._tools.unmocked:
            return StepCheck(step.label, "own", [])
        if self._runs(step):
            return StepCheck(step.label, "live", [problem] if problem else [])
        if step.title in self._tools.handoffs and not is_defined:
            return StepCheck(step.label, "own", ["a hand-off"])
        if problem := problem or self._why_not_mocked(step):
            return StepCheck(step.label, "missing", [problem])
        notes = [] if step.error is None else ["a recorded failure"]
        return StepCheck(step.label, "filled" if self._is_filled(step) else "stand_in", notes)

    def _is_filled(self, step: Span) -> bool:
        return self._tools.fills(step.title) and step.title not in self._defined

    def _why_not_mocked(self, step: Span) -> str | None:
        tools, sources = self._tools, self._sources
        if self._is_filled(step):
            can_fill = step.caller is not None and step.call_id is not None
            return None if can_fill else "no call with an id asks for it, so it cannot be filled in"
        if step.title in self._defined:
            is_early = step in self._recorded.early and tools.requires_mock(step)
            if sources.loads_hook is False or (is_early and not _trusts_hook(tools, sources)):
                return "its stand-in needs `python ...`, without -I, -E or -S"
            return None
        if tools.named_targets:
            return f"no such function found in {', '.join(dict.fromkeys(tools.named_targets))}"
        if self._sources.command and (path := self._unmocked_files.get(step.title)):
            return f"it has no stand-in; give --offline, or --tools {os.path.relpath(path)}"
        if (self._sources.command or tools.has_searched) and not self._may_use_mcp:
            return "no Python function found; name it with --tool, or give --offline --fill-results"
        self._assumes_stand_ins = True
        return None

    @cached_property
    def _unmocked_files(self) -> dict[str, str]:
        return {f.tool: f.target for f in find_functions(self._sources.texts, self._recorded.tools)}

    @cached_property
    def _may_use_mcp(self) -> bool:
        """Offline, the agent must show that it starts `agentrr mcp`, and not its real server."""
        words = ("mcp", "agentrr") if self._tools.has_searched else ("mcp",)
        settings = glob.glob("*mcp*", include_hidden=True)
        return all(self._sources.mentions(word, settings) for word in words)

    def _real_spans(self, checked: dict[Span, StepCheck]) -> list[str]:
        """The steps that are not served, and the outermost spans that hold no step."""
        holders = {above for span in checked for above in ancestors(span, self._tree)}
        found = []
        for span in self._recorded.run.spans:
            if span in checked:
                is_real = checked[span].status in ("live", "own", "filled")
                is_real &= span.title not in self._tools.handoffs
                is_real |= span.kind == "retrieval" and checked[span].status == "missing"
            else:
                parent = self._tree.parent.get(span)
                is_outermost = parent is None or parent in holders
                is_inside_step = any(above in checked for above in ancestors(span, self._tree))
                is_code = span.kind in ("other", "agent") and span not in holders
                is_real = is_code and is_outermost and not is_inside_step
            found += [span.label] if is_real else []
        return list(dict.fromkeys(found))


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


def _defined_tools(recorded: RecordedCalls, tools: ToolPolicy, sources: AgentSources) -> set[str]:
    """The tools whose functions are here, beside the script, on PYTHONPATH or installed."""
    settings = tools.hook_settings(list(recorded.tools))
    found = {function.tool for function in tools.found}
    for target in tools.named_targets:
        for file in sources.files_of(target):
            found.update(n for n, _ in rewrite.tools_in(parsed_file(file), target, file, settings))
    return found


def _refuse_unknown_names(recorded: RecordedCalls, tools: ToolPolicy) -> None:
    parts = [part for step in recorded.model_calls for part in step.reply or ()]
    replies = (part.name for part in parts)
    raw = [step.wire or "" for step in recorded.model_calls]
    raw += [part.content or "" for part in parts if part.type == "other"]
    spans = (span.title for span in recorded.run.spans if span.kind != "llm")
    unknown = (tools.live - {*replies, *spans}) | tools.functions.keys() | tools.wanted
    for name in sorted(unknown - recorded.tools.keys() - tools.stubs.keys()):
        if any(name in text for text in raw):
            continue  # a vendor's built-in tool, such as a shell, has no definition
        known = ", ".join(recorded.tools) or "none"
        form = "\nTo name a function, write NAME=MODULE:FUNCTION" if name in tools.wanted else ""
        raise AgentrrError(f"{recorded.run.title} has no tool {name}; its tools are {known}{form}")


def _trusts_hook(tools: ToolPolicy, sources: AgentSources) -> bool:
    """Whether to start the agent before the hook has answered. Offline, little rides on it."""
    if sources.loads_hook is None:
        return tools.has_searched or not sources.command
    return sources.loads_hook


def refuse_unsafe(recorded: RecordedCalls, tools: ToolPolicy, command: Sequence[str]) -> None:
    """Refuse unknown tool names, and unmocked tools that run before the first model reply."""
    _refuse_unknown_names(recorded, tools)
    early = [s for s in recorded.early if tools.requires_mock(s) and not tools.allows(s.title)]
    sources = AgentSources(command)
    is_hooked = early and _trusts_hook(tools, sources)
    defined = _defined_tools(recorded, tools, sources) if is_hooked else set()
    for step in early:
        if step.title not in defined:
            raise AgentrrError(
                f"the agent's own code called {step.title} before any model answered, and would "
                "do so again for real, so it was not started.\n"
                "Run it as `python ...`, without -I, -E or -S, and give --tools FILE.py or "
                f"--tool {step.title}=FILE.py:FUNCTION; or allow it with --live-tools {step.title}"
            )
