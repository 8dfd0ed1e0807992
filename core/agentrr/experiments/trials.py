"""Run the agent once on a fork plan and see what it decided; and judge many such trials."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import msgspec

from agentrr.compare.align.indexed_run import IndexedRun
from agentrr.decision.outcome import outcome_decision
from agentrr.decision.read import decision_of, is_attribute, is_in_outcome
from agentrr.decision.writes import ToolEffects
from agentrr.diff.options import CompareOptions
from agentrr.diff.vocabulary import SIGN_OFF
from agentrr.errors import AgentrrError
from agentrr.experiments.fork.answers import ForkAnswers, LiveModel
from agentrr.experiments.fork.plan import ForkPlan, RequestEdit
from agentrr.model import Run, Span
from agentrr.model.gaps import NO_OUTCOME
from agentrr.model.paths import FieldPath
from agentrr.replay.adapter import ProtocolAdapter, RunMode
from agentrr.replay.agent_process import ExitStatus
from agentrr.replay.check import refuse_unsafe
from agentrr.replay.engine import Agent, run_agent
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.network.recorded_exchanges import recorded_exchanges
from agentrr.replay.network.traffic import Traffic
from agentrr.replay.server.answers import LIVE, AnswerSource, Miss
from agentrr.replay.server.dispatcher import AgentEvent
from agentrr.text.decoding import lossy_text
from agentrr.text.jsontext import text_of

GateStatus: TypeAlias = Literal["passed", "failed", "error"]  # error: it could not be decided

_KEPT_OUTPUT = 2**20  # bytes of the agent's output, from the end


@dataclass(frozen=True)
class Trial:
    # Its outcome is the model's answer if the parent's is. None if the agent asked for nothing.
    run: Run | None
    final: Run | None  # the same, with what the agent printed as its outcome wherever that is one
    mocked: set[str]
    exit_status: ExitStatus
    misses: list[Miss]
    unapplied: list[Span | RequestEdit]  # parts of the plan that the agent never came to
    unused: list[Span]
    stdout: str
    stderr: str
    attempted: list[Span]  # the tool calls at which it was stopped, since nothing could answer them
    # Where one of those may write, it is the decision: the run as if they were made, and no more.
    as_attempted: Run | None
    events: list[AgentEvent]
    traffic: Traffic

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
        """Whether it ended because a recorded or live answer was missing, not by its own error."""
        return bool(self.misses) or self.upstream_error is not None

    @property
    def failure(self) -> str | None:
        """Why the trial did not run to a proper end."""
        if self.misses:
            return self.misses[0].message
        if self.run is None and self.exit_status.failure is None:
            return "no request of the agent reached the server"
        if self.upstream_error is not None:
            return f"the live model call failed: {self.upstream_error[:200]}"
        if self.exit_status.failure is not None:
            last = self.stderr.strip().rpartition("\n")[2][:200]
            return f"the agent failed ({self.exit_status.failure}){last and ': '}{last}"
        return None


@dataclass
class TrialRunner:
    """Runs trials of one agent against one parent run."""

    parent: Run
    agent: Agent
    adapter: ProtocolAdapter
    options: CompareOptions
    live: LiveModel
    others: Sequence[Run] = ()
    traffic: Traffic = field(default_factory=Traffic)  # of all the trials so far
    _recorded: list[RecordedCalls] = field(init=False)

    def __post_init__(self) -> None:
        if is_attribute(self.options.decision):
            raise AgentrrError(
                "a run's attributes were set in production, and a re-run has none; "
                "give --decision a field of the outcome or of a step"
            )
        self.agent = self.agent.with_tools_of([self.parent, *self.others])
        functions = self.agent.tools.named
        self._recorded = [RecordedCalls(run, functions) for run in (self.parent, *self.others)]
        for other in self._recorded[1:]:
            for name, definition in other.tools.items():  # these need mocks as well
                self._recorded[0].tools.setdefault(name, definition)
        for name in functions:  # a fork may call tools that no run has
            self._recorded[0].tools.setdefault(name, {})
        refuse_unsafe(self._recorded[0], self.agent.tools, self.agent.command)

    @property
    def live_count(self) -> int:
        return self.live.calls + self.traffic.allowed.total()

    def run(
        self, plan: ForkPlan, wrap: Callable[[AnswerSource], AnswerSource] = lambda fork: fork
    ) -> Trial:
        """Raises KeyboardInterrupt at Ctrl-C, once the agent's processes are gone."""
        mode: RunMode = "live_model" if self.live.url else "replay"
        ignores, stubs = self.options.ignores, self.agent.tools.stubs
        fork = ForkAnswers(self._recorded, plan, self.live, self.adapter, ignores, stubs)
        recorded, runs = self._recorded[0], [self.parent, *self.others]
        exchanges = recorded_exchanges(runs, ignores, self.adapter.remove_credentials)
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            agent = replace(self.agent, stdout=out.fileno(), stderr=err.fileno())
            execution = run_agent(
                agent,
                wrap(fork),
                self.adapter,
                recorded,
                on_step=fork.note_exchange,
                mode=mode,
                exchanges=exchanges,
            )
            outputs = []
            for file in (out, err):
                file.seek(max(0, file.seek(0, 2) - _KEPT_OUTPUT))
                outputs.append(lossy_text(file.read()))
        self.traffic.add(execution.traffic)
        if execution.exit_status.stopped == "interrupted":
            raise KeyboardInterrupt
        run = execution.as_run(self.parent, fork.fork_point.label if fork.fork_point else None)
        misses = [event.miss for event in execution.events if event.miss]
        final = run
        path = self.options.decision if is_in_outcome(self.options.decision) else None
        if run is not None and (
            outcome := printed_outcome(outputs[0], self.parent, path, run.outcome)
        ):
            gaps = tuple(gap for gap in run.gaps if gap != NO_OUTCOME)
            final = msgspec.structs.replace(run, outcome=outcome, gaps=gaps)
            if IndexedRun(self.parent, self.options).answering_call is None:
                run = final
        effects = ToolEffects.of(self.options.tools, self.parent, *self.others)
        is_decided = any(effects.may_write(call) for call in execution.attempted)
        return Trial(
            run,
            final,
            execution.guard.mocked,
            execution.exit_status,
            misses,
            [
                item
                for item in (*plan.answers, *plan.new_steps, *plan.edits)
                if item not in fork.applied
            ],
            [s for s in (*recorded.model_calls, *recorded.tool_calls) if s not in fork.used],
            outputs[0],
            outputs[1],
            execution.attempted,
            execution.as_attempted() if is_decided else None,
            execution.events,
            execution.traffic,
        )


