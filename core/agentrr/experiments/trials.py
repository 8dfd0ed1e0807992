"""One trial: run the agent on a plan, and see what it decided."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import msgspec

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.compare.causes.attribute import answering
from agentrr.decision.compare import is_attribute, is_in_outcome
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.experiments.fork.answers import Fork, LiveModel
from agentrr.experiments.fork.plan import ForkPlan, Rewording, Setting
from agentrr.experiments.printed_outcome import printed_outcome
from agentrr.model.gaps import NO_OUTCOME
from agentrr.model.run import Run, Span
from agentrr.replay.adapter import ProtocolAdapter, RunMode
from agentrr.replay.agent_process import Ending
from agentrr.replay.check import refuse_unsafe
from agentrr.replay.engine import Agent, run_agent
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.server.answers import LIVE, AnswerSource, Miss

GateStatus: TypeAlias = Literal["passed", "failed", "error"]  # error: it could not be decided

_KEPT = 2**20  # of what the agent prints, from the end


@dataclass(frozen=True)
class Trial:
    # Its outcome is the model's answer if the parent's is. None if the agent asked for nothing.
    run: Run | None
    ended: Run | None  # the same, with what the agent printed as its outcome wherever that is one
    stood_in: set[str]
    ending: Ending
    misses: list[Miss]
    unapplied: list[Span | Setting | Rewording]  # parts of the plan that the agent never came to
    unused: list[Span]
    printed: str
    complaints: str  # its standard error

    @property
    def counts(self) -> Counter[str]:
        """Steps by provenance."""
        steps = self.run.steps if self.run else []
        return Counter(step.provenance for step in steps if step.provenance)

    @property
    def upstream_error(self) -> str | None:
        calls = [step for step in (self.run.steps if self.run else ()) if step.kind == "llm"]
        return calls[-1].error if calls and calls[-1].provenance == LIVE else None

    @property
    def lacks_answer(self) -> bool:
        """Whether it ended for want of evidence or of a live model, and by no fault of its own."""
        return bool(self.misses) or self.upstream_error is not None

    @property
    def fault(self) -> str | None:
        """Why the trial did not run to a proper end."""
        if self.misses:
            return self.misses[0].message
        if self.run is None and self.ending.fault is None:
            return "no request of the agent reached the server"
        if self.upstream_error is not None:
            return f"the live model call failed: {self.upstream_error[:200]}"
        if self.ending.fault is not None:
            last = self.complaints.strip().rpartition("\n")[2][:200]
            return f"the agent failed ({self.ending.fault}){last and ': '}{last}"
        return None


@dataclass
class TrialRunner:
    """All that stays the same from trial to trial."""

    parent: Run
    agent: Agent
    wiring: ProtocolAdapter
    options: CompareOptions
    live: LiveModel
    others: Sequence[Run] = ()
    forbidden: Sequence[str] = ()  # tools that no run has, and that must not run either
    _scripts: list[RecordedCalls] = field(init=False)

    def __post_init__(self) -> None:
        if is_attribute(self.options.decision):
            raise AgentrrError(
                "a run's attributes were set in production, and a re-run has none; "
                "give --decision a field of the outcome or of a step"
            )
        functions = self.agent.tools.functions
        self._scripts = [RecordedCalls(run, functions) for run in (self.parent, *self.others)]
        for other in self._scripts[1:]:
            for name, definition in other.tools.items():  # these need stand-ins as well
                self._scripts[0].tools.setdefault(name, definition)
        for name in (*functions, *self.forbidden):  # a fork may go where no run has been
            self._scripts[0].tools.setdefault(name, {})
        refuse_unsafe(self._scripts[0], self.agent.tools, self.agent.command)

    def run(
        self, plan: ForkPlan, through: Callable[[AnswerSource], AnswerSource] = lambda fork: fork
    ) -> Trial:
        """Raises KeyboardInterrupt at Ctrl-C, once the agent's processes are gone."""
        mode: RunMode = "live_model" if self.live.url else "offline"
        fork = Fork(self._scripts, plan, self.live, self.wiring, self.options.ignores)
        script = self._scripts[0]
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            agent = replace(self.agent, stdout=out.fileno(), stderr=err.fileno())
            performance = run_agent(agent, through(fork), self.wiring, script, mode=mode)
            said = []
            for file in (out, err):
                file.seek(max(0, file.seek(0, 2) - _KEPT))
                said.append(file.read().decode("utf-8", "replace"))
        if performance.ending.stopped == "interrupted":
            raise KeyboardInterrupt
        run = performance.as_run(self.parent, fork.point.label if fork.point else None)
        misses = [event.miss for event in performance.events if event.miss]
        ended = run
        path = self.options.decision if is_in_outcome(self.options.decision) else None
        if run is not None and (
            outcome := printed_outcome(said[0], self.parent, path, run.outcome)
        ):
            gaps = tuple(gap for gap in run.gaps if gap != NO_OUTCOME)
            ended = msgspec.structs.replace(run, outcome=outcome, gaps=gaps)
            if answering(IndexedRun(self.parent, self.options.ignores)) is None:
                run = ended
        return Trial(
            run,
            ended,
            performance.guard.stood_in,
            performance.ending,
            misses,
            [item for item in (*plan.answers, *plan.rewrites) if item not in fork.applied],
            [s for s in (*script.model_calls, *script.tool_calls) if s not in fork.used],
            *said,
        )


def pass_gate(statuses: Sequence[GateStatus], min_pass_rate: float) -> GateStatus:
    """Whether enough trials passed. An error, if that depends on the trials that were undecided."""
    passed, undecided = statuses.count("passed"), statuses.count("error")
    if passed / len(statuses) >= min_pass_rate:
        return "passed"
    return "failed" if (passed + undecided) / len(statuses) < min_pass_rate else "error"
