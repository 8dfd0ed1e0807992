from enum import StrEnum
from pathlib import Path

import typer

from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import flag, option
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
    where: str | None = option("SQL", "A condition over the `runs` view."),
    by: str | None = option("EXPR", "A task's attribute, or SQL; default the input."),
    decision: str | None = option("PATH", "The part of a run that is its decision."),
    success: str | None = option("SQL", "When a run passed: a condition, or an attribute."),
    baseline: str | None = option("SQL", "The runs of the variant in use."),
    candidate: str | None = option("SQL", "The runs of the variant on trial."),
    max_divergence: float | None = option(
        "RATE", "Exit 1 above it; 2 with too few runs.", parser=_rate
    ),
    gate_on: GateOn = option("--gate-on", "What must not diverge.", GateOn.DECISION),
    min_runs: int | None = option("N", "Runs that the gate needs; default by RATE.", min=1),
    limit: int = option("N", "Tasks to list; the tree grows with it.", 5, min=1),
    include_forks: bool = flag("--include-forks", "Count forked runs too."),
    form: DriftFormat = option("--format", "How to print.", DriftFormat.TEXT),
    store: Path = options.STORE,
    config: Path | None = options.CONFIG,
    as_json: bool = options.JSON,
) -> None:
    """Measure how often runs of one task agree, or compare two variants."""
    if (baseline is None) != (candidate is None):
        raise typer.BadParameter("--baseline and --candidate go together")
    if max_divergence is None and (min_runs or gate_on is GateOn.PATH):
        raise typer.BadParameter("--min-runs and --gate-on need --max-divergence")

    from agentrr.analysis.drift.buckets import DriftRequest, GateRule
    from agentrr.analysis.drift.decisions import decision_options
    from agentrr.analysis.drift.summary import measure_drift
    from agentrr.query.scope import Scope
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
