"""Tie each tool call that a model asked for to its span and to the result that the model saw.

Results that were recorded with no id answer the calls before them in order, if there are as many of
each.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import msgspec
from msgspec.structs import replace

from agentrr.model import History, Part, Span, calls_in, gaps, unseen_links
from agentrr.text.jsontext import is_cut, parsed, text_of

# How many earlier calls of one tool are searched for a span that has no call id.
_LOOK_BACK = 256


class ToolCall(msgspec.Struct, eq=False, gc=False):
    asker: Span  # the model call whose reply holds it
    index: int  # its place in the reply
    part: Part
    spans: list[Span] = []  # several, where the application retried
    result: Part | None = None


def link_calls(steps: Sequence[Span], listed: bool = False) -> list[ToolCall]:
    """Every call in the replies, in order. If `listed`, the steps' order settles ties in time."""
    calls: list[ToolCall] = []
    waiting: dict[str | None, list[ToolCall]] = defaultdict(list)
    seen: set[History] = set()
    for step in steps:
        if step.kind != "llm":
            continue
        _match_results(waiting, _new_results(step.history, seen))
        for index, part in enumerate(step.reply or ()):
            if part.type == "tool_call":
                calls.append(call := ToolCall(step, index, part))
                waiting[part.id].append(call)
    if calls and not _attach_by_id(calls, steps):
        _attach_spans(calls, steps, listed)
    return calls


def _new_results(history: History | None, seen: set[History]) -> list[Part]:
    """Results in the links that no earlier request had, latest first."""
    seen.update(links := unseen_links(history, seen))
    results = [p for link in links for p in link.message.parts if p.type == "tool_result"]
    if all(result.id for result in results):
        return results[::-1]
    results = []
    for is_tool, group in groupby(links, lambda link: link.message.role == "tool"):
        listed = list(group)
        found = [p for link in listed for p in link.message.parts if p.type == "tool_result"]
        results += _with_ids(found, listed[0].previous) if is_tool else found
    return results[::-1]


def _with_ids(results: list[Part], before: History | None) -> list[Part]:
    """Results recorded with no id or name answer the calls of the message before, in order."""
    calls = calls_in(before.message.parts) if before else []
    if len(calls) != len(results) or any(result.id or result.name for result in results):
        return results
    return [replace(result, id=call.id) for call, result in zip(calls, results, strict=True)]


def _match_results(waiting: dict[str | None, list[ToolCall]], results: list[Part]) -> None:
    """Give each result to the latest unanswered call with its id, since ids repeat in a run."""
    for result in results:
        unanswered = waiting.get(result.id) or waiting.get(None) or []
        if unanswered and unanswered[-1].part.id:
            unanswered.pop().result = result
            continue
        for at in range(len(unanswered) - 1, max(-1, len(unanswered) - _LOOK_BACK), -1):
            call = unanswered[at]
            if result.name in (None, call.part.name):
                unanswered.pop(at).result = result
                break


def _attach_by_id(calls: list[ToolCall], steps: Sequence[Span]) -> bool:
    """The fast path, for when each tool span has the id of its own earlier call. Else False."""
    free = {call.part.id: call for call in calls}
    if len(free) < len(calls):
        return False
    pairs = []
    for span in steps:
        if span.kind == "tool":
            call = free.pop(span.call_id, None) if span.call_id else None
            if call is None or not 0 < (call.asker.start_ns or 0) < (span.start_ns or 0):
                return False
            pairs.append((call, span))
    for call, span in pairs:
        call.spans.append(span)
    return True


def _attach_spans(calls: list[ToolCall], steps: Sequence[Span], listed: bool) -> None:
    by_id: dict[str | None, list[ToolCall]] = defaultdict(list)
    by_name: dict[str | None, list[ToolCall]] = defaultdict(list)
    place = {step: at for at, step in enumerate(steps)}
    has_times = all(step.start_ns is not None for step in steps)
    time = {step: step.start_ns or 0 for step in steps} if has_times else place
    order = place if listed else time
    identified = named = 0
    for span in steps:
        if span.kind != "tool":
            continue
        while identified < len(calls) and time[calls[identified].asker] <= time[span]:
            by_id[calls[identified].part.id].append(calls[identified])
            identified += 1
        while named < len(calls) and order[calls[named].asker] <= order[span]:
            by_name[calls[named].part.name].append(calls[named])
            named += 1
        if span.call_id and span.call_id in by_id:
            candidates, clock = by_id[span.call_id][-_LOOK_BACK:], time
        else:
            candidates, clock = by_name[span.title][-_LOOK_BACK:], order
        if candidates and (call := _best_call(span, candidates, clock)) is not None:
            call.spans.append(span)


