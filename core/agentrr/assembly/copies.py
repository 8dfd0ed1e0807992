"""One call is often recorded several times: by a framework, an SDK and a proxy. Count it once.

The spans must be in one run, and be nested, or overlap and agree on the call, or give one response
id and reply.
"""

from collections.abc import Sequence
from typing import TypeAlias

from agentrr.assembly.tree import Tree
from agentrr.model import STEP_KINDS, Span, gaps
from agentrr.model.cost import COST
from agentrr.text.jsontext import parsed

_Layer: TypeAlias = tuple[str | None, str, str | None]  # a library, its span's name, its process

_LOOK_BACK = 32  # calls alike that may be under way at once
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
    kept_for: dict[Span, Span] = {}  # the innermost record of each outer model call
    for outer in sorted(inner, key=tree.depth.__getitem__, reverse=True):
        within = [kept_for.get(span, span) for span in inner[outer]]
        copies |= _sibling_copies(within)
        first, *others = [span for span in within if span not in copies] or within
        if outer.kind == "llm":
            copies.add(outer)
            if not others and first not in copies:
                fill_from_copy(first, outer)
                kept_for[outer] = first
        elif not others and (outer.kind == "retrieval" or _same_tool_call(outer, first)):
            copies.add(first)
            fill_from_copy(outer, first)
    for kind in ("llm", "tool"):
        copies |= _sibling_copies([s for s in steps if s.kind == kind and s not in copies])
    return [span for span in steps if span not in copies] if copies else steps


def _same_tool_call(outer: Span, inner: Span) -> bool:
    if outer.kind != "tool" or outer.title != inner.title:
        return False
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    return outer.scope != inner.scope or inner.input in (None, outer.input)


def _sibling_copies(calls: list[Span]) -> set[Span]:
    """Copies that are not nested: several layers each report one response, or one tool call."""
    copies: set[Span] = set()
    if all(map(_is_sequential, calls, calls[1:])):
        return copies
    if len({(call.tool, _layer(call)) for call in calls}) == len({call.tool for call in calls}):
        return copies  # one layer recorded them all
    layers: dict[Span, set[_Layer]] = {}  # those that recorded each call
    earlier: dict[object, list[Span]] = {}
    for call in calls:
        kept, keys = call, _keys(call)
        layers[call] = {_layer(call)}
        for other in (o for key in keys for o in earlier.get(key, [])[-_LOOK_BACK:]):
            # A layer records a call once. If it has two alike, they are two calls.
            is_free = other not in copies and layers[other].isdisjoint(layers[call])
            if is_free and _is_same_call(other, call):
                kept, copy = (call, other) if _detail(call) > _detail(other) else (other, call)
                fill_from_copy(kept, copy)
                layers[kept] |= layers[copy]
                copies.add(copy)
                break
        for key in _keys(kept):
            earlier.setdefault(key, []).append(kept)
    return copies


def _layer(call: Span) -> _Layer:
    return call.scope, call.name, call.resource


def _is_sequential(first: Span, second: Span) -> bool:
    """Only the times of one process can be compared."""
    start, end, next_start = first.start_ns, first.end_ns, second.start_ns
    if start is None or end is None or first.resource != second.resource:
        return False
    return start <= end <= (next_start or start - 1)


def _keys(call: Span) -> list[object]:
    if call.kind != "llm":
        return [call.title] if call.kind == "tool" else []
    keys: list[object] = [call.response_id] if call.response_id else []
    return [*keys, _reply_key(call)] if call.reply else keys


def _reply_key(call: Span) -> tuple[str | None, ...]:
    return tuple(part.id or part.content for part in call.reply or ())


def _is_same_call(first: Span, second: Span) -> bool:
    end, start = first.end_ns, second.start_ns
    overlaps = end is not None and start is not None and start < end
    if first.kind == "tool":
        if first.call_id and second.call_id:
            return overlaps and first.call_id == second.call_id and _is_other_library(first, second)
        is_equal = first.input is not None and parsed(first.input) == parsed(second.input)
        return overlaps and is_equal and first.scope != second.scope
    if first.response_id and second.response_id:
        if first.response_id != second.response_id or not _is_other_library(first, second):
            return False
        # A gateway's clock may be off by more than a call takes. A mock gives all replies one id.
        is_remote = first.resource != second.resource and first.scope != second.scope
        return overlaps or (is_remote and _reply_key(first) == _reply_key(second) != ())
    has_ids = any(call.id for call in first.calls) and _is_other_library(first, second)
    return overlaps and (has_ids or first.scope != second.scope)


def _is_other_library(first: Span, second: Span) -> bool:
    """A cache or a mock gives one id to calls that the same library made separately."""
    return (first.scope, first.name) != (second.scope, second.name)


def _detail(call: Span) -> int:
    return (call.history is not None) + (call.reply is not None) + (call.call_id is not None)


def fill_from_copy(step: Span, copy: Span) -> None:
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
