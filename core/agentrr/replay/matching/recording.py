"""A run as a source of answers. Each step is served once, to a request with the same content."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from agentrr.diff.fields import Change
from agentrr.diff.ignores import Ignores
from agentrr.diff.requests import turns
from agentrr.model import Message, Run, Span
from agentrr.model.paths import format_path
from agentrr.replay.history import missing_history
from agentrr.replay.matching.matcher import Matcher
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.matching.request_fields import could_fit
from agentrr.replay.server.answers import CallAnswer, Miss, RecordedAnswer, RunRealTool, StubAnswer
from agentrr.replay.server.exchange import Request, ServedApi
from agentrr.text.jsontext import parsed

_MOST_COMPARED = 25  # candidates for the nearest recording


class Recording:
    def __init__(
        self,
        recorded: RecordedCalls,
        ignores: Ignores | None = None,
        other_runs: Sequence[Run] = (),
        stubs: Mapping[str, str] | None = None,
    ) -> None:
        """`other_runs` are those that values in the agent's requests may have come from."""
        self.recorded, self._stubs = recorded, stubs or {}
        self.matcher = Matcher(recorded.run, ignores or Ignores(), other_runs)
        self._apis: list[ServedApi] = []  # those that have read the recorded tools again
        self._used: set[Span] = set()
        self._turns: dict[Span, list[Message]] = {}
        self._by_tool: dict[str, list[Span]] = defaultdict(list)
        for step in (*recorded.tool_calls, *recorded.unanswered):
            self._by_tool[step.title].append(step)

    async def answer(self, request: Request) -> RecordedAnswer | Miss:
        asked = request.step
        steps = self.recorded.model_calls
        if request.api is not None and request.api not in self._apis:
            self._apis.append(request.api)
            for step in steps:
                request.api.update_tools(step)
        if asked.kind != "llm":
            steps = [step for step in self.recorded.other_requests if step.name == asked.name]
        return self._checked(self._take(steps, asked, turns(asked)), steps, asked)

    async def result(self, call: Span, may_run: bool) -> CallAnswer:
        steps = self._by_tool.get(call.title, [])
        step = self._take(steps, call)
        if call.title in self._stubs:
            return StubAnswer(self._stubs[call.title], step)
        return RunRealTool(step) if step and may_run else self._checked(step, steps, call)

    async def aclose(self) -> None:
        return

    def _take(
        self, steps: Sequence[Span], asked: Span, sent: Sequence[Message] = ()
    ) -> Span | None:
        """The first unused step that fits, unless a later one fits more closely."""
        best, best_distance = None, 0
        for step in steps:
            if step in self._used or (sent and not could_fit(self._turns_of(step), sent)):
                continue
            if self.matcher.fits(step, self.matcher.request(step, asked, sent)):
                distance = self._distance(step, asked, sent)
                if best is None or distance < best_distance:
                    best, best_distance = step, distance
                if distance == 0:
                    break
        if best is not None:
            self._used.add(best)
        return best

    def _turns_of(self, step: Span) -> list[Message]:
        if step not in self._turns:
            self._turns[step] = turns(step)
        return self._turns[step]

    def _distance(self, step: Span, asked: Span, sent: Sequence[Message]) -> int:
        """Break a tie between matching steps by their noise, such as ids, which matching masks."""
        if step.kind == "llm":
            return len(_ids(step, self._turns_of(step)) - _ids(asked, sent))
        recorded, actual = parsed(step.input), parsed(asked.input)
        if not isinstance(recorded, dict) or not isinstance(actual, dict):
            return 0
        return sum(key not in recorded or recorded[key] != actual[key] for key in actual)

    def _checked(
        self, step: Span | None, steps: Sequence[Span], asked: Span
    ) -> RecordedAnswer | Miss:
        if step is None:
            return self._miss(steps, asked)
        if problem := self.recorded.why_unservable(step):
            self._used.discard(step)
            return Miss("not_recorded", f"{step.label} cannot be served: {problem}", step)
        return RecordedAnswer(step, put_back=lambda: self._used.discard(step))

    def _miss(self, steps: Sequence[Span], asked: Span) -> Miss:
        is_first = asked.kind == "llm" and self._used.isdisjoint(steps)
        if is_first and (miss := missing_history(self.recorded.run, asked)):
            return miss
        what = {"llm": "model call", "tool": f"call of {asked.title}"}.get(asked.kind, asked.name)
        if not steps:
            return Miss("not_recorded", f"the run has no {what}")
        size = len(turns(asked))
        likely = sorted(steps, key=lambda s: (abs(len(self._turns_of(s)) - size), s in self._used))
        changes: dict[Span, list[Change]] = {
            step: list(self.matcher.changes(step, self.matcher.request(step, asked)))
            for step in likely[:_MOST_COMPARED]
        }
        if used_up := [step for step, found in changes.items() if not found]:
            times = "once" if len(used_up) == 1 else f"{len(used_up)} times"
            message = f"this {what} was recorded {times}, and is now made once more"
            return Miss("exhausted", message, used_up[-1])
        nearest = min(changes, key=lambda step: (step in self._used, len(changes[step])))
        where = format_path(changes[nearest][0].path)
        message = f"this {what} is not in the recording; it differs from {nearest.label} at {where}"
        return Miss("differs", message, nearest, changes[nearest])


def _ids(step: Span, messages: Sequence[Message]) -> set[str]:
    """The ids that tie a request to the reply before it."""
    named = (value for key, value in (step.params or {}).items() if key.endswith("_id"))
    return {*map(str, named), *(part.id for m in messages[-1:] for part in m.parts if part.id)}
