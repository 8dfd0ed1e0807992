"""Prove a cause: re-run the bad run with some of its origins swapped for the good run's."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from agentrr.analysis.cohorts.chance import at_least, drawn
from agentrr.compare.differences import Difference
from agentrr.compare.runs import Comparison
from agentrr.decision.compare import compare_decisions
from agentrr.errors import AgentrrError
from agentrr.experiments.confirm.swaps import OriginSwap, plan_for, swaps_for
from agentrr.experiments.fork.plan import Rewording
from agentrr.experiments.search import smallest
from agentrr.experiments.trials import Trial, TrialRunner
from agentrr.model.run import Run
from agentrr.stats import Rate, rate_of

LEVEL = 0.05


@dataclass(frozen=True)
class Experiment:
    swapped: list[Difference]  # none in the control
    good: Rate  # trials that decided as the good run did
    bad: int  # and as the bad run did


@dataclass
class Proof:
    verdict: Literal["confirmed", "refuted", "inconclusive"] = "inconclusive"
    reason: str = ""
    cause: list[Difference] = field(default_factory=list)
    cleared: list[Difference] = field(default_factory=list)
    untested: list[tuple[Difference, str]] = field(default_factory=list)
    experiments: list[Experiment] = field(default_factory=list)
    p_value: float | None = None


class _Stopped(Exception):
    """An experiment could not be run to its end."""


def prove(
    comparison: Comparison,
    stage: TrialRunner,
    trials: int,
    on_experiment: Callable[[Experiment], None],
) -> Proof:
    """`stage` plays the bad run, `comparison.b`."""
    if not comparison.decision.changed:
        why = comparison.decision.why_unknown if comparison.decision.changed is None else "it held"
        raise AgentrrError(f"there is no changed decision to turn back: {why}")
    swaps, untested = swaps_for(comparison)
    proof = Proof(untested=untested)
    bench = _Bench(comparison, stage, swaps, trials, proof, on_experiment)
    try:
        bench.conclude()
    except _Stopped as stop:
        proof.reason = str(stop)
    return proof


class _Bench:
    def __init__(
        self,
        comparison: Comparison,
        stage: TrialRunner,
        swaps: Sequence[OriginSwap],
        trials: int,
        proof: Proof,
        on_experiment: Callable[[Experiment], None],
    ) -> None:
        self._comparison, self._stage, self._swaps, self._trials = comparison, stage, swaps, trials
        self._proof, self._on_experiment = proof, on_experiment
        self._done: dict[frozenset[OriginSwap], Experiment] = {}

    def conclude(self) -> None:
        proof, good, bad = self._proof, *self._comparison.titles
        if not self._swaps:
            raise _Stopped("none of the origins can be swapped")
        control = self._run([])
        if 2 * control.bad <= self._trials:
            raise _Stopped(
                f"with nothing swapped, the agent decided as {bad} did in only {control.bad} of "
                f"{self._trials}; the cause may be sampling, or something that has changed since"
            )
        found = smallest(self._swaps, self._turns_back)
        if found is None:
            self._nothing_turns_it(good)
            return
        proof.cause = [swap.origin for swap in found]
        self._weigh(self._run(found), control)
        if proof.verdict == "confirmed" and (rest := [s for s in self._swaps if s not in found]):
            try:
                if self._turns_back(rest):
                    proof.reason += ". Swapping the other origins instead turns it back too"
                else:
                    proof.cleared = [swap.origin for swap in rest]
            except _Stopped as stop:
                proof.untested += [(swap.origin, str(stop)) for swap in rest]

    def _nothing_turns_it(self, good: str) -> None:
        proof = self._proof
        proof.reason = f"with all that can be swapped, it still does not decide as {good} did"
        if any(swap.origin.cause == "input" for swap in self._swaps):
            proof.reason += (
                "; but the input is swapped only in requests, and the agent's code may read it too"
            )
        elif not proof.untested:
            proof.verdict = "refuted"
            masked = [name for name in self._comparison.masked if not name.endswith(" id")]
            proof.reason += ". The cause may be in the agent's code as it is now, or not recorded"
            if masked:
                proof.reason += f", or masked as noise ({', '.join(masked[:6])})"

    def _weigh(self, swapped: Experiment, control: Experiment) -> None:
        proof, trials = self._proof, self._trials
        turned = swapped.good.count + control.good.count
        proof.p_value = p = at_least(swapped.good.count, {drawn(2 * trials, turned, trials): 1})
        proof.reason = (
            f"the swap turned the decision back in {swapped.good.count} of {trials} trials, "
            f"against {control.good.count} with nothing swapped (p = {p:.2g})"
        )
        if round(p, 9) <= LEVEL:
            proof.verdict = "confirmed"
        else:
            proof.reason += "; that could be chance, so raise --trials"
        if self._stage.live.url is None:
            proof.reason += (
                ". The model's answers were recorded ones; only --upstream tests the model"
            )

    def _turns_back(self, chosen: Collection[OriginSwap]) -> bool:
        """Nearer to always than to the control's rate."""
        return 2 * self._run(chosen).good.count > self._trials + self._run([]).good.count

    def _run(self, chosen: Collection[OriginSwap]) -> Experiment:
        key = frozenset(chosen)
        if key not in self._done:
            runs = [self._trial(key) for _ in range(self._trials)]
            good, bad = (
                sum(self._decides_as(run, recorded) for run in runs)
                for recorded in (self._comparison.a, self._comparison.b)
            )
            swapped = [swap.origin for swap in self._swaps if swap in key]
            self._done[key] = Experiment(swapped, rate_of([(good, self._trials)]), bad)
            self._proof.experiments.append(self._done[key])
            self._on_experiment(self._done[key])
        return self._done[key]

    def _trial(self, chosen: Collection[OriginSwap]) -> Run:
        trial = self._stage.run(plan_for(self._swaps, chosen, self._stage.live.url is not None))
        if trial.fault is not None or trial.run is None:
            raise _Stopped(self._explain(trial, chosen))
        reached = [
            swap for swap in self._swaps if swap.step not in trial.unused or swap.good.rewrites
        ]
        for swap in reached:
            side = swap.good if swap in chosen else swap.bad
            if any(
                isinstance(item, Rewording) and item in trial.unapplied for item in side.rewrites
            ):
                raise _Stopped(
                    f"no request of the agent has the text of {swap.origin.step} to swap"
                )
        if (
            chosen
            and all(swap not in reached for swap in chosen)
            and len(chosen) == len(self._swaps)
        ):
            raise _Stopped(
                "the agent never asked a stand-in for what was to be swapped; see --tools"
            )
        return trial.run

    def _explain(self, trial: Trial, chosen: Collection[OriginSwap]) -> str:
        steps = ", ".join(swap.origin.step for swap in self._swaps if swap in chosen)
        text = f"with {steps or 'nothing'} swapped, {trial.fault}"
        is_offline_miss = trial.misses and trial.misses[0].reason in ("differs", "exhausted")
        if is_offline_miss and self._stage.live.url is None:
            return f"{text}. The evidence ends there; --upstream URL lets a live model go on"
        return text

    def _decides_as(self, run: Run, recorded: Run) -> bool:
        """Only by the fields in which the two recorded runs differ; the rest may vary."""
        wanted = {change.path for change in self._comparison.decision.changes}
        try:
            verdict = compare_decisions(recorded, run, self._stage.options)
        except AgentrrError:  # neither has the field
            return True
        return verdict.changed is not None and all(c.path not in wanted for c in verdict.changes)
