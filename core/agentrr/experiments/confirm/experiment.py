"""Confirm a cause: re-run the bad run with some of its origins swapped for the good run's."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, TypeVar

from agentrr.compare.differences import Difference, Reason
from agentrr.decision.compare import compare_decisions
from agentrr.errors import AgentrrError
from agentrr.experiments.confirm.same_case import Suspicion
from agentrr.experiments.confirm.swaps import OriginSwap, name_of, plan_for, swaps_for
from agentrr.experiments.decisions import DecisionSides
from agentrr.experiments.fork.plan import TextEdit
from agentrr.experiments.trials import Trial, TrialRunner
from agentrr.model import Span
from agentrr.stats import Rate, hypergeometric, rate_of, upper_tail

Verdict: TypeAlias = Literal["confirmed", "refuted", "inconclusive"]

_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Experiment:
    swapped: list[Difference]  # none in the control
    good: Rate  # trials that decided as the good run did, of those whose decision was read
    bad: int  # and as the bad run did
    unread: int
    attempted: list[list[Span]]  # for each trial that was stopped at a call, which is its decision


@dataclass
class Confirmation:
    verdict: Verdict = "inconclusive"
    reason: str = ""
    cause: list[Difference] = field(default_factory=list)
    cleared: list[Difference] = field(default_factory=list)
    untested: list[tuple[Difference, str]] = field(default_factory=list)
    experiments: list[Experiment] = field(default_factory=list)
    p_value: float | None = None


class _Stopped(Exception):
    """An experiment could not be run to its end."""


def confirm_cause(
    suspicion: Suspicion,
    runner: TrialRunner,
    trials: int,
    on_experiment: Callable[[Experiment], None],
) -> Confirmation:
    """`runner` re-runs the bad run, and may borrow from `suspicion.good`."""
    good, bad, options = suspicion.good, suspicion.comparison.b, suspicion.comparison.options
    decision = compare_decisions(good, bad, options)
    if not decision.changed:
        held = "the runs differ only in whose case they are" if suspicion.particulars else "it held"
        why = decision.why_unknown if decision.changed is None else held
        raise AgentrrError(f"there is no changed decision to turn back: {why}")
    sides = DecisionSides(
        good, bad, options, decision.by_writes, suspicion.is_other_case, suspicion.decision_path
    )
    swaps, untested = swaps_for(suspicion)
    confirmation = Confirmation(untested=untested)
    experimenter = _Experimenter(
        suspicion, sides, runner, swaps, trials, confirmation, on_experiment
    )
    try:
        experimenter.conclude()
    except _Stopped as stop:
        confirmation.reason = str(stop)
    return confirmation


@dataclass
class _Experimenter:
    suspicion: Suspicion
    sides: DecisionSides
    runner: TrialRunner
    swaps: Sequence[OriginSwap]
    trials: int
    confirmation: Confirmation
    on_experiment: Callable[[Experiment], None]
    done: dict[frozenset[OriginSwap], Experiment] = field(default_factory=dict)

    def conclude(self) -> None:
        confirmation, good, bad = self.confirmation, *self.suspicion.comparison.titles
        if not self.swaps:
            raise _Stopped("none of the origins can be swapped")
        control = self._run([])
        if 2 * control.bad <= control.good.total:
            raise _Stopped(
                f"with nothing swapped, the agent decided as {bad} did in only {control.bad} of "
                f"{control.good.total}; the cause may be sampling, or something that has "
                "changed since"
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
        confirmation, everything = self.confirmation, self._run(self.swaps)
        swapped = "the suspects" if self.suspicion.is_from_baseline else "all that can be"
        confirmation.reason = f"with {swapped} swapped, it still does not decide as {good} did"
        if 2 * everything.bad <= everything.good.total:
            confirmation.reason += "; but it no longer decides as it did either"
        elif any(swap.origin.cause == "input" for swap in self.swaps):
            confirmation.reason += (
                "; but the input is swapped only in requests, and the agent's code may read it too"
            )
        elif self.suspicion.is_from_baseline and not confirmation.untested:
            confirmation.verdict = "refuted"
            confirmation.reason += ". Name both runs to test their other differences"
        elif self.suspicion.particulars:
            confirmation.reason += "; but the runs are of two cases, and that was not swapped"
        elif not confirmation.untested:
            confirmation.verdict = "refuted"
            masked = self.suspicion.comparison.masked_content
            confirmation.reason += (
                ". The cause may be in the agent's code as it is now, or not recorded"
            )
            if masked:
                confirmation.reason += f", or masked as noise ({', '.join(masked[:6])})"

    def _test_significance(self, swapped: Experiment, control: Experiment) -> None:
        confirmation, turned, unturned = self.confirmation, swapped.good, control.good
        chances = hypergeometric(
            turned.total + unturned.total, turned.count + unturned.count, turned.total
        )
        confirmation.p_value = p = upper_tail(turned.count, {chances: 1})
        confirmation.reason = (
            f"the swap turned the decision back in {turned.count} of {turned.total} trials, "
            f"against {unturned.count} with nothing swapped (p = {p:.2g})"
        )
        if round(p, 9) <= _SIGNIFICANCE_LEVEL:
            confirmation.verdict = "confirmed"
        else:
            confirmation.reason += "; that could be chance, so raise --trials"
        if all(origin.reason is Reason.CASE_DATA for origin in swapped.swapped):
            confirmation.reason += (
                ". This is the case's own data: the decision depends on it, right or wrong"
            )
        if self.runner.live.url is None:
            confirmation.reason += (
                ". The model's answers were recorded ones; only --upstream tests the model"
            )

    def _turns_back(self, chosen: Collection[OriginSwap]) -> bool:
        """Whether the good decision's rate is nearer to 100% than to the control's rate."""
        return 2 * self._run(chosen).good.rate > 1 + self._run([]).good.rate

    def _run(self, chosen: Collection[OriginSwap]) -> Experiment:
        key = frozenset(chosen)
        if key not in self.done:
            trials = [self._trial(key) for _ in range(self.trials)]
            sides = Counter(map(self.sides.side_of, trials))
            if 2 * sides["unread"] >= self.trials:
                raise _Stopped(self._explain_unread(trials, sides["unread"], key))
            self.done[key] = Experiment(
                [swap.origin for swap in self.swaps if swap in key],
                rate_of([(sides["good"], self.trials - sides["unread"])]),
                sides["bad"],
                sides["unread"],
                [trial.attempted for trial in trials if trial.attempted],
            )
            self.confirmation.experiments.append(self.done[key])
            self.on_experiment(self.done[key])
        return self.done[key]

    def _trial(self, chosen: Collection[OriginSwap]) -> Trial:
        trial = self.runner.run(plan_for(self.swaps, chosen, self.runner.live.url is not None))
        if trial.as_attempted is None and (trial.failure is not None or trial.run is None):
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
        return trial

    def _with(self, chosen: Collection[OriginSwap]) -> str:
        steps = ", ".join(name_of(swap.origin) for swap in self.swaps if swap in chosen)
        return f"with {steps or 'nothing'} swapped"

    def _explain(self, trial: Trial, chosen: Collection[OriginSwap]) -> str:
        text = f"{self._with(chosen)}, {trial.failure}"
        if trial.attempted:
            return f"{text}. --stub {trial.attempted[0].title}=JSON lets it go on"
        miss = next(iter(trial.misses), None)
        is_offline_miss = miss and (miss.changes or miss.reason == "exhausted")
        if is_offline_miss and self.runner.live.url is None:
            return f"{text}. The evidence ends there; --upstream URL lets a live model go on"
        return text

    def _explain_unread(
        self, trials: Sequence[Trial], count: int, chosen: Collection[OriginSwap]
    ) -> str:
        if stopped := next((trial for trial in trials if trial.attempted), None):
            return self._explain(stopped, chosen)
        return (
            f"{self._with(chosen)}, the decision could not be read in {count} of {len(trials)} "
            "trials; --decision PATH says where it is"
        )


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
