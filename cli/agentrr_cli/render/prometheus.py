"""Drift in Prometheus's text format. No label holds text from a trace, so series stay few."""

from collections import defaultdict
from collections.abc import Iterator

from agentrr.analysis.drift.summary import Drift
from agentrr.analysis.drift.variants import Variant, VariantComparison

_PREFIX = "agentrr_drift_"
_HELP = {
    "runs": "Runs that were read.",
    "tasks": "Distinct tasks among them.",
    "agreement_ratio": "Share of runs that agree with their task's most common value.",
    "agreement_low_ratio": "Lower end of the 95% interval of that share.",
    "agreement_high_ratio": "Upper end of the 95% interval of that share.",
    "divergence_ratio": "The share that the gate tests.",
    "success_ratio": "Share of runs that passed.",
    "pass_k_ratio": "Chance that k runs of a task all pass.",
    "p_value": "Chance of so large a difference between variants that are alike.",
    "error_ratio": "Share of runs with an error.",
    "latency_median_seconds": "Median duration of a run.",
    "latency_p95_seconds": "95th percentile of the duration of a run.",
    "tokens_per_run": "Mean tokens a run.",
    "gate": "1 for the gate's verdict, and 0 for the others.",
    "gate_limit_ratio": "The highest divergence that passes.",
}

_Sample = tuple[str, dict[str, object], float | None]


def drift_metrics(found: Drift) -> str:
    families = defaultdict(list)
    for name, labels, value in _samples(found):
        if value is not None:
            pairs = ",".join(f'{key}="{text}"' for key, text in labels.items())
            selector = f"{{{pairs}}}" if pairs else ""
            families[name].append(f"{_PREFIX}{name}{selector} {value:.10g}\n")
    return "".join(
        f"# HELP {_PREFIX}{name} {_HELP[name]}\n# TYPE {_PREFIX}{name} gauge\n{''.join(lines)}"
        for name, lines in families.items()
    )


def _samples(found: Drift) -> Iterator[_Sample]:
    yield "tasks", {}, found.tasks
    if found.comparison:
        yield from _compared(found.comparison)
    else:
        yield from _consistency(found, {})
        for measure, agreed in (("decision", found.decision), ("path", found.path)):
            yield "divergence_ratio", {"measure": measure}, 1 - agreed.runs.rate if agreed else None
    if gate := found.gate:
        yield "gate_limit_ratio", {"measure": gate.measure}, gate.limit
        for verdict in ("passed", "failed", "too_few_runs"):
            yield "gate", {"verdict": verdict}, int(gate.verdict == verdict)


def _consistency(runs: Drift | Variant, labels: dict[str, object]) -> Iterator[_Sample]:
    yield "runs", labels, runs.runs
    for measure, agreed in (("decision", runs.decision), ("path", runs.path)):
        if agreed:
            measured = labels | {"measure": measure}
            yield "agreement_ratio", measured, agreed.runs.rate
            yield "agreement_low_ratio", measured, agreed.runs.low
            yield "agreement_high_ratio", measured, agreed.runs.high
    if runs.success:
        yield "success_ratio", labels, runs.success.runs.rate
        for chance in runs.success.pass_k:
            yield "pass_k_ratio", labels | {"k": chance.k}, chance.value


def _compared(compared: VariantComparison) -> Iterator[_Sample]:
    for name, variant in (("baseline", compared.baseline), ("candidate", compared.candidate)):
        labels: dict[str, object] = {"variant": name}
        median, slow = variant.latency_p50_ms, variant.latency_p95_ms
        yield from _consistency(variant, labels)
        yield "error_ratio", labels, variant.runs_with_errors / variant.runs
        yield "latency_median_seconds", labels, median and median / 1000
        yield "latency_p95_seconds", labels, slow and slow / 1000
        yield "tokens_per_run", labels | {"direction": "input"}, variant.mean_input_tokens
        yield "tokens_per_run", labels | {"direction": "output"}, variant.mean_output_tokens
    for measure, shift in (("decision", compared.decision), ("path", compared.path)):
        if shift:
            yield "divergence_ratio", {"measure": measure}, shift.divergence
            yield "p_value", {"measure": measure}, shift.test.p_value
    for measure, test in (("success", compared.success_test), ("errors", compared.errors_test)):
        yield "p_value", {"measure": measure}, test.p_value if test else None
