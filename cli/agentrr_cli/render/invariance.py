"""The output of `replay --perturb`."""

from agentrr.experiments.perturb.invariance import InvarianceResult, PerturbedTrial
from agentrr.experiments.trials import TrialRunner
from agentrr.model import Json
from agentrr_cli.render import terminal
from agentrr_cli.render.changes import print_changes
from agentrr_cli.render.figures import interval, percent
from agentrr_cli.render.terminal import Styled, abridge, field, plural
from agentrr_cli.render.traffic import (
    live_model_calls,
    print_traffic,
    traffic_document,
)
from agentrr_cli.render.wording import abridged_list


def _trial(result: PerturbedTrial) -> dict[str, Json]:
    return {
        "perturbation": str(result.perturbation),
        "seed": result.seed,
        "status": result.status,
        "detail": result.detail,
        "done": result.actions,
    }


def invariance_document(runner: TrialRunner, found: InvarianceResult) -> dict[str, Json]:
    return {
        "ok": found.gate == "passed",
        "pass_rate": found.passed,
        "unknown": len(found.unknown),
        "idle": found.idle,
        "smallest": found.smallest and _trial(found.smallest),
        "trials": [_trial(result) for result in found.results],
        "live": runner.live_count,
        **traffic_document(runner.traffic),
    }


def print_invariance(runner: TrialRunner, found: InvarianceResult, min_pass_rate: float) -> None:
    title, passed, under = runner.parent.title, found.passed, found.results[0].perturbation
    if passed is None:
        terminal.wrap(Styled(f"Whether {title} holds under {under} is not known.", "yellow"))
    else:
        text = f"{title} held in {passed.count} of {plural(passed.total, 'trial')} under {under}."
        terminal.wrap(Styled(text, "green" if passed.rate >= min_pass_rate else "red"))
    terminal.say()
    if passed is not None:
        rate = f"{percent(passed.rate)} ({interval(passed)})"
        field("Pass rate", f"{rate}; the gate is {percent(min_pass_rate)}")
    if found.idle:
        field("Not tested", Styled(f"{', '.join(found.idle)} found nothing to act on", "yellow"))
    if found.unknown:
        field("Not known", f"{plural(len(found.unknown), 'trial')}: {found.unknown[0].detail}")
        if runner.live.url is None:
            hint = "--with RUN borrows answers; --upstream URL goes live."
            field("", f"The evidence ends there. {hint}")
    if (smallest := found.smallest) is not None:
        seed = f", with seed {smallest.seed}"
        field("Smallest", Styled(str(smallest.perturbation), "bold"), seed)
        field("", abridged_list(smallest.actions, 8))
        field("Then", abridge(smallest.detail, 400))
        for miss in smallest.trial.misses[:1]:
            print_changes(miss.changes, 12, 4)
    field("Live", live_model_calls(runner.live.calls, runner.traffic))
    print_traffic(runner.traffic)
