"""Run a case: once on its recording, or several times with a live model or a perturbation."""

import time
from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from agentrr.compare.settings import CompareChoices, merge_choices
from agentrr.decision.read import is_in_outcome
from agentrr.diff.options import CompareOptions
from agentrr.errors import AgentrrError
from agentrr.experiments.cases.case import (
    ReplayOptions,
    SavedCase,
    read_case,
    read_run,
    refuse_unseen_requests,
)
from agentrr.experiments.cases.expectations import tools_among
from agentrr.experiments.cases.judging import CaseJudgement, combined, judge
from agentrr.experiments.cases.pseudonyms import open_to_own_values
from agentrr.experiments.fork.answers import LiveModel
from agentrr.experiments.fork.plan import ForkPlan, parse_plan
from agentrr.experiments.perturb.perturbations import PerturbedAnswers, parse_perturbation
from agentrr.experiments.trials import GateStatus, Trial, TrialRunner, pass_gate
from agentrr.model import Run
from agentrr.replay.adapter import ProtocolAdapter
from agentrr.replay.engine import Agent
from agentrr.replay.network.traffic import Traffic
from agentrr.replay.server.answers import AnswerSource
from agentrr.stats import Rate, rate_of
from agentrr.store.references import RunFinder
from agentrr.store.run_text import is_run_text, read_run_text

_TRIALS, _TIMEOUT = 10, 600


@dataclass(frozen=True)
class CaseResult:
    name: str
    judgement: CaseJudgement
    case: SavedCase | None = None
    passed: Rate | None = None  # of the trials, where there are several
    seconds: float = 0
    traffic: Traffic = field(default_factory=Traffic)

    @property
    def status(self) -> GateStatus:
        return self.judgement.status

    @property
    def is_regression(self) -> bool:
        return self.status == "failed" and self.case is not None and self.case.status == "fixed"


@dataclass(frozen=True)
class CaseRunner:
    adapter: ProtocolAdapter
    finder: RunFinder
    live: LiveModel
    flags: ReplayOptions = field(default_factory=ReplayOptions)  # for every case, over its own
    on_open_network: Callable[[], None] = lambda: None

    def run(self, folder: Path) -> CaseResult:
        """Run one case. A broken one has the status `error`, so that the others can still run."""
        began, name, case = time.monotonic(), folder.resolve().name, None
        try:
            case = read_case(folder)
            result = self._run(name, case, folder)
        except (AgentrrError, OSError) as error:
            result = CaseResult(name, CaseJudgement("error", [str(error)]), case)
        return replace(result, seconds=time.monotonic() - began)

    def _run(self, name: str, written: SavedCase, folder: Path) -> CaseResult:
        case, run = written.with_flags(self.flags), read_run(folder, self.finder)
        refuse_unseen_requests(case, run)
        directory = (folder / case.directory).absolute()
        with chdir(directory):
            agent = self._agent(case, run, written.offline or bool(self.flags.command))
        given = [*written.command, *agent.command, (agent.stdin or b"").decode()]
        run = open_to_own_values(run, given)

        @cache
        def find(reference: str) -> Run:
            is_copy = is_run_text(folder / reference)
            found = read_run_text(folder / reference) if is_copy else self.finder.run(reference)
            return open_to_own_values(found, given)

        options, others = _compare_options(case, find), [find(other) for other in case.others]
        plan = self._plan(case, run, find)
        if not case.offline:
            self.on_open_network()
        with chdir(directory):
            runner = TrialRunner(run, agent, self.adapter, options, self.live, others)
            is_repeated = self.live.url is not None or case.perturb is not None
            count = (case.trials or _TRIALS) if is_repeated else 1
            judged = [
                judge(case.expect, runner, _trial(runner, plan, case, number))
                for number in range(count)
            ]
        if not is_repeated:
            return CaseResult(name, judged[0], case, traffic=runner.traffic)
        statuses = [one.status for one in judged]
        status = pass_gate(statuses, 1 if case.min_pass_rate is None else case.min_pass_rate)
        passed = rate_of([(statuses.count("passed"), count)])
        return CaseResult(name, combined(judged, status), case, passed, traffic=runner.traffic)

    def _agent(self, case: SavedCase, run: Run, fills_command: bool) -> Agent:
        settings = case.agent_settings()
        agent = settings.agent_for(run, any_provider=case.online, fills_command=fills_command)
        forbidden = frozenset(tools_among(case.expect.never_calls))
        tools = replace(agent.tools, new_tools=agent.tools.new_tools | forbidden)
        timeout = _TIMEOUT if case.timeout is None else case.timeout
        return replace(agent, tools=tools, timeout=timeout, port=case.port)

    def _plan(self, case: SavedCase, run: Run, find: Callable[[str], Run]) -> ForkPlan:
        """With no live model, `from` has no effect, so the case still runs on its recording."""
        live_from = case.live_from if self.live.url else None
        plan = parse_plan(run, case.assignments, case.take, live_from, find)
        plan.keeps_prefix = live_from is not None
        if self.live.url and live_from is None:
            plan.live_from = next(iter(run.steps), None)
        return plan


def _compare_options(case: SavedCase, find: Callable[[str], Run]) -> CompareOptions:
    in_outcome = (p.text for p in case.expect.paths if is_in_outcome(p) and p.text != "decision")
    decision = case.decision or next(in_outcome, None)
    choices = CompareChoices(decision=decision, ignore=case.ignore, noise_from=case.noise_from)
    return merge_choices(choices, None, find).options


def _trial(runner: TrialRunner, plan: ForkPlan, case: SavedCase, number: int) -> Trial:
    if case.perturb is None:
        return runner.run(plan)
    wanted, sources = parse_perturbation(case.perturb), []

    def perturbed(source: AnswerSource) -> AnswerSource:
        sources.append(PerturbedAnswers(source, runner.parent, wanted, (case.seed or 0) + number))
        return sources[0]

    trial = runner.run(plan, perturbed)
    if trial.failure is None and not sources[0].applied_kinds:
        raise AgentrrError(f"perturb {wanted} found nothing to act on, so nothing was tested")
    return trial


def overall_status(results: Sequence[CaseResult], allow_open: bool) -> GateStatus:
    """With `allow_open`, a failure counts only if the case was marked as fixed."""
    if any(r.is_regression or (r.status == "failed" and not allow_open) for r in results):
        return "failed"
    return "error" if any(result.status == "error" for result in results) else "passed"
