"""Delay, reorder or fail the answers that an agent gets. A seed repeats each choice exactly."""

import asyncio
import random
import re
from collections import Counter
from dataclasses import dataclass, replace

import msgspec

from agentrr.errors import AgentrrError
from agentrr.experiments.fork.plan import EDITED, with_answer
from agentrr.model import Message, Run, Span, extend
from agentrr.replay.server.answers import AnswerSource, CallAnswer, RecordedAnswer, RequestAnswer
from agentrr.replay.server.exchange import Request

_SHUFFLE, _REORDER = "shuffle-results", "reorder-tools"
_DELAY = re.compile(r"delay=(\d+(?:\.\d+)?)(ms|s)")
_SHUFFLE_GAP = 0.03  # seconds between shuffled results; well above the time that serving one takes
_FAILURE = "agentrr made this call fail"


@dataclass(frozen=True)
class Perturbation:
    delay_ms: float = 0
    shuffles: bool = False
    reorders: bool = False
    failing: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ",".join(self.parts())

    def parts(self) -> list[str]:
        """Each part, as it is written after --perturb."""
        delay = f"delay={self.delay_ms:g}ms"
        is_set = {delay: self.delay_ms > 0, _SHUFFLE: self.shuffles, _REORDER: self.reorders}
        return [*filter(is_set.get, is_set), *(f"fail={tool}" for tool in self.failing)]


def parse_perturbation(text: str) -> Perturbation:
    words, delay_ms, failing = [word.strip() for word in text.split(",")], 0.0, []
    for word in words:
        if (delay := _DELAY.fullmatch(word)) and float(delay[1]):
            delay_ms = float(delay[1]) * (1 if delay[2] == "ms" else 1000)
        elif word.startswith("fail=") and word != "fail=":
            failing.append(word.removeprefix("fail="))
        elif word not in (_SHUFFLE, _REORDER):
            raise AgentrrError(
                f"--perturb {word}: the perturbations are delay=50ms, shuffle-results, "
                "reorder-tools and fail=TOOL"
            )
    return Perturbation(delay_ms, _SHUFFLE in words, _REORDER in words, tuple(failing))


class PerturbedAnswers:
    """A source whose answers come late, in another order, or not at all."""

    def __init__(self, source: AnswerSource, run: Run, wanted: Perturbation, seed: int) -> None:
        self._source, self._run, self._perturbation, self._seed = source, run, wanted, seed
        self._recorded_order: dict[str | None, int] = {}  # of the calls that were reordered
        self._calls: Counter[str] = Counter()
        self.applied_kinds: set[str] = set()  # the kinds that had something to act on
        self.actions: list[str] = []  # what was done, in words

    def _random(self, *about: object) -> random.Random:
        """Each choice has its own generator, so that the order of arrival does not affect it."""
        return random.Random(repr((self._seed, *about)))

    async def answer(self, request: Request) -> RequestAnswer:
        answer = await self._source.answer(self._in_recorded_order(request))
        if isinstance(answer, RecordedAnswer):
            await self._wait(answer.step, 0)
            if self._perturbation.reorders and len(answer.step.calls) > 1:
                return self._reordered(answer)
        return answer

    def _reordered(self, known: RecordedAnswer) -> RecordedAnswer:
        step = known.step
        self.applied_kinds.add(_REORDER)
        calls = self._random("order", step.label).sample(step.calls, len(step.calls))
        if calls == step.calls:
            return known
        self._recorded_order |= {call.id: at for at, call in enumerate(step.calls)}
        self.actions.append(f"{step.label} listed {', '.join(str(call.name) for call in calls)}")
        others = [part for part in step.reply or () if part not in calls]
        return RecordedAnswer(with_answer(step, reply=(*others, *calls)), EDITED, known.put_back)

    def _in_recorded_order(self, request: Request) -> Request:
        """For matching only: the agent repeats the calls in the order that it was given."""
        history, order = request.step.history, self._recorded_order
        if history is None or not order:
            return request
        messages = [
            Message(m.role, tuple(sorted(m.parts, key=lambda part: order.get(part.id, -1))))
            for m in history.messages()
        ]
        step = msgspec.structs.replace(request.step, history=extend(None, messages))
        return replace(request, step=step)

    async def result(self, call: Span, may_run: bool) -> CallAnswer:
        self._calls[call.title] += 1
        if call.title in self._perturbation.failing and self._calls[call.title] == 1:
            self.applied_kinds.add("fail")
            self.actions.append(f"{call.title} failed")
            return RecordedAnswer(_failure(call, self._run), EDITED)
        answer = await self._source.result(call, may_run)
        if isinstance(answer, RecordedAnswer):
            await self._wait(answer.step, self._slot(answer.step))
        return answer

    def _slot(self, step: Span) -> int:
        """The result's place in the shuffled order of one reply's calls."""
        if not self._perturbation.shuffles:
            return 0
        siblings = (s for s in self._run.steps if s.caller == step.caller and s.kind == step.kind)
        group = [sibling.label for sibling in siblings]
        self._random("results", step.caller).shuffle(group)
        self.applied_kinds |= {_SHUFFLE} if len(group) > 1 else set()
        return group.index(step.label) if step.label in group and len(group) <= 64 else 0

    async def _wait(self, step: Span, slot: int) -> None:
        self.applied_kinds.add("delay")
        share = self._random("delay", step.label).random()
        if seconds := slot * _SHUFFLE_GAP + share * self._perturbation.delay_ms / 1000:
            self.actions.append(f"{step.label} came {seconds * 1000:.0f} ms late")
            await asyncio.sleep(seconds)

    async def aclose(self) -> None:
        await self._source.aclose()


def _failure(call: Span, run: Run) -> Span:
    """The tool's recorded failure if the run has one, since the agent may catch only that kind."""
    failed = (step for step in run.steps if step.title == call.title and step.error is not None)
    fallback = with_answer(call, error=_FAILURE, error_type="RuntimeError")
    return msgspec.structs.replace(next(failed, fallback), call_id=None)
