"""Was the replay the recorded run again?"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from blake3 import blake3

from agentrr.bundle import merkle
from agentrr.model.run import Run, Span
from agentrr.replay.engine import AgentExecution
from agentrr.replay.matching.recording import Recording
from agentrr.replay.matching.request_fields import Pairing, RequestField
from agentrr.replay.server.answers import LIVE, Miss
from agentrr.replay.server.dispatcher import AgentEvent
from agentrr.text.jsontext import dumps


@dataclass(frozen=True)
class ReplayResult:
    recorded: Run
    performance: AgentExecution
    served: list[Span]  # of the recorded run, as are `unused` and `skipped`
    unused: list[Span]
    skipped: list[Span]  # steps inside a tool that was stood in for
    misses: list[Miss]
    live: list[str]  # the tool of each call that the agent's own code answered
    unchecked: list[str]  # what the trace could not confirm
    recorded_hash: str
    replayed_hash: str

    @property
    def identical(self) -> bool:
        return self.recorded_hash == self.replayed_hash

    @property
    def passed(self) -> bool:
        return self.identical and self.performance.ending.fault is None

    @cached_property
    def replayed(self) -> Run | None:
        return self.performance.as_run(self.recorded)


def judge(recording: Recording, performance: AgentExecution) -> ReplayResult:
    script, matcher = recording.script, recording.matcher
    events = {e.evidence: e for e in performance.events if e.evidence and not e.miss}
    served = [step for step, event in events.items() if event.step.provenance != LIVE]
    misses = {event: event.miss for event in performance.events if event.miss}
    skipped = _skipped(recording, events)
    unchecked: set[str] = set()
    left_out = skipped | _left_to_the_agent(recording, performance, events, unchecked)

    hashes, unused = _Hashes(recording), []
    steps = [*script.model_calls, *script.tool_calls, *script.other_requests]
    for step in sorted(steps, key=lambda step: step.pos):
        if step in events:
            asked = matcher.request(step, events[step].step)
            answer = matcher.answer(step, events[step].step)
            unchecked |= asked.unchecked | answer.unchecked
            hashes.add(step, [asked, answer])
            if changes := list(matcher.changes(step, answer)):
                message = f"{step.label} gave another answer than the recorded one"
                misses[events[step]] = Miss("result_differs", message, step, changes)
        elif step not in left_out:
            unused.append(step)
            hashes.add_unused(step)
    unchecked |= {f"the result of {step.label}" for step in script.unanswered if step in events}
    for event in misses:
        hashes.add_missed(event.step)

    live = [event.step.title for event in performance.events if event.step.provenance == LIVE]
    tools = performance.guard.tools
    if tools.others_live or tools.live or any(m.reason == "bypassed" for m in misses.values()):
        replayed = performance.as_run()
        live += [step.title for step in (replayed.steps if replayed else ()) if step.derived]
    return ReplayResult(
        script.run,
        performance,
        served,
        unused,
        sorted(skipped, key=lambda step: step.pos),
        [misses[event] for event in performance.events if event in misses],
        live,
        sorted(unchecked),
        *hashes.digests(),
    )


def _skipped(recording: Recording, events: dict[Span, AgentEvent]) -> set[Span]:
    skipped: set[Span] = set()
    for step in recording.script.run.spans:
        tool = recording.script.inside.get(step)
        is_stood_in = tool in skipped or (tool in events and events[tool].step.provenance != LIVE)
        if is_stood_in and step not in events and (step.step or step.wire):
            skipped.add(step)
    return skipped


def _left_to_the_agent(
    recording: Recording,
    performance: AgentExecution,
    events: dict[Span, AgentEvent],
    unchecked: set[str],
) -> set[Span]:
    """Tool steps that no stand-in saw. Their results were compared in the next request, if any."""
    script, guard = recording.script, performance.guard
    waiting = [step for step in script.tool_calls if step not in events]
    requests = [step.history for step in events if step.history and waiting]
    shown = {p.id for h in requests for m in h.messages() if m.role == "tool" for p in m.parts}
    left = set()
    for step in waiting:
        was_asked = step.caller is None or script.run.spans[step.caller] in events
        runs_unseen = guard.tools.allows(step.title) and step.title not in guard.stood_in
        if was_asked and step.caller is not None and step.call_id in shown:
            left.add(step)
        elif was_asked and runs_unseen:
            left.add(step)
            unchecked.add(f"the result of {step.label}")
    return left


class _Hashes:
    """One hash over the recorded steps and one over the replay's, in the recorded order."""

    def __init__(self, recording: Recording) -> None:
        self._matcher = recording.matcher
        self._sides = blake3(merkle.tag("replay")), blake3(merkle.tag("replay"))
        self._known: dict[tuple[RequestField, tuple[str, ...]], list[bytes]] = {}

    def _digests(self, step: Span, pairings: Iterable[Pairing]) -> list[bytes]:
        sides: tuple[list[bytes], list[bytes]] = [], []
        for piece in (piece for pairing in pairings for piece in pairing.pieces):
            if (key := (piece, step.gaps)) not in self._known:
                contents = self._matcher.content(step, piece)
                self._known[key] = [merkle.node("piece", dumps(piece.keys), c) for c in contents]
            for side, digest in zip(sides, self._known[key], strict=True):
                side.append(digest)
        return [merkle.node("step", step.kind, step.tool, b"".join(side)) for side in sides]

    def add(self, step: Span, pairings: Iterable[Pairing]) -> None:
        for side, digest in zip(self._sides, self._digests(step, pairings), strict=True):
            side.update(digest)

    def add_unused(self, step: Span) -> None:
        self._sides[0].update(self._alone(step))

    def add_missed(self, step: Span) -> None:
        self._sides[1].update(merkle.node("miss", self._alone(step)))

    def _alone(self, step: Span) -> bytes:
        return self._digests(step, [self._matcher.alone(step), self._matcher.answer(step, step)])[0]

    def digests(self) -> tuple[str, str]:
        return self._sides[0].hexdigest(), self._sides[1].hexdigest()
