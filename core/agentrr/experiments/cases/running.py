"""Run a case: once on its recording, or several times against a live model."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from agentrr.experiments.cases.case import Case
from agentrr.experiments.cases.checks import forbidden_calls, unmet
from agentrr.experiments.fork.plan import ForkPlan
from agentrr.experiments.trials import Trial, TrialRunner
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.stats import Rate, rate_of

Status: TypeAlias = Literal["passed", "failed", "error"]


@dataclass(frozen=True)
class CaseResult:
    name: str
    status: Status  # an error means that the case could not be decided
    messages: list[str]
    case: Case | None = None
    passed: Rate | None = None  # of the trials, with a live model
    seconds: float = 0

    @property
    def is_regression(self) -> bool:
        return self.status == "failed" and self.case is not None and self.case.status == "fixed"


def run_case(
    name: str, case: Case, stage: TrialRunner, trials: int, min_pass_rate: float
) -> CaseResult:
    if stage.upstream is None:
        return CaseResult(name, *_judge(case, stage, stage.play(ForkPlan())), case)
    plan = ForkPlan(live_from=stage.run.steps[0], keeps_prefix=False)
    judged = [_judge(case, stage, stage.play(plan)) for _ in range(trials)]
    passed, errors = (sum(s == wanted for s, _ in judged) for wanted in ("passed", "error"))
    status: Status = "passed" if passed / trials >= min_pass_rate else "error"
    if (passed + errors) / trials < min_pass_rate:
        status = "failed"
    messages = dict.fromkeys(message for _, own in judged for message in own)
    return CaseResult(name, status, list(messages), case, rate_of([(passed, trials)]))


def _judge(case: Case, stage: TrialRunner, trial: Trial) -> tuple[Status, list[str]]:
    if trial.ended is None:
        return "error", [trial.fault or ""]
    if trial.lacks_answer:
        if forbidden := list(forbidden_calls(trial.ended, case.expect)):
            return "failed", forbidden
        is_changed = trial.misses and trial.misses[0].reason == "differs" and not stage.upstream
        return "error", [f"{trial.fault}{'. Run it with --upstream URL' if is_changed else ''}"]
    failures = [*filter(None, [trial.fault]), *unmet(trial.ended, case.expect)]
    # The guard sees what the model asks for, and only a stand-in sees what the agent's code calls.
    known = RecordedCalls(stage.run).tools.keys() | trial.stood_in
    if not failures and (unseen := [tool for tool in case.expect.never_calls if tool not in known]):
        return "error", [
            f"{unseen[0]} has no stand-in, so a call would go unseen; add its module to `tools`"
        ]
    return "failed" if failures else "passed", failures
