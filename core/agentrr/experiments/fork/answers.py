"""Answers for a fork: the plan's, else the parent's, else another run's, else the live model's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from agentrr.diff.ignores import Ignores
from agentrr.experiments.fork.plan import BORROWED, EDITED, ForkPlan, RequestEdit, TextEdit
from agentrr.experiments.fork.request_edits import TurnMatcher, apply_edits
from agentrr.model import Span
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.history import missing_history
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.matching.recording import Recording
from agentrr.replay.network.exchanges import is_exchange
from agentrr.replay.network.upstream import Upstream, check_url
from agentrr.replay.server import answers
from agentrr.replay.server.answers import RECORDED, Miss, RecordedAnswer, RunRealTool, StubAnswer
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


class ForkAnswers:
    def __init__(
        self,
        runs: Sequence[RecordedCalls],
        plan: ForkPlan,
        live: LiveModel,
        adapter: ProtocolAdapter,
        ignores: Ignores,
        stubs: Mapping[str, str],
    ) -> None:
        """The first of `runs` is the parent. Answers may be borrowed from the others."""
        self._plan, self._live_model, self._adapter = plan, live, adapter
        self._upstream = Upstream(adapter, live.url) if live.url else None
        all_runs = [recorded.run for recorded in runs]
        self._parent = Recording(runs[0], ignores, all_runs, stubs)
        self._others = [Recording(recorded, ignores, all_runs) for recorded in runs[1:]]
        self._turns = TurnMatcher(runs[0].model_calls)
        self.applied: set[Span | RequestEdit] = set()
        self.used: set[Span] = set()  # the parent's steps that were asked for
        self.fork_point: Span | None = None  # the first of them with another answer or request
        self._has_missed = False
        self._model_calls = 0
        self._has_diverged = not plan.keeps_prefix

    async def answer(self, request: Request) -> answers.RequestAnswer:
        return self._tracked(await self._answer(request))

    async def result(self, call: Span, may_run: bool) -> answers.CallAnswer:
        answer = self._tracked(await self._result(call, may_run))
        if not isinstance(answer, RecordedAnswer):
            return answer
        # The reply that asked for this call may be another run's, and have another id for it.
        step = replace(answer.step, call_id=None)
        return RecordedAnswer(step, answer.provenance, answer.put_back)

    def note_exchange(self, step: Span) -> None:
        """HTTP is answered elsewhere, and a miss there counts all the same."""
        self._has_missed |= is_exchange(step) and step.error is not None

    def _tracked(self, answer: _Answer) -> _Answer | RecordedAnswer:
        """Note a miss. A step that an earlier fork edited or borrowed stays marked as such."""
        self._has_missed |= isinstance(answer, Miss)
        if isinstance(answer, RecordedAnswer) and answer.provenance == RECORDED:
            step = answer.step
            if step.provenance in (EDITED, BORROWED, answers.STUBBED):
                return RecordedAnswer(step, step.provenance, answer.put_back)
        return answer

    async def _answer(self, request: Request) -> answers.RequestAnswer:
        plan = self._plan
        turn = self._turns.take(request.step) if request.step.kind == "llm" else None
        self._model_calls += request.step.kind == "llm"
        # A live answer to a turn that lacks its history would mean nothing.
        is_first = request.step.kind == "llm" and self._model_calls == 1 and turn is None
        run = self._parent.recorded.run
        if is_first and not plan.is_empty and (miss := missing_history(run, request.step)):
            return miss
        is_live = self._is_live_at(turn)
        edits = [item for item in plan.edits if self._applies(item, turn, is_live)]
        if applied := apply_edits(request, edits, self._adapter):
            self.applied.update(applied)
            self._diverge(turn)
        if turn is not None and turn in plan.answers:
            return self._planned(turn)
        if request.step.kind == "llm" and (new := self._new_step(f"llm#{self._model_calls}")):
            return new
        if is_live and request.api is not None:
            self._diverge(turn)
            return await self._live(request, None)
        from_parent = await self._parent.answer(request)
        if isinstance(from_parent, RecordedAnswer):
            self.used.add(from_parent.step)
            return from_parent
        if not self._has_diverged:
            return from_parent
        self._diverge(turn)
        for other in self._others:
            if isinstance(found := await other.answer(request), RecordedAnswer):
                return RecordedAnswer(found.step, BORROWED, found.put_back)
        return await self._live(request, from_parent)

    def _applies(self, item: RequestEdit, turn: Span | None, is_live: bool) -> bool:
        if isinstance(item, TextEdit):
            return True
        return item.step is turn if item.step else is_live or self._plan.live_from is None

    def _is_live_at(self, turn: Span | None) -> bool:
        start = self._plan.live_from
        if start is None:
            return False
        if turn is None:
            return self._has_diverged or start.seq == 1
        return turn.pos >= start.pos

    async def _live(self, request: Request, miss: Miss | None) -> answers.RequestAnswer:
        if self._upstream is None:
            return miss or Miss("not_recorded", "this model call is to be live; give --upstream")
        if self._has_missed:  # the model would only be answering the miss
            return Miss("not_recorded", "nothing goes live after a miss")
        if not self._live_model.take_call():
            limit = self._live_model.max_calls
            return Miss("not_recorded", f"this live call would be over --max-live-calls {limit}")
        return await self._upstream.answer(request)

    async def _result(self, call: Span, may_run: bool) -> answers.CallAnswer:
        from_parent = await self._parent.result(call, may_run)
        step = from_parent.step if isinstance(from_parent, RecordedAnswer) else None
        if isinstance(from_parent, RunRealTool | StubAnswer):
            step = from_parent.expected
        elif isinstance(from_parent, Miss) and from_parent.reason == "not_recorded":
            step = from_parent.nearest  # the call matched, and its result is missing
        if step is not None and step in self._plan.answers and step not in self.applied:
            is_failure = self._plan.answers[step].step.error is not None
            if is_failure and isinstance(from_parent, RecordedAnswer):
                from_parent.put_back()  # a retry after the planned failure gets the parent's result
            return self._planned(step)
        if step is not None:
            self.used.add(step)
            self._has_diverged |= self._is_live_at(step)
        if isinstance(from_parent, StubAnswer):
            self._diverge(step)
        if isinstance(from_parent, Miss) and (new := self._new_step(call.title)):
            return new
        if not isinstance(from_parent, Miss) or not self._has_diverged:
            return from_parent
        if may_run:
            return RunRealTool()
        for other in self._others:
            if isinstance(found := await other.result(call, False), RecordedAnswer):
                return RecordedAnswer(found.step, BORROWED)
        return from_parent

    def _planned(self, step: Span) -> RecordedAnswer:
        self.applied.add(step)
        self.used.add(step)
        known = self._plan.answers[step]
        if known.provenance != RECORDED:
            self._diverge(step)
        return known

    def _new_step(self, name: str) -> RecordedAnswer | None:
        """A step that only another run has, by a model call's label or a tool's name. Once."""
        for step in self._plan.new_steps:
            if (
                name == (step.label if step.kind == "llm" else step.title)
                and step not in self.applied
            ):
                self.applied.add(step)
                self._diverge(None)
                return RecordedAnswer(step, BORROWED)
        return None

    def _diverge(self, step: Span | None) -> None:
        self._has_diverged = True
        self.fork_point = self.fork_point or step

    async def aclose(self) -> None:
        if self._upstream is not None:
            await self._upstream.aclose()
