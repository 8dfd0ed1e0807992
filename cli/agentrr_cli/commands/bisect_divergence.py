"""`agentrr bisect-divergence`: of two runs, one run, or two groups."""

from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from agentrr.diff.level import Level
from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import agent as agent_options
from agentrr_cli.options import argument, flag, option
from agentrr_cli.options import compare as compare_options
from agentrr_cli.options.compare import CompareSettings, choose
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.analysis.baseline.explain import OneRun
    from agentrr.compare.runs import Comparison
    from agentrr.store.catalog import Catalog
    from agentrr.store.references import RunFinder

_GROUP = "A condition over the `runs` view, or run references; may be repeated."
CLASS = agent_options.AgentCommand
_TRIALS = 5


def command(
    context: typer.Context,
    runs: list[str] | None = argument(
        "[GOOD] [BAD]", "Two runs, or one to judge against the store.", None
    ),
    good: list[str] | None = option("WHERE", _GROUP),
    bad: list[str] | None = option("WHERE", _GROUP),
    by: str | None = option("EXPR", "Compare only runs that agree on this."),
    only_list: bool = flag("--list", "List the other runs that one run's cause reached."),
    level: Level | None = compare_options.LEVEL,
    decision: str | None = compare_options.DECISION,
    ignore: list[str] | None = compare_options.IGNORE,
    noise_from: tuple[str, str] | None = compare_options.NOISE_FROM,
    fail_on_gaps: bool = compare_options.FAIL_ON_GAPS,
    modules: list[str] | None = agent_options.TOOLS,
    functions: list[str] | None = agent_options.TOOL,
    live: list[str] | None = agent_options.LIVE_TOOLS,
    stubs: list[str] | None = agent_options.STUB,
    fill_results: bool = agent_options.FILL_RESULTS,
    offline: bool = agent_options.OFFLINE,
    online: bool = agent_options.ONLINE,
    allow: list[str] | None = agent_options.ALLOW,
    freeze: bool = agent_options.FREEZE,
    timeout: float | None = agent_options.TIMEOUT,
    others: list[str] | None = agent_options.WITH,
    upstream: str | None = agent_options.UPSTREAM,
    max_live_calls: int = agent_options.MAX_LIVE_CALLS,
    trials: int = option("N", "Runs of each experiment.", _TRIALS, min=1),
    config: Path | None = options.CONFIG,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Find where runs parted, and why.

    With `-- CMD`, prove it by running the agent again.
    """

    runs = runs or []
    by_groups = bool(good and bad and not runs)
    if not by_groups and (good or bad or by or len(runs) not in (1, 2)):
        raise AgentrrError("give two runs, or one run, or --good and --bad with an optional --by")
    if only_list and len(runs) != 1:
        raise AgentrrError("--list needs one run: bisect-divergence RUN --list")
    # With --offline, the command may come from the settings.
    is_experiment = bool(agent_options.agent_command(context)) or offline
    if is_experiment and (by_groups or only_list):
        raise AgentrrError("an experiment needs one run or two, and no --list: [GOOD] BAD -- CMD")
    if not is_experiment and (agent_options.repeated_options(context) or timeout):
        raise AgentrrError("these options are for an experiment: end with `-- CMD`")
    finder = options.finder(store)
    chosen = choose(finder, config, level, decision, ignore, noise_from, fail_on_gaps)
    if good and bad:
        _separate(finder, good, bad, by, chosen, as_json)
    elif is_experiment:
        _confirm(context, runs, chosen, others or [], upstream, max_live_calls, trials, as_json)
    elif len(runs) == 2:
        _report(chosen.compare(*map(finder.run, runs)), runs, chosen, store, as_json)
    else:
        _one_run(runs[0], chosen, store, only_list, as_json)


def _confirm(
    context: typer.Context,
    references: list[str],
    chosen: CompareSettings,
    others: list[str],
    upstream: str | None,
    max_live_calls: int,
    trials: int,
    as_json: bool,
) -> None:
    from agentrr.analysis.baseline.explain import explain_run
    from agentrr.experiments.confirm.experiment import confirm_cause
    from agentrr.experiments.confirm.same_case import Suspicion
    from agentrr.experiments.confirm.saved import save_experiment
    from agentrr.experiments.fork.answers import LiveModel
    from agentrr.experiments.trials import TrialRunner
    from agentrr_cli.render import confirmation
    from agentrr_cli.render.comparison_json import bisection_document
    from agentrr_cli.render.forked import warn_of_unmocked_code
    from agentrr_formats.protocols.adapter import ADAPTER

    finder, live_model = chosen.finder, LiveModel(upstream, max_live_calls)
    bad, bundles = finder.locate(references[-1])
    agent = agent_options.agent_for(context, bad)
    if len(references) == 2:
        comparison = chosen.compare(finder.run(references[0]), bad)
        suspicion = Suspicion.of_pair(comparison)
    else:
        one_run = explain_run(bad, finder.catalog, chosen.options)
        comparison, suspicion = one_run.comparison, Suspicion.of_one_run(one_run)
    other_runs = [suspicion.good, *map(finder.run, others)]
    runner = TrialRunner(comparison.b, agent, ADAPTER, chosen.options, live_model, other_runs)
    warn_of_unmocked_code(bad)
    found = confirm_cause(suspicion, runner, trials, confirmation.note_experiment)
    if as_json:
        document = bisection_document(comparison, chosen.from_file)
        terminal.emit_json(document | confirmation.confirmation_document(suspicion, found, runner))
    else:
        confirmation.print_confirmation(comparison, suspicion, found, runner, chosen.file_note)
    try:
        save_experiment(finder.store, bundles, suspicion, found, runner)
    except OSError as error:
        terminal.warn(f"the verdict was not kept for `report`: {error.strerror}")
    if bundles and found.verdict == "confirmed" and not as_json:
        words = "report", references[-1], "-o", "incident.html"
        terminal.suggest(options.command_line(finder.store.path, *words))
    finish(finding=True, incomplete=found.verdict == "inconclusive")


def _report(
    comparison: "Comparison",
    references: list[str],
    chosen: CompareSettings,
    store: Path,
    as_json: bool,
) -> None:
    from agentrr_cli.render.comparison import print_bisection
    from agentrr_cli.render.comparison_json import bisection_document

    if as_json:
        terminal.emit_json(bisection_document(comparison, chosen.from_file))
    else:
        print_bisection(comparison, chosen.file_note)
        _suggest(comparison, references, chosen, store)
    has_gaps = chosen.fail_on_gaps and bool(comparison.gaps)
    finish(finding=comparison.differs or has_gaps)


def _suggest(
    comparison: "Comparison", references: list[str], chosen: CompareSettings, store: Path
) -> None:
    if shown := comparison.step_to_show:
        side, label = shown
        terminal.suggest(options.command_line(store, "show", references[side], "--step", label))
    elif comparison.decisive or comparison.first:
        terminal.suggest(options.command_line(store, "diff", *references, *chosen.flags))


def _one_run(
    reference: str, chosen: CompareSettings, store: Path, only_list: bool, as_json: bool
) -> None:
    from agentrr.analysis.baseline.explain import explain_run
    from agentrr.store.references import reference_to
    from agentrr_cli.render import one_run
    from agentrr_cli.render.comparison import print_bisection
    from agentrr_cli.render.comparison_json import bisection_document

    catalog = chosen.finder.catalog
    found = explain_run(chosen.finder.run(reference), catalog, chosen.options)
    if only_list:
        _list_reached(found, catalog, as_json)
    comparison = found.comparison
    other = reference_to(catalog, comparison.a.run_id, comparison.a.name)
    lister = options.command_line(store, "bisect-divergence", reference, *chosen.flags, "--list")
    if as_json:
        document = bisection_document(comparison, chosen.from_file)
        terminal.emit_json(document | one_run.baseline_document(found, lister))
    else:
        if found.baseline:
            one_run.print_one_run(found, found.baseline, other, lister, chosen.file_note)
        else:
            count = len(found.twins)
            which = "the only stored run" if count == 1 else f"the closest of {count:,} stored runs"
            terminal.wrap(
                f"Compared with {other}, {which} with the same input and another decision."
            )
            terminal.say()
            print_bisection(comparison, chosen.file_note)
            one_run.print_reach(found, lister)
        _suggest(comparison, [other, reference], chosen, store)
    finish(finding=True, incomplete=bool(catalog.damaged))


def _list_reached(found: "OneRun", catalog: "Catalog", as_json: bool) -> NoReturn:
    from agentrr.analysis.baseline.reach import list_reached
    from agentrr_cli.render.one_run import print_reached

    runs = list_reached(catalog, found.reach) if found.reach else []
    if as_json:
        terminal.emit_json({"runs": runs})
    elif runs:
        print_reached(found, runs)
    else:
        terminal.note("No change in the store is known to have reached this run and others.")
    finish(incomplete=bool(catalog.damaged))


def _separate(
    finder: "RunFinder",
    good: list[str],
    bad: list[str],
    by: str | None,
    chosen: CompareSettings,
    as_json: bool,
) -> None:
    from agentrr.analysis.cohorts.gather import compare_cohorts
    from agentrr.model import short_id
    from agentrr_cli.render.separation import print_separation, separation_document

    with terminal.progress() as progress:
        found = compare_cohorts(finder.catalog, good, bad, by, chosen.options, progress)
    if as_json:
        terminal.emit_json(separation_document(found, chosen.from_file))
    else:
        print_separation(found, by, chosen.file_note)
        if found.origins:
            pair = short_id(found.origins[0].example_good), short_id(found.origins[0].example_bad)
            words = ["bisect-divergence", *pair, *chosen.flags]
            terminal.suggest(options.command_line(finder.store.path, *words))
    has_gaps = chosen.fail_on_gaps and bool(found.lacking_content)
    finish(finding=bool(found.origins) or has_gaps, incomplete=bool(finder.catalog.damaged))
