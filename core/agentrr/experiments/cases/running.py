"""Run a case: once on its recording, or several times against a live model."""

import time
from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path

from agentrr.decision.compare import is_in_outcome
from agentrr.diff.ignores import Ignores
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.experiments.cases.case import RUN_FOLDER, Case, read_case
from agentrr.experiments.cases.checks import forbidden_calls, unmet
from agentrr.experiments.fork.answers import LiveModel
from agentrr.experiments.fork.plan import ForkPlan
from agentrr.experiments.trials import GateStatus, Trial, TrialRunner, pass_gate
from agentrr.model.paths import parse_path
from agentrr.model.run import Run
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.engine import Agent
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.tools.policy import parse_tools
from agentrr.stats import Rate, rate_of


@dataclass(frozen=True)
class CaseResult:
    name: str
    status: GateStatus
    messages: list[str]
    case: Case | None = None
    passed: Rate | None = None  # of the trials, with a live model
    seconds: float = 0

    @property
    def is_regression(self) -> bool:
        return self.status == "failed" and self.case is not None and self.case.status == "fixed"


@dataclass(frozen=True)
class CaseRunner:
    adapter: ProtocolAdapter
    load_run: Callable[[Path], Run]
    live: LiveModel
    trials: int
    min_pass_rate: float | None  # None leaves each case its own
    timeout: float | None

    def run(self, folder: Path) -> CaseResult:
        """Run one case. A broken one has the status `error`, so that the others can still run."""
        began, name, case = time.monotonic(), folder.resolve().name, None
        try:
            case = read_case(folder)
            run = self.load_run((folder / RUN_FOLDER).absolute())
            with chdir(folder / case.directory):
                result = self._run_trials(name, case, self._trial_runner(case, run))
        except (AgentrrError, OSError) as error:
            result = CaseResult(name, "error", [str(error)], case)
        return replace(result, seconds=time.monotonic() - began)

    def _trial_runner(self, case: Case, run: Run) -> TrialRunner:
        paths = [parse_path(path) for path in (*case.expect.equal, *case.expect.contains)]
        decision = next((p for p in paths if is_in_outcome(p) and p.text != "decision"), None)
        options = CompareOptions(
            decision=decision, ignores=Ignores.of(map(parse_path, case.ignore))
        )
        agent = Agent(case.command, parse_tools(case.tools, case.tool), self.timeout)
        agent = agent.frozen_at(run) if case.freeze else agent
        forbidden = case.expect.never_calls
        return TrialRunner(run, agent, self.adapter, options, self.live, forbidden=forbidden)

    def _run_trials(self, name: str, case: Case, stage: TrialRunner) -> CaseResult:
        if self.live.url is None:
            return CaseResult(name, *_judge(case, stage, stage.run(ForkPlan())), case)
        plan = ForkPlan(live_from=stage.parent.steps[0], keeps_prefix=False)
        judged = [_judge(case, stage, stage.run(plan)) for _ in range(self.trials)]
        statuses = [status for status, _ in judged]
        messages = dict.fromkeys(message for _, found in judged for message in found)
        rate = case.min_pass_rate if self.min_pass_rate is None else self.min_pass_rate
        passed = rate_of([(statuses.count("passed"), self.trials)])
        return CaseResult(name, pass_gate(statuses, rate), list(messages), case, passed)


def overall_status(results: Sequence[CaseResult], allow_open: bool) -> GateStatus:
    """With `allow_open`, a failure counts only if the case was marked as fixed."""
    if any(r.is_regression or (r.status == "failed" and not allow_open) for r in results):
        return "failed"
    return "error" if any(result.status == "error" for result in results) else "passed"


def _judge(case: Case, stage: TrialRunner, trial: Trial) -> tuple[GateStatus, list[str]]:
    if trial.ended is None:
        return "error", [trial.fault or ""]
    if trial.lacks_answer:
        if forbidden := list(forbidden_calls(trial.ended, case.expect)):
            return "failed", forbidden
        is_changed = trial.misses and trial.misses[0].reason == "differs" and not stage.live.url
        return "error", [f"{trial.fault}{'. Run it with --upstream URL' if is_changed else ''}"]
    failures = [*filter(None, [trial.fault]), *unmet(trial.ended, case.expect)]
    # The guard sees what the model asks for, and only a stand-in sees what the agent's code calls.
    known = RecordedCalls(stage.parent).tools.keys() | trial.stood_in
    if not failures and (unseen := [tool for tool in case.expect.never_calls if tool not in known]):
        return "error", [
            f"{unseen[0]} has no stand-in, so a call would go unseen; add its module to `tools`"
        ]
    return "failed" if failures else "passed", failures
