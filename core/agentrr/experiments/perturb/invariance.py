"""Does the decision hold under a perturbation? If not, find the smallest one that flips it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from agentrr.decision.compare import compare_decisions
from agentrr.diff.canonical import fingerprint
from agentrr.diff.noise import Noise
from agentrr.errors import AgentrrError
from agentrr.experiments.fork.plan import ForkPlan
from agentrr.experiments.perturb.perturbations import Perturbation, Perturbed, parse_perturbation
from agentrr.experiments.printed_outcome import last_line
from agentrr.experiments.trials import GateStatus, Trial, TrialRunner, pass_gate
from agentrr.replay.server.answers import AnswerSource
from agentrr.stats import Rate, rate_of

TrialStatus: TypeAlias = Literal["held", "flipped", "unknown"]

_SHORTEST_DELAY_MS = 4  # below this, the machine's own jitter decides
_GATE_STATUS: dict[str, GateStatus] = {"held": "passed", "flipped": "failed", "unknown": "error"}
_CONTROLS = 3
_REPEATS = 2  # a smaller perturbation must flip it this many times in a row


@dataclass(frozen=True)
class PerturbedTrial:
    perturbation: Perturbation
    seed: int
    status: TrialStatus
    detail: str
    done: list[str]
    trial: Trial


@dataclass(frozen=True)
class Invariance:
    outcomes: list[PerturbedTrial]
    passed: Rate | None  # of the trials that came to an answer
    smallest: PerturbedTrial | None
    idle: list[str]  # the parts of the perturbation that found nothing to act on
    gate: GateStatus

    @property
    def unknown(self) -> list[PerturbedTrial]:
        return [outcome for outcome in self.outcomes if outcome.status == "unknown"]


def check_invariance(
    stage: TrialRunner,
    text: str,
    trials: int,
    first_seed: int,
    min_pass_rate: float,
    on_trial: Callable[[int], None],
) -> Invariance:
    perturbation = parse_perturbation(text)
    called = {step.title for step in stage.parent.steps}
    for tool in set(perturbation.failing) - called:
        raise AgentrrError(f"--perturb fail={tool}: {stage.parent.title} never calls that tool")
    bench = _Bench(stage)
    outcomes = []
    for number in range(trials):
        outcomes.append(bench.try_(perturbation, first_seed + number))
        on_trial(number + 1)
    known = [outcome.status == "held" for outcome in outcomes if outcome.status != "unknown"]
    flipped = [outcome for outcome in outcomes if outcome.status == "flipped"]
    smallest = bench.shrink(flipped) if flipped else None
    idle = [part for part in perturbation.parts() if part.partition("=")[0] not in bench.acted]
    if idle == perturbation.parts():
        raise AgentrrError(
            f"--perturb {text} found nothing to act on, so nothing was tested; "
            "it needs tool calls that have a stand-in (--tools), and parallel ones to reorder"
        )
    passed = rate_of([(sum(known), len(known))]) if known else None
    gate = pass_gate([_GATE_STATUS[outcome.status] for outcome in outcomes], min_pass_rate)
    return Invariance(outcomes, passed, smallest, idle, gate)


class _Bench:
    def __init__(self, stage: TrialRunner) -> None:
        self._stage = stage
        self.acted: set[str] = set()
        controls = [stage.run(ForkPlan()) for _ in range(_CONTROLS)]
        for control in controls:
            if control.fault is not None:
                raise AgentrrError(f"the replay fails with no perturbation: {control.fault}")
        self._control, *others = (control.ended for control in controls if control.ended)
        if any(compare_decisions(self._control, run, stage.options).changed for run in others):
            raise AgentrrError(
                "the agent decides differently from one plain replay to the next; try --freeze"
            )
        lines = [_quiet_last_line(control) for control in controls]
        self._line = lines[0] if len(set(lines)) == 1 else None
        self._printed = last_line(controls[0].printed)

    def try_(self, perturbation: Perturbation, seed: int) -> PerturbedTrial:
        sources: list[Perturbed] = []

        def through(fork: AnswerSource) -> AnswerSource:
            sources.append(Perturbed(fork, self._stage.parent, perturbation, seed))
            return sources[0]

        trial = self._stage.run(ForkPlan(keeps_prefix=False), through)
        self.acted |= sources[0].acted
        status, detail = self._judge(trial, perturbation)
        return PerturbedTrial(perturbation, seed, status, detail, sources[0].done, trial)

    def _judge(self, trial: Trial, perturbation: Perturbation) -> tuple[TrialStatus, str]:
        if trial.fault is not None or trial.ended is None:
            # After a failure another request is to be expected. After a delay, it is the finding.
            lacks_evidence = trial.misses and (
                perturbation.failing or self._stage.live.is_exhausted
            )
            is_upstreams = trial.lacks_answer and not trial.misses
            return "unknown" if lacks_evidence or is_upstreams else "flipped", trial.fault or ""
        verdict = compare_decisions(self._control, trial.ended, self._stage.options)
        if verdict.changed:
            change = verdict.changes[0]
            return "flipped", f"{change.path[0]}: {change.a} → {change.b}"
        # With the same answers from the model, only the agent's own code can end another way.
        is_recorded = trial.counts.keys() <= {"recorded", "edited"} and not perturbation.failing
        has_chosen = self._stage.options.decision is not None
        if is_recorded and not has_chosen and self._line not in (None, _quiet_last_line(trial)):
            return "flipped", f"it printed {last_line(trial.printed)!r}, not {self._printed!r}"
        if verdict.changed is None and not is_recorded:
            return "unknown", verdict.why_unknown
        return "held", ""

    def shrink(self, flipped: list[PerturbedTrial]) -> PerturbedTrial:
        """From a seed that repeats: leave out each part in turn, then halve the delay."""
        repeated = (self._repeat(outcome.perturbation, outcome.seed) for outcome in flipped[:3])
        best = next(filter(None, repeated), flipped[0])
        for part in best.perturbation.parts():
            if rest := [other for other in best.perturbation.parts() if other != part]:
                best = self._repeat(parse_perturbation(",".join(rest)), best.seed) or best
        while (half := best.perturbation.delay_ms // 2) >= _SHORTEST_DELAY_MS:
            smaller = self._repeat(replace(best.perturbation, delay_ms=half), best.seed)
            if smaller is None:
                break
            best = smaller
        return best

    def _repeat(self, perturbation: Perturbation, seed: int) -> PerturbedTrial | None:
        outcome = None
        for _ in range(_REPEATS):
            outcome = self.try_(perturbation, seed)
            if outcome.status != "flipped":
                return None
        return outcome


def _quiet_last_line(trial: Trial) -> str | None:
    return fingerprint(last_line(trial.printed), Noise.of(trial.run) if trial.run else Noise())
