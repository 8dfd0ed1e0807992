"""Answers for a fork: the plan's, else the parent's, else another run's, else the live model's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from agentrr.diff.ignores import Ignores
from agentrr.experiments.fork.plan import BORROWED, EDITED, ForkPlan, Rewording, Setting
from agentrr.experiments.fork.rewrites import Places, rewrite
from agentrr.model.run import Span
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.matching.recording import Recording
from agentrr.replay.network.upstream import Upstream, check_url
from agentrr.replay.server.answers import (
    RECORDED,
    Execute,
    Miss,
    RecordedAnswer,
    Streaming,
)
from agentrr.replay.server.exchange import Request

_Answer = TypeVar("_Answer")


@dataclass
class LiveModel:
    """Where model calls may go live, and how many may, over all the trials of one command."""

    url: str | None  # None keeps every trial offline
    max_calls: int
    calls: int = 0
    is_exhausted: bool = False

    def __post_init__(self) -> None:
        check_url(self.url)

    def take_call(self) -> bool:
        self.is_exhausted = self.calls >= self.max_calls
        if not self.is_exhausted:
            self.calls += 1
        return not self.is_exhausted


class Fork:
    def __init__(
        self,
        scripts: Sequence[RecordedCalls],
        plan: ForkPlan,
        live: LiveModel,
        wiring: ProtocolAdapter,
        ignores: Ignores,
    ) -> None:
        """The first script is the parent's."""
        self._plan, self._live_model, self._wiring = plan, live, wiring
        self._upstream = Upstream(wiring, live.url) if live.url else None
        runs = [script.run for script in scripts]
        self._parent, *self._others = (Recording(script, ignores, runs) for script in scripts)
        self._places = Places(scripts[0].model_calls)
        self.applied: set[Span | Setting | Rewording] = set()
        self.used: set[Span] = set()  # the parent's steps that were asked for
        self.point: Span | None = None  # the first of them that went another way
        self._has_missed = False
        self._has_parted = not plan.keeps_prefix

    async def answer(self, request: Request) -> RecordedAnswer | Streaming | Miss:
        return self._noted(await self._answer(request))

    async def result(self, call: Span, may_run: bool) -> RecordedAnswer | Execute | Miss:
        answer = self._noted(await self._result(call, may_run))
        if not isinstance(answer, RecordedAnswer):
            return answer
        # The reply that asked for this call may be another run's, and have another id for it.
        step = replace(answer.step, call_id=None)
        return RecordedAnswer(step, answer.provenance, answer.put_back)

    def _noted(self, answer: _Answer) -> _Answer | RecordedAnswer:
        """Note a miss. A step that an earlier fork edited or borrowed stays marked as such."""
        self._has_missed |= isinstance(answer, Miss)
        if isinstance(answer, RecordedAnswer) and answer.provenance == RECORDED:
            step = answer.step
            if step.provenance in (EDITED, BORROWED):
                return RecordedAnswer(step, step.provenance, answer.put_back)
        return answer

    async def _answer(self, request: Request) -> RecordedAnswer | Streaming | Miss:
        plan = self._plan
        place = self._places.take(request.step) if request.step.kind == "llm" else None
        is_late = self._is_late(place)
        rewrites = [item for item in plan.rewrites if self._concerns(item, place, is_late)]
        if holding := rewrite(request, rewrites, self._wiring):
            self.applied.update(holding)
            self._part(place)
        if place is not None and place in plan.answers:
            return self._planned(place)
        if is_late and request.api is not None:
            self._part(place)
            return await self._live(request, None)
        own = await self._parent.answer(request)
        if isinstance(own, RecordedAnswer):
            self.used.add(own.step)
            return own
        if not self._has_parted:
            return own
        self._part(place)
        for other in self._others:
            if isinstance(found := await other.answer(request), RecordedAnswer):
                return RecordedAnswer(found.step, BORROWED, found.put_back)
        return await self._live(request, own)

    def _concerns(self, item: Setting | Rewording, place: Span | None, is_late: bool) -> bool:
        if isinstance(item, Rewording):
            return True
        return item.step is place if item.step else is_late or self._plan.live_from is None

    def _is_late(self, place: Span | None) -> bool:
        start = self._plan.live_from
        if start is None:
            return False
        if place is None:
            return self._has_parted or start.seq == 1
        return place.pos >= start.pos

    async def _live(self, request: Request, miss: Miss | None) -> RecordedAnswer | Streaming | Miss:
        if self._upstream is None:
            return miss or Miss("not_recorded", "this model call is to be live; give --upstream")
        if self._has_missed:  # the model would only be answering the miss
            return Miss("not_recorded", "nothing goes live after a miss")
        if not self._live_model.take_call():
            limit = self._live_model.max_calls
            return Miss("not_recorded", f"this live call would be over --max-live-calls {limit}")
        return await self._upstream.answer(request)

    async def _result(self, call: Span, may_run: bool) -> RecordedAnswer | Execute | Miss:
        own = await self._parent.result(call, may_run)
        step = own.step if isinstance(own, RecordedAnswer) else None
        if isinstance(own, Execute):
            step = own.expected
        elif isinstance(own, Miss) and own.reason == "not_recorded":
            step = own.nearest  # the call matched, and its result is missing
        if step is not None and step in self._plan.answers and step not in self.applied:
            if isinstance(own, RecordedAnswer) and self._plan.answers[step].step.error is not None:
                own.put_back()  # a retry after the planned failure gets the parent's result
            return self._planned(step)
        if step is not None:
            self.used.add(step)
            if self._is_late(step):
                self._has_parted = True
        if not isinstance(own, Miss) or not self._has_parted:
            return own
        if may_run:
            return Execute()
        for other in self._others:
            if isinstance(found := await other.result(call, False), RecordedAnswer):
                return RecordedAnswer(found.step, BORROWED)
        return own

    def _planned(self, step: Span) -> RecordedAnswer:
        self.applied.add(step)
        self.used.add(step)
        known = self._plan.answers[step]
        if known.provenance != RECORDED:
            self._part(step)
        return known

    def _part(self, step: Span | None) -> None:
        self._has_parted = True
        self.point = self.point or step

    async def aclose(self) -> None:
        if self._upstream is not None:
            await self._upstream.aclose()
