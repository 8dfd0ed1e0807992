"""The calls of a run that a replay can answer, and the tools that its agent will call."""

import re
from collections.abc import Collection
from functools import cached_property

from agentrr.assembly.calls import link_calls
from agentrr.assembly.tree import Tree
from agentrr.diff.requests import tools_by_name
from agentrr.model import Json, Run, Span, gaps
from agentrr.text.jsontext import is_json

_CUT_MARK = re.compile(r"(\.\.\.|\u2026|truncated.{0,40})\W*\Z", re.IGNORECASE)


class RecordedCalls:
    def __init__(self, run: Run, retrievals: Collection[str] = ()) -> None:
        """`retrievals` names the mocked retrieval steps. The others run in the agent's code."""
        steps = run.steps
        self.run = run
        self.model_calls = [step for step in steps if step.kind == "llm"]
        mocked = {s for s in steps if s.kind == "retrieval" and s.title in retrievals}
        self.tool_calls = [step for step in steps if step.kind == "tool" or step in mocked]
        self.other_requests = [s for s in run.spans if s.kind == "other" and s.wire is not None]

    @cached_property
    def unanswered(self) -> list[Span]:
        """The calls that a model made and the trace has no step for, as steps with no result."""
        return [
            Span(
                name=f"tool:{call.part.name} (asked by {call.asker.label})",
                kind="tool",
                tool=call.part.name,
                input=call.part.content,
                call_id=call.part.id,
                caller=call.asker.pos,
                gaps=(gaps.NO_OUTPUT,),
            )
            for call in link_calls(self.run.steps)
            if not call.spans and not call.part.final
        ]

    @cached_property
    def tools(self) -> dict[str, dict[str, Json]]:
        """Each tool that was offered or called, with its definition if that was recorded."""
        found: dict[str, dict[str, Json]] = {}
        for offered in dict.fromkeys(step.tools for step in self.model_calls):
            found = tools_by_name(offered) | found
        for step in (*self.tool_calls, *self.unanswered):
            found.setdefault(step.title, {})
        final = {p.name for step in self.model_calls for p in step.reply or () if p.final}
        return {name: tool for name, tool in found.items() if name not in final}

    @cached_property
    def _ancestor_tool(self) -> dict[Span, Span]:
        return Tree(self.run.spans).nearest(set(self.tool_calls))

    @cached_property
    def inside(self) -> dict[Span, Span]:
        """For each step made inside a tool call, that call. A mocked tool makes no such steps."""
        found = dict(self._ancestor_tool)
        if self.run.origin == "recorded":  # a capture has no tree, only times
            for tool in self.tool_calls:
                for step in self.run.spans[tool.pos + 1 :]:
                    if tool.end_ns is None or (step.start_ns or 0) > tool.end_ns:
                        break
                    is_sibling = step.caller is not None and step.caller < tool.pos
                    if not is_sibling and step.end_ns is not None and step.end_ns < tool.end_ns:
                        found.setdefault(step, tool)
        return found

    @cached_property
    def unprompted(self) -> list[Span]:
        """Tool calls that no reply asked for: the agent's own code made them."""
        return [s for s in self.tool_calls if s.caller is None and s not in self._ancestor_tool]

    @property
    def early(self) -> list[Span]:
        """Unprompted calls before the first reply, which withholding a reply cannot prevent."""
        if not self.model_calls:
            return self.unprompted
        first_pos, first_end = self.model_calls[0].pos, self.model_calls[0].end_ns or 0
        return [s for s in self.unprompted if s.pos < first_pos or (s.start_ns or 0) < first_end]


def why_unservable(step: Span) -> str | None:
    """Why a step has no whole answer to serve, or None. A cut one would mislead the agent."""
    if step.wire is not None:
        return None
    parts = step.reply or ()
    texts = [step.output, *(part.content for part in parts)]
    if any(gaps.REDACTION_MARK in (text or "") for text in texts):
        return gaps.describe(gaps.REDACTED)
    if step.error is not None and not parts:
        return None
    lacks_arguments = gaps.DROPPED in step.gaps and any(p.content is None for p in parts)
    is_short = gaps.CUT_OUTPUT in step.gaps and not _is_under_the_limit(step)
    if is_short or lacks_arguments or any(p.type == "missing" for p in parts):
        return gaps.describe(gaps.CUT_OUTPUT)
    answer = step.reply if step.kind == "llm" else step.output
    return gaps.describe(gaps.NO_OUTPUT) if answer is None else None


def _is_under_the_limit(step: Span) -> bool:
    """An exporter may keep a reply twice, and its length limit cut only the bulkier copy.

    The limit is no lower than the longest text that got through, so a shorter one is whole.
    """
    if not (step.reply and step.history and step.finish_reason and gaps.CUT_INPUT in step.gaps):
        return False
    sent = (part for message in step.history.messages() for part in message.parts)
    longest = max((len(part.content or "") for part in sent if part.type != "missing"), default=0)
    return all(
        is_json(part.content or "")
        if part.type == "tool_call"
        else len(part.content or "") < longest and not _CUT_MARK.search(part.content or "")
        for part in step.reply
    )
