"""The calls of a run that a replay can answer, and the tools that its agent will call."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property

from agentrr.assembly.answers import answer_in
from agentrr.assembly.calls import ToolCall, link_calls
from agentrr.assembly.tree import Tree
from agentrr.diff import vocabulary
from agentrr.diff.requests import tools_by_name
from agentrr.model import Json, Run, Span, gaps
from agentrr.replay.network.exchanges import has_http
from agentrr.text.jsontext import is_json, parsed

_CUT_MARK = re.compile(r"(\.\.\.|\u2026|truncated.{0,40})\W*\Z", re.IGNORECASE)


class RecordedCalls:
    def __init__(self, run: Run, named: Collection[str] = ()) -> None:
        """Retrievals and graph nodes are mocked if they are `named`, and else run for real."""
        steps = run.steps
        self.run = run
        self.model_calls = [step for step in steps if step.kind == "llm"]
        calls = [
            s for s in steps if s.kind == "tool" or (s.kind == "retrieval" and s.title in named)
        ]
        # Some tracers add a span of their own to a hand-off, beside the call that the model made.
        self._notices = [step for step in calls if step.caller is None and self._is_handoff(step)]
        calls = [step for step in calls if step not in self._notices]
        self.nodes = self._nodes(set(named) - {step.title for step in calls})
        self.tool_calls = sorted([*calls, *self.nodes], key=lambda step: step.pos)
        self.other_requests = [s for s in run.spans if s.kind == "other" and s.wire is not None]

    def _nodes(self, names: set[str]) -> list[Span]:
        """The outermost spans with these names. A tracer may wrap one function in two."""
        offered = {n for s in self.model_calls for n in tools_by_name(s.tools)} if names else set()
        nodes = [
            s for s in self.run.spans if is_node(s) and s.title in names and s.title not in offered
        ]
        outer = self.tree.nearest(set(nodes)) if nodes else {}
        return [node for node in nodes if node not in outer or outer[node].title != node.title]

    def why_unservable(self, step: Span) -> str | None:
        """What `record --http` removed is only a credential, which the agent can do without."""
        problem = why_unservable(step)
        is_harmless = problem == gaps.describe(gaps.REDACTED) and has_http(self.run)
        return None if is_harmless else problem

    @cached_property
    def handoffs(self) -> set[str]:
        """The tools that only pass the conversation to another agent of the same program."""
        calls = [*self.tool_calls, *self.unanswered, *self._notices]
        return {step.title for step in calls if self._is_handoff(step)}

    def _is_handoff(self, step: Span) -> bool:
        """The name is not enough, since `transfer_to_account` moves money: another took over."""
        found = vocabulary.HANDOFF.match(step.title) if step.kind == "tool" else None
        at = step.pos if step.caller is None else step.caller
        after = next((s for s in self.model_calls if s.pos > at), None) if found else None
        if found is None or after is None:
            return False
        before = next((s for s in reversed(self.model_calls) if s.pos <= at), None)
        around = set(ancestors(after, self.tree))
        around -= set(ancestors(before, self.tree)) if before else set()
        takers = {_letters(span.agent or span.name) for span in around}
        takers |= {_letters(after.agent or "")} if before and after.agent != before.agent else set()
        arguments = parsed(step.input or "{}")
        given = arguments.values() if isinstance(arguments, dict) else ()
        named = {re.sub(r"^[\W_]*to[\W_]", "", step.title[found.end() :]), *map(str, given)}
        if (takers - {""}) & set(map(_letters, named)):
            return True
        return arguments == {} and before is not None and _system(before) != _system(after)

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
            for call in self._without_span
            if call.part.name not in self.answer_tools
        ]

    @cached_property
    def _without_span(self) -> list[ToolCall]:
        return [call for call in link_calls(self.run.steps) if not (call.spans or call.part.final)]

    @cached_property
    def tools(self) -> dict[str, dict[str, Json]]:
        """Each tool that was offered or called, with its definition if that was recorded."""
        found: dict[str, dict[str, Json]] = {}
        for offered in dict.fromkeys(step.tools for step in self.model_calls):
            found = tools_by_name(offered) | found
        for step in (*self.tool_calls, *self.unanswered, *self._notices):
            found.setdefault(step.title, {})
        return {name: tool for name, tool in found.items() if name not in self.answer_tools}

    @cached_property
    def answer_tools(self) -> set[str | None]:
        """The tools whose calls only deliver the answer. Older bundles do not mark them all."""
        final = {part.name for step in self.model_calls for part in step.reply or () if part.final}
        returned = {
            call.part.name
            for call in self._without_span
            for span in ancestors(call.asker, self.tree)
            if answer_in(span.output or "", call.part.content or "")
        }
        return final | (returned - {step.title for step in self.tool_calls})

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.run.spans)

    @cached_property
    def _ancestor_tool(self) -> dict[Span, Span]:
        return self.tree.nearest(set(self.tool_calls))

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


def is_node(span: Span) -> bool:
    """Whether a span is a piece of the agent's own code, such as a node of a graph."""
    return span.kind not in ("llm", "tool", "retrieval") and span.wire is None


def ancestors(span: Span, tree: Tree) -> Iterator[Span]:
    while span in tree.parent:
        yield (span := tree.parent[span])


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _system(step: Span) -> list[str]:
    return [m.text for m in (step.history.messages() if step.history else ()) if m.role == "system"]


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
    choices = (step.params or {}).get("n")
    kept = 1 + sum((part.type, part.name) == ("other", "choice") for part in parts)
    if parts and isinstance(choices, int) and choices > kept:
        return f"the trace has only {kept} of its {choices} choices"
    lacks_arguments = gaps.DROPPED in step.gaps and any(p.content is None for p in parts)
    is_short = gaps.CUT_OUTPUT in step.gaps and not _is_under_the_limit(step)
    if is_short or lacks_arguments or any(p.type == "missing" for p in parts):
        return gaps.describe(gaps.CUT_OUTPUT)
    if is_node(step) and step.input is not None and gaps.DROPPED not in step.gaps:
        return None  # its content was traced, so no output means that it returned nothing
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
