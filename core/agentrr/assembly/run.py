"""Assemble a run. The result depends on the spans' content, never on the order of the export."""

import re
from collections.abc import Sequence
from operator import attrgetter

from agentrr.assembly.answers import mark_answers
from agentrr.assembly.calls import ToolCall, adopt_spans, fill_from_messages, link_calls
from agentrr.assembly.copies import distinct_steps
from agentrr.assembly.cost import settle_costs
from agentrr.assembly.input_outcome import input_of, outcome_of
from agentrr.assembly.tree import Tree
from agentrr.model import Draft, Run, Span, gaps
from agentrr.model.cost import COST
from agentrr.text.jsontext import loads, parsed, text_of

# Goes into each bundle's header. Raise it when the same draft would give another run.
VERSION = 3

_START, _POS = attrgetter("start_ns"), attrgetter("pos")
_opens_as_error = re.compile(r"""Error: |\s*\{\s*["']error["']""").match
_REPR_ERROR = re.compile(r"""\{'error': (['"])((?:(?!\1).)+)\1\}""", re.DOTALL)


def assemble(draft: Draft) -> Run:
    is_timed = _has_distinct_starts(draft.spans)  # then the clock alone decides the order
    spans = sorted(draft.spans, key=_START) if is_timed else _by_time(draft)
    tree = Tree(spans)
    for span, gap in tree.broken_links:
        span.add_gap(gap)
    steps = distinct_steps(spans, tree)
    calls = link_calls(steps, draft.listed_in_order)
    steps += adopt_spans(calls, spans)
    mark_answers(calls, spans, tree)
    steps += _complete_calls(calls)
    if not is_timed or [span for call in calls for span in call.spans if span.derived]:
        spans = _final_order(spans, calls, tree, draft.listed_in_order)
    for pos, span in enumerate(spans):
        span.pos = pos
    for call in calls:
        for span in call.spans:
            span.caller = call.asker.pos
    steps = sorted([step for step in steps if step.kind != "outcome"], key=_POS)
    _label(steps)
    for step in steps:
        _note_gaps_and_errors(step)

    for step, agent in tree.nearest({span for span in spans if span.kind == "agent"}).items():
        if step.step is not None and step.agent is None:
            step.agent = agent.agent or agent.name

    outcome = draft.outcome if draft.outcome is not None else outcome_of(spans, steps, tree)
    found = {gap for span in spans if span.gaps for gap in span.gaps}
    found.update(draft.gaps)
    if outcome is None:
        found.add(gaps.NO_OUTCOME)
    if not steps:
        found.add(gaps.NO_STEPS)
    cost = settle_costs(spans, tree)
    root = _root(spans, tree)
    resource = (root or spans[0]).resource
    inherited = (loads(resource) if resource else {}) | (root.attributes if root else {})
    if cost is not None:
        inherited[COST] = cost
    times = [span.start_ns for span in spans if span.start_ns is not None]
    times += [span.end_ns for span in spans if span.end_ns is not None]
    return Run(
        trace_id=draft.trace_id,
        spans=spans,
        name=draft.name,
        session_id=draft.session_id,
        start_ns=min(times, default=None),
        end_ns=max(times, default=None),
        input=draft.input if draft.input is not None else input_of(spans, steps, tree),
        outcome=outcome,
        error=root.error if root else None,
        attributes=inherited | draft.attributes,
        gaps=tuple(sorted(found)),
        origin=draft.origin,
        parent_run=draft.parent_run,
        fork_point=draft.fork_point,
    )


def _start_times(spans: Sequence[Span]) -> dict[Span, int]:
    """When each span began. One with no time takes that of the span before it."""
    now = next((span.start_ns for span in spans if span.start_ns is not None), 0)
    starts = {}
    for span in spans:
        starts[span] = now = now if span.start_ns is None else span.start_ns
    return starts


def _has_distinct_starts(spans: Sequence[Span]) -> bool:
    starts = {span.start_ns for span in spans}
    return len(starts) == len(spans) and None not in starts