def adopt_spans(calls: list[ToolCall], spans: Sequence[Span]) -> list[Span]:
    """Make a plain span a tool span if its name and arguments fit a call that has no span."""
    waiting: dict[str | None, list[ToolCall]] = defaultdict(list)
    for call in reversed(calls):
        if not call.spans and not call.part.final:
            waiting[call.part.name].append(call)
    adopted = []
    for span in spans if waiting else ():
        if span.kind != "other" or span.name not in waiting:
            continue
        for call in reversed(waiting[span.name][-_LOOK_BACK:]):
            is_later = (call.asker.start_ns or 0) <= (span.start_ns or 0)
            if is_later and _same_arguments(span.input, call.part.content):
                span.kind, span.tool = "tool", span.name
                call.spans.append(span)
                waiting[span.name].remove(call)
                adopted.append(span)
                break
    return adopted


def _best_call(span: Span, candidates: list[ToolCall], order: dict[Span, int]) -> ToolCall | None:
    latest = candidates[-1]
    if len(candidates) == 1 and not latest.spans:
        return latest
    free = [call for call in candidates if not call.spans]
    fitting = [call for call in free if _same_arguments(span.input, call.part.content)]
    if not fitting and span.input is not None:
        for call in reversed(candidates):
            if call.asker is not latest.asker:
                break
            last = call.spans[-1] if call.spans else None
            if last and (last.error or gaps.PAUSED in last.gaps) and last.input == span.input:
                return call  # the application's own retry, or the call going on after approval
    choices = fitting or free
    if not choices:
        return latest if span.call_id and span.call_id == latest.part.id else None
    newest = order[choices[-1].asker]
    choices = [call for call in choices if order[call.asker] == newest]
    answered = (c for c in choices if c.result and c.result.content == span.output)
    return next(answered, choices[0])


def _same_arguments(recorded: str | None, asked: str | None) -> bool:
    if recorded is None or asked is None:
        return False
    is_equal = recorded == asked or parsed(recorded) == parsed(asked)
    return is_equal or _is_values_only(recorded, asked)


def _is_values_only(recorded: str, asked: str) -> bool:
    """Whether `recorded` has the arguments without their names, as some frameworks write them."""
    if not isinstance(arguments := parsed(asked), dict):
        return False
    values = list(arguments.values())
    return [text_of(value) for value in values] == [recorded] or values == parsed(recorded)


def fill_from_messages(span: Span, call: ToolCall) -> None:
    """Fill in what a tool's span lacks and the messages have."""
    span.call_id = span.call_id or call.part.id
    if gaps.MISSING_SPAN in span.gaps:
        span.tool = call.part.name
    asked = call.part.content
    if asked is not None and span.input != asked:
        if span.input is None or _is_values_only(span.input, asked):
            span.input = asked
        elif gaps.CUT_INPUT in span.gaps and _is_full_text_of(asked, span.input):
            span.input = asked
            _remove_gap(span, gaps.CUT_INPUT)
    result = call.result
    if result is None or result.content is None or span is not call.spans[-1]:
        return
    if span.output is None and span.error is None and gaps.PAUSED not in span.gaps:
        span.output = result.content
        if gaps.CUT_INPUT in call.asker.gaps and is_cut(result.content):
            span.add_gap(gaps.CUT_OUTPUT)
    elif gaps.CUT_OUTPUT in span.gaps and _is_full_text_of(result.content, span.output or ""):
        span.output = result.content
        _remove_gap(span, gaps.CUT_OUTPUT)
    if result.error and span.error is None:
        span.error = result.content


def _is_full_text_of(whole: str, cut: str) -> bool:
    return len(whole) > len(cut) and whole.startswith(cut) and not is_cut(whole)


def _remove_gap(span: Span, gap: str) -> None:
    span.gaps = tuple(other for other in span.gaps if other != gap)
