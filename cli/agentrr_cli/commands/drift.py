from enum import StrEnum
from typing import Annotated

import typer

from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import DEFAULT_STORE, ConfigOption, JsonOption, StoreOption
from agentrr_cli.render import terminal


class DriftFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    PROMETHEUS = "prometheus"


class GateOn(StrEnum):
    DECISION = "decision"
    PATH = "path"


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise typer.BadParameter("give a share from 0 to 1, such as 0.05, or 5%")
    return rate


def command(
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="A condition over the `runs` view.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="EXPR", help="A task's attribute, or SQL; default the input."),
    ] = None,
    decision: Annotated[
        str | None, typer.Option(metavar="PATH", help="The part of a run that is its decision.")
    ] = None,
    success: Annotated[
        str | None,
        typer.Option(metavar="SQL", help="When a run passed: a condition, or an attribute."),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="SQL", help="The runs of the variant in use.")
    ] = None,
    candidate: Annotated[
        str | None, typer.Option(metavar="SQL", help="The runs of the variant on trial.")
    ] = None,
    max_divergence: Annotated[
        float | None,
        typer.Option(metavar="RATE", parser=_rate, help="Exit 1 above it; 2 with too few runs."),
    ] = None,
    gate_on: Annotated[GateOn, typer.Option(help="What must not diverge.")] = GateOn.DECISION,
    min_runs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Runs that the gate needs; default by RATE."),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=1, metavar="N", help="Tasks to list; the tree grows with it.")
    ] = 5,
    include_forks: Annotated[
        bool, typer.Option("--include-forks", help="Count forked runs too.")
    ] = False,
    form: Annotated[DriftFormat, typer.Option("--format", help="How to print.")] = DriftFormat.TEXT,
    store: StoreOption = DEFAULT_STORE,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how often runs of one task agree, or compare two variants."""
    if (baseline is None) != (candidate is None):
        raise typer.BadParameter("--baseline and --candidate go together")
    if max_divergence is None and (min_runs or gate_on is GateOn.PATH):
        raise typer.BadParameter("--min-runs and --gate-on need --max-divergence")

    from agentrr.analysis.drift.buckets import DriftRequest, GateRule
    from agentrr.analysis.drift.decisions import decision_options
    from agentrr.analysis.drift.summary import measure_drift
    from agentrr.analysis.scope import Scope
    from agentrr.settings import load_settings
    from agentrr_cli.render.drift import print_drift, shortfall
    from agentrr_cli.render.prometheus import drift_metrics

    comparing, file = decision_options(decision, load_settings(config))
    variants = None if baseline is None or candidate is None else (baseline, candidate)
    rule = None if max_divergence is None else GateRule(gate_on.value, max_divergence, min_runs)
    scope = Scope(where, include_forks)
    request = DriftRequest(
        scope, by, comparing, success, variants, rule, file, tree_branches=3 * limit
    )
    catalog = options.finder(store).catalog
    found = measure_drift(catalog, request)
    if as_json or form is DriftFormat.JSON:
        terminal.emit_json(found)
    elif form is DriftFormat.PROMETHEUS:
        terminal.write(drift_metrics(found))
    else:
        print_drift(found, request, store, limit)
    verdict = found.gate.verdict if found.gate else None
    if not found.has_answer:
        terminal.fail("too few runs: no task has two to compare; --by EXPR says what a task is")
    elif found.gate and verdict == "too_few_runs":
        terminal.fail(f"too few runs for the gate: {shortfall(found.gate, found)}")
    undecided = not found.has_answer or verdict == "too_few_runs"
    finish(finding=verdict == "failed", incomplete=undecided or bool(catalog.damaged))
