"""Replay a run: start its agent, serve the recorded answers, and compare what it did."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from blake3 import blake3

from agentrr.bundle import merkle
from agentrr.diff.ignores import Ignores
from agentrr.errors import AgentrrError
from agentrr.model import Run, Span, gaps
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.check import refuse_unsafe
from agentrr.replay.engine import Agent, AgentExecution, AgentVariables, run_agent
from agentrr.replay.matching.matcher import Matcher
from agentrr.replay.matching.recorded_calls import RecordedCalls, why_unservable
from agentrr.replay.matching.recording import Recording
from agentrr.replay.matching.request_fields import PairedFields, RequestField
from agentrr.replay.network.exchanges import is_exchange
from agentrr.replay.network.recorded_exchanges import recorded_exchanges
from agentrr.replay.server.answers import LIVE, STUBBED, Miss
from agentrr.replay.server.dispatcher import AgentEvent
from agentrr.replay.tools.guard import ToolGuard
from agentrr.replay.tools.policy import ToolPolicy
from agentrr.text.jsontext import dumps


@dataclass(frozen=True)
class ReplayResult:
    run: Run
    execution: AgentExecution
    served: list[Span]  # of the recorded run, as are `unused` and `skipped`
    unused: list[Span]
    skipped: list[Span]  # steps inside a tool that was mocked
    misses: list[Miss]
    live: list[str]  # the tool of each call that the agent's own code answered
    ran: list[str]  # the same, where that code had only the recorded HTTP exchanges to call
    unchecked: list[str]  # what the trace could not confirm
    recorded_hash: str
    replayed_hash: str
    stdout: str = ""  # the agent's, where it was kept
    stderr: str = ""

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        notes = "".join(f"; {miss.message}" for miss in self.misses[:1])
        return f"<replay of {self.run.title!r}: passed={self.passed}{notes}>"

    @property
    def exit_code(self) -> int | None:
        return self.execution.exit_status.exit_code

    @property
    def blocked(self) -> list[str]:
        return [str(request) for request in self.execution.traffic.blocked]

    @property
    def identical(self) -> bool:
        return self.recorded_hash == self.replayed_hash

    @property
    def attempted(self) -> list[Span]:
        """The tool calls at which the agent was stopped: what it would have done next."""
        return self.execution.attempted

    @property
    def live_count(self) -> int:
        return len(self.live) + self.execution.traffic.allowed.total()

    @property
    def passed(self) -> bool:
        return self.identical and self.execution.exit_status.failure is None


def _compare(recording: Recording, execution: AgentExecution) -> ReplayResult:
    recorded, matcher = recording.recorded, recording.matcher
    events = {e.recorded_step: e for e in execution.events if e.recorded_step and not e.miss}
    served = [
        step for step, event in events.items() if event.step.provenance not in (LIVE, STUBBED)
    ]
    misses = {event: event.miss for event in execution.events if event.miss}
    exchanges, tools = list(filter(is_exchange, recorded.run.spans)), execution.guard.tools
    skipped = _skipped(recorded, events)
    unchecked: set[str] = set()
    left_out = skipped | _answered_by_the_agent(recorded, execution.guard, events, unchecked)
    if execution.traffic.isolation == "none":  # then they never came here
        left_out.update(exchanges)

    hashes, unused = _Hashes(recording), []
    steps = [*recorded.model_calls, *recorded.tool_calls, *recorded.other_requests, *exchanges]
    for step in sorted(steps, key=lambda step: step.pos):
        if step in events:
            asked, answer = _pairings(matcher, step, events[step].step, tools)
            unchecked |= asked.unchecked | answer.unchecked
            hashes.add(step, [asked, answer])
            if changes := list(matcher.changes(step, answer)):
                message = f"{step.label} gave another answer than the recorded one"
                misses[events[step]] = Miss("result_differs", message, step, changes)
        elif step not in left_out:
            unused.append(step)
            hashes.recorded.update(hashes.unpaired(step))
    unchecked |= {f"the result of {step.label}" for step in recorded.unanswered if step in events}
    new = [e for e in execution.events if e.step.provenance == STUBBED and not e.recorded_step]
    for event in (*misses, *new):
        hashes.replayed.update(merkle.node("miss", hashes.unpaired(event.step)))

    live = [event.step.title for event in execution.events if event.step.provenance == LIVE]
    is_bypassed = any(miss.reason == "bypassed" for miss in misses.values())
    if tools.others_live or tools.live or tools.unmocked or is_bypassed:
        replayed = execution.as_run()
        live += [step.title for step in (replayed.steps if replayed else ()) if step.derived]
    live = [name for name in live if name not in tools.handoffs]
    return ReplayResult(
        recorded.run,
        execution,
        served,
        unused,
        sorted(skipped, key=lambda step: step.pos),
        [misses[event] for event in execution.events if event in misses],
        [name for name in live if name not in tools.unmocked],
        [name for name in live if name in tools.unmocked],
        sorted(unchecked),
        hashes.recorded.hexdigest(),
        hashes.replayed.hexdigest(),
    )


def _pairings(
    matcher: Matcher, step: Span, actual: Span, tools: ToolPolicy
) -> tuple[PairedFields, PairedFields]:
    """A recorded step's request and its answer, each paired with the replay's."""
    if is_exchange(step):  # its request has been matched, and only a stub gives another answer
        answer = [RequestField(("output",), step.output, actual.output)]
        return PairedFields(), PairedFields(answer if actual.provenance == STUBBED else [])
    if step.derived and step.title in tools.unmocked and actual.provenance == LIVE:
        # What was recorded is the framework's wording of the result, which the next request has.
        return matcher.request(step, actual), PairedFields()
    return matcher.request(step, actual), matcher.answer(step, actual)


def _skipped(recorded: RecordedCalls, events: dict[Span, AgentEvent]) -> set[Span]:
    skipped: set[Span] = set()
    after_mock = False  # a tool that is known only from the messages has no times to go by
    for step in recorded.run.spans:
        if step.derived and step in events and events[step].step.provenance != LIVE:
            after_mock = True
        after_mock &= step.kind != "llm"
        tool = recorded.inside.get(step)
        is_mocked = tool in skipped or (tool in events and events[tool].step.provenance != LIVE)
        is_mocked |= after_mock and is_exchange(step)
        if is_mocked and step not in events and (step.step or step.wire or is_exchange(step)):
            skipped.add(step)
    return skipped


def _answered_by_the_agent(
    recorded: RecordedCalls, guard: ToolGuard, events: dict[Span, AgentEvent], unchecked: set[str]
) -> set[Span]:
    """Tool steps that no mock saw. Their results were compared in the next request, if any."""
    waiting = [step for step in recorded.tool_calls if step not in events]
    requests = [step.history for step in events if step.history and waiting]
    shown = {p.id for h in requests for m in h.messages() if m.role == "tool" for p in m.parts}
    left = set()
    for step in waiting:
        if step.caller is not None and recorded.run.spans[step.caller] not in events:
            continue  # the reply that asks for it was never served
        if step.caller is not None and step.call_id in shown:
            left.add(step)
        elif guard.tools.allows(step.title) and step.title not in guard.mocked:
            left.add(step)
            unchecked.add(f"the result of {step.label}")
    return left


class _Hashes:
    """One hash over the recorded steps and one over the replay's, in the recorded order."""

    def __init__(self, recording: Recording) -> None:
        self._matcher = recording.matcher
        self.recorded, self.replayed = blake3(merkle.tag("replay")), blake3(merkle.tag("replay"))
        self._cache: dict[tuple[RequestField, tuple[str, ...]], list[bytes]] = {}

    def _digests(self, step: Span, pairings: Iterable[PairedFields]) -> list[bytes]:
        sides: tuple[list[bytes], list[bytes]] = [], []
        for field in (field for pairing in pairings for field in pairing.fields):
            if (key := (field, step.gaps)) not in self._cache:
                contents = self._matcher.content(step, field)
                self._cache[key] = [merkle.node("piece", dumps(field.keys), c) for c in contents]
            for side, digest in zip(sides, self._cache[key], strict=True):
                side.append(digest)
        return [merkle.node("step", step.kind, step.tool, b"".join(side)) for side in sides]

    def add(self, step: Span, pairings: Iterable[PairedFields]) -> None:
        recorded, replayed = self._digests(step, pairings)
        self.recorded.update(recorded)
        self.replayed.update(replayed)

    def unpaired(self, step: Span) -> bytes:
        """The digest of a step that only one side has."""
        pairings = [self._matcher.unpaired(step), self._matcher.answer(step, step)]
        return self._digests(step, pairings)[0]


def replay(
    run: Run,
    agent: Agent,
    adapter: ProtocolAdapter,
    ignores: Ignores | None = None,
    on_ready: Callable[[str, AgentVariables], None] = lambda url, variables: None,
) -> ReplayResult:
    agent = agent.with_tools_of([run])
    recorded = RecordedCalls(run, agent.tools.named)
    steps = [*recorded.model_calls, *recorded.tool_calls]
    if all(map(why_unservable, steps)):
        hint = f"\n{gaps.CAPTURE_HINT}" if steps else ""
        raise AgentrrError(f"{run.title} has no recorded answer to serve{hint}")
    refuse_unsafe(recorded, agent.tools, agent.command)
    recording = Recording(recorded, ignores, stubs=agent.tools.stubs)
    exchanges = recorded_exchanges([run], ignores or Ignores(), adapter.remove_credentials)
    execution = run_agent(agent, recording, adapter, recorded, on_ready, exchanges=exchanges)
    return _compare(recording, execution)
