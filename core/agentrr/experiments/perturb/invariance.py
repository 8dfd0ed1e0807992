"""Test whether a decision holds under a perturbation, and find the smallest that flips it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from agentrr.diff.canonical import fingerprint
from agentrr.diff.noise import Noise
from agentrr.errors import AgentrrError
from agentrr.experiments.decisions import attempts_new_write, compare_read_decisions
from agentrr.experiments.fork.plan import ForkPlan
from agentrr.experiments.perturb import perturbations
from agentrr.experiments.trials import GateStatus, Trial, TrialRunner, last_line, pass_gate
from agentrr.replay.server.answers import AnswerSource
from agentrr.stats import Rate, rate_of

TrialStatus: TypeAlias = Literal["held", "flipped", "unknown"]

_SHORTEST_DELAY_MS = 4  # below this, the machine's own jitter decides
_GATE_STATUS: dict[str, GateStatus] = {"held": "passed", "flipped": "failed", "unknown": "error"}
_CONTROLS = 3


@dataclass(frozen=True)
class PerturbedTrial:
    perturbation: perturbations.Perturbation
    seed: int
    status: TrialStatus
    detail: str
    actions: list[str]
    trial: Trial


@dataclass(frozen=True)
class InvarianceResult:
    results: list[PerturbedTrial]
    unknown: list[PerturbedTrial]
    passed: Rate | None  # of the trials that came to an answer
    smallest: PerturbedTrial | None
    idle: list[str]  # the parts of the perturbation that found nothing to act on
    gate: GateStatus


def check_invariance(
    runner: TrialRunner,
    text: str,
    trials: int,
    first_seed: int,
    min_pass_rate: float,
    on_trial: Callable[[int], None],
) -> InvarianceResult:
    perturbation = perturbations.parse_perturbation(text)
    called = {step.title for step in runner.parent.steps}
    for tool in set(perturbation.failing) - called:
        raise AgentrrError(f"--perturb fail={tool}: {runner.parent.title} never calls that tool")
    experimenter = _Experimenter(runner)
    results = []
    for number in range(trials):
        results.append(experimenter.run(perturbation, first_seed + number))
        on_trial(number + 1)
    known = [result.status == "held" for result in results if result.status != "unknown"]
    unknown = [result for result in results if result.status == "unknown"]
    flipped = [result for result in results if result.status == "flipped"]
    smallest = experimenter.shrink(flipped) if flipped else None
    applied = experimenter.applied_kinds
    idle = [part for part in perturbation.parts() if part.partition("=")[0] not in applied]
    if idle == perturbation.parts():
        raise AgentrrError(
            f"--perturb {text} found nothing to act on, so nothing was tested; "
            "it needs tool calls that have a stand-in (--tools), and parallel ones to reorder"
        )
    passed = rate_of([(sum(known), len(known))]) if known else None
    gate = pass_gate([_GATE_STATUS[result.status] for result in results], min_pass_rate)
    return InvarianceResult(results, unknown, passed, smallest, idle, gate)


class _Experimenter:
    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner
        self.applied_kinds: set[str] = set()
        controls = [runner.run(ForkPlan()) for _ in range(_CONTROLS)]
        if failures := [control.failure for control in controls if control.failure is not None]:
            raise AgentrrError(f"the replay fails with no perturbation: {failures[0]}")
        self._control, *others = (control.final for control in controls if control.final)
        if any(
            compare_read_decisions(self._control, run, runner.options).changed for run in others
        ):
            raise AgentrrError(
                "the agent decides differently from one plain replay to the next; try --freeze"
            )
        lines = [_masked_last_line(control) for control in controls]
        self._masked_line = lines[0] if len(set(lines)) == 1 else None
        self._control_line = last_line(controls[0].stdout)

    def run(self, perturbation: perturbations.Perturbation, seed: int) -> PerturbedTrial:
        sources: list[perturbations.PerturbedAnswers] = []

        def wrap(fork: AnswerSource) -> AnswerSource:
            sources.append(
                perturbations.PerturbedAnswers(fork, self._runner.parent, perturbation, seed)
            )
            return sources[0]

        trial = self._runner.run(ForkPlan(keeps_prefix=False), wrap)
        self.applied_kinds |= sources[0].applied_kinds
        status, detail = self._judge(trial, perturbation)
        return PerturbedTrial(perturbation, seed, status, detail, sources[0].actions, trial)

    def _judge(
        self, trial: Trial, perturbation: perturbations.Perturbation
    ) -> tuple[TrialStatus, str]:
        if attempts_new_write(self._control, trial, self._runner.options):
            tools = ", ".join(call.title for call in trial.attempted)
            return "flipped", f"it would have made a new call of {tools}"
        if trial.failure is not None or trial.final is None:
            # A new request is normal after a failed tool, but after a delay it is a flip.
            is_expected = perturbation.failing or self._runner.live.is_exhausted
            is_unknown = is_expected if trial.misses else trial.lacks_answer
            return "unknown" if is_unknown else "flipped", trial.failure or ""
        diff = compare_read_decisions(self._control, trial.final, self._runner.options)
        if diff.changed:
            change = diff.changes[0]
            return "flipped", f"{change.path[0]}: {change.a} → {change.b}"
        # With the same answers from the model, only the agent's own code can end another way.
        is_recorded = trial.counts.keys() <= {"recorded", "edited"} and not perturbation.failing
        compares_line = is_recorded and self._runner.options.decision is None
        if compares_line and self._masked_line not in (None, _masked_last_line(trial)):
            return "flipped", f"it printed {last_line(trial.stdout)!r}, not {self._control_line!r}"
        if diff.changed is None and not is_recorded:
            return "unknown", diff.why_unknown
        return "held", ""

    def shrink(self, flipped: list[PerturbedTrial]) -> PerturbedTrial:
        """Take a seed that flips it reliably, leave out each part in turn, then halve the delay."""
        repeats = (self._repeat(result.perturbation, result.seed) for result in flipped[:3])
        best = next(filter(None, repeats), flipped[0])
        for part in best.perturbation.parts():
            if rest := [other for other in best.perturbation.parts() if other != part]:
                best = (
                    self._repeat(perturbations.parse_perturbation(",".join(rest)), best.seed)
                    or best
                )
        while (half := best.perturbation.delay_ms // 2) >= _SHORTEST_DELAY_MS:
            smaller = self._repeat(replace(best.perturbation, delay_ms=half), best.seed)
            if smaller is None:
                break
            best = smaller
        return best

    def _repeat(self, perturbation: perturbations.Perturbation, seed: int) -> PerturbedTrial | None:
        """A smaller perturbation must flip it twice in a row."""
        if self.run(perturbation, seed).status != "flipped":
            return None
        result = self.run(perturbation, seed)
        return result if result.status == "flipped" else None


def _masked_last_line(trial: Trial) -> str | None:
    return fingerprint(last_line(trial.stdout), Noise.of(trial.run) if trial.run else Noise())