def _by_time(draft: Draft) -> list[Span]:
    if draft.listed_in_order:
        return sorted(draft.spans, key=_start_times(draft.spans).__getitem__)
    return sorted(draft.spans, key=_time_then_content)


def _time_then_content(span: Span) -> tuple[int | str, ...]:
    """A sort key. A failure comes before its retry."""
    start, end = span.start_ns or 0, span.end_ns or 0
    sent = span.history.length if span.history else 0
    return start, sent, end, span.name, span.input or "", span.error is None, span.span_id or ""


def _complete_calls(calls: list[ToolCall]) -> list[Span]:
    """Complete the tool spans from the messages, and return the steps that have no span."""
    derived = []
    for call in calls:
        if call.part.final:
            for span in call.spans:
                span.kind = "outcome"
                span.output = call.part.content
            continue
        if not call.spans and call.result is not None:
            name, asker = call.part.name or "unknown", call.asker
            span = Span(name=name, kind="tool", tool=name, derived=True)
            span.parent_id, span.agent = asker.parent_id, asker.agent
            call.spans.append(span)
            derived += call.spans
        elif not call.spans:
            call.asker.add_gap(gaps.UNANSWERED_CALL)
        for span in call.spans:
            fill_from_messages(span, call)
    return derived


def _final_order(spans: list[Span], calls: list[ToolCall], tree: Tree, listed: bool) -> list[Span]:
    """By start. Where the clock cannot tell, a tool follows the call that asked for it."""
    starts = _start_times(spans)
    keys: dict[Span, tuple[int, ...]] = {s: (starts[s], at) for at, s in enumerate(spans)}
    for call in calls:
        start, at = keys[call.asker]
        for span in call.spans:
            if span.derived:
                keys[span] = (start, at, call.index)
            elif not listed and starts[span] == start:
                keys[span] = (start, at, call.index, keys[span][1])
    if not listed:
        for span, parent in tree.downward:
            if keys[span][0] == keys[parent][0] and keys[span] < keys[parent]:
                keys[span] = (*keys[parent], *keys[span])
    return sorted(keys, key=keys.__getitem__)


def _label(steps: list[Span]) -> None:
    counts: dict[str, int] = {}
    taken: set[str] = set()
    for seq, step in enumerate(steps, 1):
        stem = "llm" if step.kind == "llm" else f"{step.kind}:{step.title}"
        label = None
        while label is None or label in taken:  # a tool may itself be named `x#2`
            count = counts[stem] = counts.get(stem, 0) + 1
            label = stem if count == 1 and stem != "llm" else f"{stem}#{count}"
        taken.add(label)
        step.step, step.seq = label, seq


def _note_gaps_and_errors(step: Span) -> None:
    """Note what a step lacks, and failures that only its result shows."""
    if step.kind == "llm":
        has_input, has_output = step.history is not None, step.reply is not None
    else:
        has_input = step.input is not None or step.kind in ("state", "guardrail")
        has_output = step.output is not None
        is_call = step.kind in ("tool", "retrieval")
        if is_call and step.error is None and step.output and _opens_as_error(step.output):
            step.error = _reported_error(step.output)
    if not has_input and step.input_digest is None:
        step.add_gap(gaps.NO_INPUT)
    is_explained = step.error is not None or gaps.PAUSED in step.gaps
    if not has_output and not is_explained and step.output_digest is None:
        step.add_gap(gaps.NO_OUTPUT)


def _reported_error(output: str) -> str | None:
    """The error message in an output that starts like an error, if it is one."""
    if output.startswith("Error: "):
        return output
    result = parsed(output)
    if isinstance(result, dict):
        return text_of(result["error"]) if len(result) == 1 and result["error"] else None
    match = _REPR_ERROR.fullmatch(output)
    return match[2] if match else None


def _root(spans: list[Span], tree: Tree) -> Span | None:
    """The span that stands for the whole run, if there is one."""
    roots = [span for span in spans if span not in tree.parent and not span.derived]
    if len(roots) > 1:
        parents = set(tree.parent.values())
        roots = [span for span in roots if span.parent_id is None and span in parents]
        roots = [span for span in roots if span.step is None]
    return roots[0] if len(roots) == 1 else None
