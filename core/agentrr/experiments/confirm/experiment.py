"""Confirm a cause: re-run the bad run with some of its origins swapped for the good run's."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from agentrr.compare.differences import Difference
from agentrr.compare.runs import Comparison
from agentrr.decision.compare import compare_decisions
from agentrr.errors import AgentrrError
from agentrr.experiments.confirm.swaps import OriginSwap, plan_for, swaps_for
from agentrr.experiments.fork.plan import TextEdit
from agentrr.experiments.trials import Trial, TrialRunner
from agentrr.model import Run
from agentrr.stats import Rate, hypergeometric, rate_of, upper_tail

_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Experiment:
    swapped: list[Difference]  # none in the control
    good: Rate  # trials that decided as the good run did
    bad: int  # and as the bad run did


@dataclass
class Confirmation:
    verdict: Literal["confirmed", "refuted", "inconclusive"] = "inconclusive"
    reason: str = ""
    cause: list[Difference] = field(default_factory=list)
    cleared: list[Difference] = field(default_factory=list)
    untested: list[tuple[Difference, str]] = field(default_factory=list)
    experiments: list[Experiment] = field(default_factory=list)
    p_value: float | None = None


class _Stopped(Exception):
    """An experiment could not be run to its end."""


def confirm_cause(
    comparison: Comparison,
    runner: TrialRunner,
    trials: int,
    on_experiment: Callable[[Experiment], None],
) -> Confirmation:
    """`runner` re-runs the bad run, `comparison.b`."""
    if not comparison.decision.changed:
        why = comparison.decision.why_unknown if comparison.decision.changed is None else "it held"
        raise AgentrrError(f"there is no changed decision to turn back: {why}")
    swaps, untested = swaps_for(comparison)
    confirmation = Confirmation(untested=untested)
    experimenter = _Experimenter(comparison, runner, swaps, trials, confirmation, on_experiment)
    try:
        experimenter.conclude()
    except _Stopped as stop:
        confirmation.reason = str(stop)
    return confirmation


@dataclass
class _Experimenter:
    comparison: Comparison
    runner: TrialRunner
    swaps: Sequence[OriginSwap]
    trials: int
    confirmation: Confirmation
    on_experiment: Callable[[Experiment], None]
    done: dict[frozenset[OriginSwap], Experiment] = field(default_factory=dict)

    def conclude(self) -> None:
        confirmation, good, bad = self.confirmation, *self.comparison.titles
        if not self.swaps:
            raise _Stopped("none of the origins can be swapped")
        control = self._run([])
        if 2 * control.bad <= self.trials:
            raise _Stopped(
                f"with nothing swapped, the agent decided as {bad} did in only {control.bad} of "
                f"{self.trials}; the cause may be sampling, or something that has changed since"
            )
        found = smallest(self.swaps, self._turns_back)
        if found is None:
            self._conclude_no_effect(good)
            return
        confirmation.cause = [swap.origin for swap in found]
        self._test_significance(self._run(found), control)
        if confirmation.verdict == "confirmed" and (
            rest := [s for s in self.swaps if s not in found]
        ):
            try:
                if self._turns_back(rest):
                    confirmation.reason += ". Swapping the other origins instead turns it back too"
                else:
                    confirmation.cleared = [swap.origin for swap in rest]
            except _Stopped as stop:
                confirmation.untested += [(swap.origin, str(stop)) for swap in rest]

    def _conclude_no_effect(self, good: str) -> None:
        confirmation = self.confirmation
        confirmation.reason = (
            f"with all that can be swapped, it still does not decide as {good} did"
        )
        if any(swap.origin.cause == "input" for swap in self.swaps):
            confirmation.reason += (
                "; but the input is swapped only in requests, and the agent's code may read it too"
            )
        elif not confirmation.untested:
            confirmation.verdict = "refuted"
            masked = self.comparison.masked_content
            confirmation.reason += (
                ". The cause may be in the agent's code as it is now, or not recorded"
            )
            if masked:
                confirmation.reason += f", or masked as noise ({', '.join(masked[:6])})"

    def _test_significance(self, swapped: Experiment, control: Experiment) -> None:
        confirmation, trials = self.confirmation, self.trials
        turned = swapped.good.count + control.good.count
        confirmation.p_value = p = upper_tail(
            swapped.good.count, {hypergeometric(2 * trials, turned, trials): 1}
        )
        confirmation.reason = (
            f"the swap turned the decision back in {swapped.good.count} of {trials} trials, "
            f"against {control.good.count} with nothing swapped (p = {p:.2g})"
        )
        if round(p, 9) <= _SIGNIFICANCE_LEVEL:
            confirmation.verdict = "confirmed"
        else:
            confirmation.reason += "; that could be chance, so raise --trials"
        if self.runner.live.url is None:
            confirmation.reason += (
                ". The model's answers were recorded ones; only --upstream tests the model"
            )

    def _turns_back(self, chosen: Collection[OriginSwap]) -> bool:
        """Whether the good decision's rate is nearer to 100% than to the control's rate."""
        return 2 * self._run(chosen).good.count > self.trials + self._run([]).good.count

    def _run(self, chosen: Collection[OriginSwap]) -> Experiment:
        key = frozenset(chosen)
        if key not in self.done:
            runs = [self._trial(key) for _ in range(self.trials)]
            good, bad = (
                sum(self._decides_as(run, recorded) for run in runs)
                for recorded in (self.comparison.a, self.comparison.b)
            )
            swapped = [swap.origin for swap in self.swaps if swap in key]
            self.done[key] = Experiment(swapped, rate_of([(good, self.trials)]), bad)
            self.confirmation.experiments.append(self.done[key])
            self.on_experiment(self.done[key])
        return self.done[key]

    def _trial(self, chosen: Collection[OriginSwap]) -> Run:
        trial = self.runner.run(plan_for(self.swaps, chosen, self.runner.live.url is not None))
        if trial.failure is not None or trial.run is None:
            raise _Stopped(self._explain(trial, chosen))
        reached = [s for s in self.swaps if s.step not in trial.unused or s.good.edits]
        for swap in reached:
            plan = swap.good if swap in chosen else swap.bad
            if any(isinstance(e, TextEdit) and e in trial.unapplied for e in plan.edits):
                step = swap.origin.step
                raise _Stopped(f"no request of the agent has the text of {step} to swap")
        if len(chosen) == len(self.swaps) and not reached:
            raise _Stopped(
                "the agent never asked a stand-in for what was to be swapped; see --tools"
            )
        return trial.run

    def _explain(self, trial: Trial, chosen: Collection[OriginSwap]) -> str:
        steps = ", ".join(swap.origin.step for swap in self.swaps if swap in chosen)
        text = f"with {steps or 'nothing'} swapped, {trial.failure}"
        is_offline_miss = trial.misses and trial.misses[0].reason in ("differs", "exhausted")
        if is_offline_miss and self.runner.live.url is None:
            return f"{text}. The evidence ends there; --upstream URL lets a live model go on"
        return text

    def _decides_as(self, run: Run, recorded: Run) -> bool:
        """Compare only the fields in which the two recorded decisions differ."""
        wanted = {change.path for change in self.comparison.decision.changes}
        try:
            diff = compare_decisions(recorded, run, self.runner.options)
        except AgentrrError:  # neither has the field
            return True
        return diff.changed is not None and all(c.path not in wanted for c in diff.changes)


_T = TypeVar("_T")


def smallest(candidates: Sequence[_T], works: Callable[[list[_T]], bool]) -> list[_T] | None:
    """A set from which nothing can be left out, or None if even all of them have no effect.

    The empty set is taken not to work, and a larger set to work wherever a smaller does. Each
    member costs one bisection. The first candidate is tried alone first, as the likeliest.
    """
    if works([candidates[0]]):
        return [candidates[0]]
    found: list[_T] = []
    low, high = 1, len(candidates)  # the shortest prefix that works with `found` is in (low, high]
    is_known_to_work = False
    while high > low:
        while high - low > 1:
            middle = (low + high) // 2
            if works([*candidates[:middle], *found]):
                high, is_known_to_work = middle, True
            else:
                low = middle
        found.insert(0, candidates[high - 1])
        if works(found):
            return found
        if not is_known_to_work and not works(list(candidates)):
            return None
        low, high, is_known_to_work = 0, high - 1, True
    return None
