"""One call is often recorded several times: by a framework, an SDK and a proxy. Count it once."""

from collections.abc import Sequence

from agentrr.assembly.tree import Tree
from agentrr.model import STEP_KINDS, Span, gaps
from agentrr.model.cost import COST

_FILLED_FIELDS = (
    *("history", "reply", "input", "output", "tools", "call_id", "agent", "model"),
    *("response_model", "provider", "fingerprint", "region", "response_id", "finish_reason"),
    *("logprobs", "input_tokens", "output_tokens", "cached_tokens"),
)
_CONTENT_GAPS = {
    "history": (gaps.CUT_INPUT, gaps.REDACTED),
    "input": (gaps.CUT_INPUT, gaps.REDACTED),
    "reply": (gaps.CUT_OUTPUT, gaps.REDACTED),
    "output": (gaps.CUT_OUTPUT, gaps.REDACTED),
}


def distinct_steps(spans: Sequence[Span], tree: Tree) -> list[Span]:
    """The spans that are steps. Each takes from its copies what it lacks itself."""
    steps = [span for span in spans if span.kind in STEP_KINDS]
    owner = tree.nearest(set(steps))
    inner: dict[Span, list[Span]] = {}
    for span in steps:
        outer = owner.get(span)
        if outer is not None and outer.kind == span.kind:
            inner.setdefault(outer, []).append(span)
    copies: set[Span] = set()
    for outer in sorted(inner, key=tree.depth.__getitem__):
        first, *others = inner[outer]
        if outer.kind == "llm":
            copies.add(outer)
            if not others:
                _fill_from_copy(first, outer)
        elif not others and (outer.kind == "retrieval" or _same_tool_call(outer, first)):
            copies.add(first)
            _fill_from_copy(outer, first)
    copies |= _sibling_copies([s for s in steps if s.kind == "llm" and s not in copies])
    return [span for span in steps if span not in copies] if copies else steps


def _same_tool_call(outer: Span, inner: Span) -> bool:
    if outer.kind != "tool" or outer.title != inner.title:
        return False
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    return outer.scope != inner.scope or inner.input in (None, outer.input)


def _sibling_copies(calls: list[Span]) -> set[Span]:
    """Copies that are siblings: they overlap in time and report one response."""
    copies: set[Span] = set()
    if all(map(_is_sequential, calls, calls[1:])):
        return copies
    latest: dict[object, Span] = {}
    for call in calls:
        kept = call
        keys = _response_keys(call)
        for key in keys:
            other = latest.get(key)
            if other and other not in copies and _same_response(other, call):
                kept, copy = (call, other) if _detail(call) > _detail(other) else (other, call)
                _fill_from_copy(kept, copy)
                copies.add(copy)
                break
        for key in keys:
            latest[key] = kept
    return copies


def _is_sequential(first: Span, second: Span) -> bool:
    start, end, next_start = first.start_ns, first.end_ns, second.start_ns
    return start is not None and end is not None and start <= end <= (next_start or start - 1)


def _response_keys(call: Span) -> list[object]:
    keys: list[object] = [call.response_id] if call.response_id else []
    if call.reply:
        keys.append(tuple(part.id or part.content for part in call.reply))
    return keys


def _same_response(first: Span, second: Span) -> bool:
    if first.end_ns is None or second.start_ns is None or second.start_ns >= first.end_ns:
        return False
    if first.response_id and second.response_id:
        # A cache or a mock gives one id to calls that the same library made separately.
        one_library = (first.scope, first.name) == (second.scope, second.name)
        return first.response_id == second.response_id and not one_library
    return first.scope != second.scope


def _detail(call: Span) -> int:
    return (call.history is not None) + (call.reply is not None)


def _fill_from_copy(step: Span, copy: Span) -> None:
    for field in _FILLED_FIELDS:
        if getattr(step, field) is None and (value := getattr(copy, field)) is not None:
            setattr(step, field, value)
            for gap in _CONTENT_GAPS.get(field, ()):
                if gap in copy.gaps:
                    step.add_gap(gap)
    if COST in copy.attributes:
        step.attributes.setdefault(COST, copy.attributes.pop(COST))
    if copy.params:
        step.params = copy.params | (step.params or {})
