"""Run a case: once on its recording, or several times against a live model."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentrr.decision.outcome import outcome_decision
from agentrr.decision.read import decision_of, is_in_outcome
from agentrr.diff.fields import Differ
from agentrr.diff.ignores import Ignores, Place
from agentrr.diff.noise import Noise
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.experiments.cases.case import RUN_FOLDER, Case, Expectations, read_case
from agentrr.experiments.fork.answers import LiveModel
from agentrr.experiments.fork.plan import ForkPlan
from agentrr.experiments.trials import GateStatus, Trial, TrialRunner, pass_gate
from agentrr.model import Json, Run
from agentrr.model.paths import parse_path
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.agent_settings import AgentSettings
from agentrr.replay.matching.recorded_calls import RecordedCalls
from agentrr.replay.network.traffic import Traffic
from agentrr.stats import Rate, rate_of
from agentrr.text.jsontext import dumps, text_of


@dataclass(frozen=True)
class CaseResult:
    name: str
    status: GateStatus
    messages: list[str]
    case: Case | None = None
    passed: Rate | None = None  # of the trials, with a live model
    seconds: float = 0
    traffic: Traffic = field(default_factory=Traffic)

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
    offline: bool | None = None  # None leaves each case its own, as does an empty `allow`
    allow: Sequence[str] = ()
    fill_results: bool = False
    on_open_network: Callable[[], None] = lambda: None

    def run(self, folder: Path) -> CaseResult:
        """Run one case. A broken one has the status `error`, so that the others can still run."""
        began, name, case = time.monotonic(), folder.resolve().name, None
        try:
            case = read_case(folder)
            run = self.load_run((folder / RUN_FOLDER).absolute())
            with chdir(folder / case.directory):
                runner = self._trial_runner(case, run)
                result = replace(self._run_trials(name, case, runner), traffic=runner.traffic)
        except (AgentrrError, OSError) as error:
            result = CaseResult(name, "error", [str(error)], case)
        return replace(result, seconds=time.monotonic() - began)

    def _trial_runner(self, case: Case, run: Run) -> TrialRunner:
        paths = [parse_path(path) for path in (*case.expect.equal, *case.expect.contains)]
        decision = next((p for p in paths if is_in_outcome(p) and p.text != "decision"), None)
        ignores = Ignores.of(map(parse_path, case.ignore))
        options = CompareOptions(decision=decision, ignores=ignores)
        settings = AgentSettings(
            **case.model_dump(include={"command", "stdin", "tools", "tool", "freeze"}),
            fill_results=case.fill_results or self.fill_results,
            allow=[*case.allow, *self.allow],
            timeout=self.timeout,
            offline=case.offline if self.offline is None else self.offline,
        )
        is_online = self.offline is False
        agent = settings.agent_for(run, any_provider=is_online, fills_command=case.offline)
        if not settings.offline:
            self.on_open_network()
        forbidden = case.expect.never_calls
        return TrialRunner(run, agent, self.adapter, options, self.live, forbidden=forbidden)

    def _run_trials(self, name: str, case: Case, runner: TrialRunner) -> CaseResult:
        if self.live.url is None:
            return CaseResult(name, *_judge(case, runner, runner.run(ForkPlan())), case)
        plan = ForkPlan(live_from=runner.parent.steps[0], keeps_prefix=False)
        judged = [_judge(case, runner, runner.run(plan)) for _ in range(self.trials)]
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


def _judge(case: Case, runner: TrialRunner, trial: Trial) -> tuple[GateStatus, list[str]]:
    if trial.final is None:
        return "error", [trial.failure or ""]
    called = {step.title for step in trial.final.steps if step.kind == "tool"}
    forbidden = [f"it called {tool}" for tool in case.expect.never_calls if tool in called]
    if trial.lacks_answer:
        if forbidden:  # these fail a run even if it never reached its end
            return "failed", forbidden
        is_changed = trial.misses and trial.misses[0].reason == "differs" and not runner.live.url
        return "error", [f"{trial.failure}{'. Run it with --upstream URL' if is_changed else ''}"]
    uncalled = [f"it never called {tool}" for tool in case.expect.calls if tool not in called]
    wrong = _wrong_values(trial.final, case.expect)
    failures = [*filter(None, [trial.failure]), *forbidden, *uncalled, *wrong]
    # The guard sees what the model asks for, and only a mock sees what the agent's code calls.
    known = RecordedCalls(runner.parent).tools.keys() | trial.mocked
    if not failures and (unseen := [tool for tool in case.expect.never_calls if tool not in known]):
        text = f"{unseen[0]} has no stand-in, so a call would go unseen; add its module to `tools`"
        return "error", [text]
    return "failed" if failures else "passed", failures


def _wrong_values(run: Run, expect: Expectations) -> Iterator[str]:
    differ = Differ(Noise(), Noise())
    for path, wanted in expect.equal.items():
        values = _values(run, path)
        if not values or any(differ.values(wanted, value, Place()) for value in values):
            yield f"{path} is {_shown(values)}, not {dumps(wanted)}"
    for path, text in expect.contains.items():
        values = _values(run, path)
        if not any(text in text_of(value) for value in values):
            yield f"{path} is {_shown(values)}, without {dumps(text)}"


def _values(run: Run, path: str) -> list[Json]:
    found = decision_of(run, parse_path(path))
    if path == "decision" and not (found and found.fields):  # a bare word is the decision too
        decision = outcome_decision(run.outcome) or {}
        return [decision["outcome"]] if "outcome" in decision else []
    return list(found.fields.values()) if found else []


def _shown(values: list[Json]) -> str:
    return ", ".join(map(dumps, values))[:200] or "absent"
