"""Sort model calls into conversations: a request that repeats a call and its reply follows it.

It must come from the same caller. The system prompt, reasoning and old tool results may change on
the way. A failed call's retry follows it within two minutes.
"""

from collections import defaultdict
from collections.abc import Sequence

from agentrr.model import History, Message, Part, Span, gaps, unseen_links

_RETRY_WITHIN = 120 * 10**9  # of a failure. Later, the same request is someone asking again
_LOOK_BACK = 256  # runs that wait at the same point
_NOT_LOGGED = Message("assistant", (Part("text", gaps.NO_OUTPUT),))  # stands for any reply


def conversations_in(calls: Sequence[Span]) -> list[list[Span]]:
    """`calls` are in time order, and their histories share the links that are equal."""
    runs: list[list[Span]] = []
    outlines = _Outlines()
    answered: dict[int, list[list[Span]]] = defaultdict(list)  # by the outline with the reply
    failed: dict[History | None, list[Span]] = {}
    for call in calls:
        run = failed.pop(call.history, None)
        if run is None or not _is_retry(run[-1], call):
            run = _continued(call.history, answered, outlines)
        if run is None:
            runs.append(run := [])
        run.append(call)
        if call.history is None:
            continue
        if call.error is not None:
            failed[call.history] = run
        else:
            reply = _NOT_LOGGED if call.reply is None else Message("assistant", call.reply)
            answered[outlines.after(outlines.of(call.history), reply)].append(run)
    return runs


class _Outlines:
    """Numbers a conversation by what its user said and how each reply went.

    Programs rewrite the rest as they send it back: the system prompt, reasoning, old results.
    """

    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}
        self._of_link: dict[History, int] = {}

    def of(self, history: History | None) -> int:
        for link in unseen_links(history, self._of_link):
            before = self._of_link[link.previous] if link.previous else 0
            self._of_link[link] = self.after(before, link.message)
        return self._of_link[history] if history else 0

    def after(self, outline: int, message: Message) -> int:
        calls = tuple((part.id, part.name) for part in message.parts if part.type == "tool_call")
        said = calls or "".join(message.text.split())
        if message.role not in ("user", "assistant") or not said:
            return outline
        return self._numbers.setdefault((outline, message.role, said), len(self._numbers) + 1)


def _continued(
    history: History | None, answered: dict[int, list[list[Span]]], outlines: _Outlines
) -> list[Span] | None:
    """Take the run that ends in this history's last reply: the latest, of equally good ones."""
    while history is not None and history.message.role != "assistant":
        history = history.previous
    if history is None:
        return None
    unlogged = outlines.after(outlines.of(history.previous), _NOT_LOGGED)
    if not (waiting := answered.get(outlines.of(history)) or answered.get(unlogged)):
        return None
    latest = range(len(waiting))[:-_LOOK_BACK:-1]
    exact = (at for at in latest if waiting[at][-1].history is history.previous)
    return waiting.pop(next(exact, -1))


def _is_retry(failure: Span, call: Span) -> bool:
    return (call.start_ns or 0) - (failure.end_ns or failure.start_ns or 0) <= _RETRY_WITHIN
