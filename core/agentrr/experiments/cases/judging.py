"""Judge one trial of a case, on as much of it as could be answered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

import msgspec

from agentrr.assembly.run import assemble
from agentrr.experiments.cases.expectations import Expectations, ObservedRun, check, tools_among
from agentrr.experiments.trials import GateStatus, Trial, TrialRunner
from agentrr.model import Draft, Run, Span
from agentrr.replay.attempted import was_running
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.network.exchanges import attempts_of, is_exchange
from agentrr.replay.server.answers import LIVE, Miss
from agentrr.replay.server.dispatcher import AgentEvent


@dataclass(frozen=True)
class CaseJudgement:
    status: GateStatus
    messages: list[str]  # why it did not pass
    notes: list[str] = field(default_factory=list)  # what the result does not show
    miss: Miss | None = None  # where the recording ran out
    attempted: Sequence[Span] = ()
    ran: frozenset[str] = frozenset()  # the tools whose own code ran
    stood_in: frozenset[str] = frozenset()  # the tools and nodes that were answered for
    not_reached: frozenset[str] = frozenset()  # the recording's other tools


def judge(expect: Expectations, runner: TrialRunner, trial: Trial) -> CaseJudgement:
    if trial.final is None:
        return CaseJudgement("error", [trial.failure or ""])
    handoffs = runner.agent.tools.handoffs
    calls = [s for s in trial.final.spans if s.kind != "llm" and not (s.wire or is_exchange(s))]
    ran = frozenset(s.title for s in calls if s.provenance == LIVE) - handoffs
    stood_in = frozenset(s.title for s in calls if s.provenance not in (LIVE, None))
    recorded = frozenset(step.title for step in runner.parent.steps if step.kind == "tool")
    return CaseJudgement(
        *_verdict(expect, runner, trial, _observed(trial, trial.final)),
        list(_notes(expect, stood_in - ran)),
        next(iter(trial.misses), None),
        trial.attempted,
        ran,
        stood_in - ran,
        recorded - ran - stood_in - handoffs,
    )


def _verdict(
    expect: Expectations, runner: TrialRunner, trial: Trial, seen: ObservedRun
) -> tuple[GateStatus, list[str]]:
    checks = list(check(expect, seen))
    broken = [found.text for found in checks if found.state == "broken"]
    if seen.is_whole and trial.failure:
        broken.insert(0, trial.failure)
    if broken and runner.agent.tools.unmocked:
        for attempt in (a for a in trial.traffic.blocked if a.protocol not in ("http", "udp")):
            advice = "mock the tool that needs it with --tool NAME"
            return "error", [*broken, f"but {attempt} was blocked, and is not HTTP; {advice}"]
    if broken:
        return "failed", broken
    if still_open := [found.text for found in checks if found.state == "open"]:
        undecided = f"it stopped before this was known: {', '.join(still_open)}"
        return "error", [f"{trial.failure}{_advice(runner, trial)}", undecided]
    if any(miss.reason == "bypassed" for miss in trial.misses):
        return "error", [trial.failure or ""]
    if trial.unapplied and seen.is_whole:
        return "error", ["the agent never came to what `set` or `take` changes"]
    # The guard sees what the model asks for, and only a mock sees what the agent's code calls.
    known = RecordedCalls(runner.parent).tools.keys() | trial.mocked
    tools = tools_among(expect.never_calls)
    for tool in (tool for tool in tools if tool not in known):
        text = f"{tool} has no stand-in, so a call would go unseen; add its module to `tools`"
        return "error", [text]
    if tools != expect.never_calls and trial.traffic.isolation == "none":
        return "error", ["an HTTP request would go unseen; run the case with --offline"]
    return "passed", []


def _advice(runner: TrialRunner, trial: Trial) -> str:
    event = next((event for event in trial.events if event.miss), None)
    if event is None or event.miss is None:
        return ""
    if is_exchange(event.step):
        return f". Answer it with --stub '{event.step.name}=JSON'"
    if trial.attempted:
        return f". Answer it with --stub {trial.attempted[0].title}=JSON"
    is_changed = event.miss.reason == "differs" and not runner.live.url
    return ". Run it with --upstream URL" if is_changed else ""


def _notes(expect: Expectations, stood_in: frozenset[str]) -> Iterator[str]:
    for path in expect.paths:
        tool = (path.label or "").removeprefix("tool:").partition("#")[0]
        if tool in stood_in and path.keys[:1] != ("input",):
            yield (
                f"{path.text} was served to the agent, so it does not test {tool}. To test a "
                "tool's code, make the case from `agentrr record --http`"
            )


def _observed(trial: Trial, final: Run) -> ObservedRun:
    traffic = trial.traffic
    answered = [*traffic.allowed, *traffic.stubbed]
    run = _until_stopped(trial) if trial.lacks_answer else final
    served, ever = (
        [attempt for span in spans if is_exchange(span) for attempt in attempts_of(span)]
        for spans in (run.spans, final.spans)
    )
    tools = {step.title for step in (*final.steps, *trial.attempted) if step.kind == "tool"}
    requests_ever = [*ever, *answered, *traffic.blocked]
    # Only exchanges have a place in time. Any other request may have come after the stop.
    requests = served if trial.lacks_answer else requests_ever
    return ObservedRun(run, not trial.lacks_answer, requests, tools, requests_ever)


def _until_stopped(trial: Trial) -> Run:
    """The steps up to the first with no answer, and the calls that went with it.

    What follows is the agent's response to an error of agentrr's, and shows nothing.
    """
    events = trial.events
    last_call = max((at for at, e in enumerate(events) if e.step.kind == "llm"), default=0)
    stop = next((at for at, event in enumerate(events) if event.miss), last_call)
    replies = [event.step for event in events[:stop] if event.step.kind == "llm"]
    asked = {call.name for reply in replies[-1:] for call in reply.calls}
    rest = [] if events[stop].step.kind == "llm" else events[stop + 1 :]
    together = takewhile(lambda event: event.step.kind != "llm", rest)
    kept = [*events[: stop + 1], *(event for event in together if event.step.tool in asked)]
    spans = [_as_known(event, events[stop].step) for event in kept]
    if events[stop].step.kind == "llm":  # a live reply that was held back
        spans += [msgspec.structs.replace(call) for call in trial.attempted]
    run = assemble(Draft(trace_id="", spans=spans, listed_in_order=True))
    for step in run.steps:
        step.provenance = LIVE if step.derived else step.provenance
    return run


def _as_known(event: AgentEvent, stop: Span) -> Span:
    """A copy of its step, without a result that agentrr's refusal may have shaped."""
    step = msgspec.structs.replace(event.step)
    is_later = step.provenance == LIVE and (step.start_ns or 0) > (stop.start_ns or 0)
    if event.miss or is_later or was_running(step, stop):
        step.output = step.error = step.error_type = None
    return step


def combined(judgements: Sequence[CaseJudgement], status: GateStatus) -> CaseJudgement:
    """Several trials as one. The miss that is shown is that of a trial which did not pass."""
    ran = frozenset(name for one in judgements for name in one.ran)
    stood_in = frozenset(name for one in judgements for name in one.stood_in) - ran
    return replace(
        min(judgements, key=lambda one: one.status == "passed"),
        status=status,
        messages=list(dict.fromkeys(text for one in judgements for text in one.messages)),
        ran=ran,
        stood_in=stood_in,
        not_reached=frozenset(n for one in judgements for n in one.not_reached) - ran - stood_in,
    )