def pass_gate(statuses: Sequence[GateStatus], min_pass_rate: float) -> GateStatus:
    """Whether enough trials passed. An error, if that depends on the trials that were undecided."""
    passed, undecided = statuses.count("passed"), statuses.count("error")
    if passed / len(statuses) >= min_pass_rate:
        return "passed"
    return "failed" if (passed + undecided) / len(statuses) < min_pass_rate else "error"


_MOST_WORDS = 2


def last_line(stdout: str) -> str:
    return stdout.strip().rpartition("\n")[2].strip()


def printed_outcome(
    stdout: str, parent: Run, path: FieldPath | None, reply: str | None
) -> str | None:
    """What it printed, if that has the parent's decision fields or is a short outcome itself."""
    wanted = decision_of(parent, path)
    keys = set(wanted.fields if wanted else ()) - {"outcome"}
    line = last_line(stdout)
    for text in filter(None, (line, stdout.strip())):
        found = decision_of(Run(trace_id="", spans=[], outcome=text), path)
        if found is not None and (found.fields if path else keys & found.fields.keys()):
            return text
    is_bare = (outcome_decision(line) or {}).keys() == {"outcome"}
    if len(line.split()) > _MOST_WORDS or not is_bare or SIGN_OFF.fullmatch(line):
        return None
    # "APPROVED" only repeats a reply of {"decision": "approve"}.
    values = (outcome_decision(reply) or {}).values()
    return None if any(text_of(v).lower().rstrip(".") in line.lower() for v in values) else line
