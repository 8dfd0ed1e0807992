"""Print a baseline beside a candidate."""

from collections.abc import Iterator
from typing import NamedTuple

from agentrr.analysis.drift.gate import Gate
from agentrr.analysis.drift.variants import Shift, VariantComparison
from agentrr.stats import LEVEL, Significance
from agentrr_cli.render import terminal
from agentrr_cli.render.figures import p_value, percent
from agentrr_cli.render.terminal import Styled, plural

_MOST_DECISIONS = 6
_WORTH_SAYING = 0.05
_MEASURES = {
    "Latency, median": ("latency_p50_ms", " ms"),
    "Latency, 95th percentile": ("latency_p95_ms", " ms"),
    "Input tokens a run": ("mean_input_tokens", ""),
    "Output tokens a run": ("mean_output_tokens", ""),
}


class _Row(NamedTuple):
    label: str
    baseline: str
    candidate: str
    remark: str = ""


def _share(count: int, total: int) -> str:
    return f"{count:,} ({percent(count / total)})"


def _tested(test: Significance | None) -> str:
    return p_value(test) if test else ""


def _rows(compared: VariantComparison) -> Iterator[_Row]:
    a, b = compared.baseline, compared.candidate
    yield _Row("Runs", f"{a.runs:,}", f"{b.runs:,}")
    if shift := compared.decision:
        for share in shift.values[:_MOST_DECISIONS]:
            old = _share(share.baseline, shift.baseline_runs)
            yield _Row(f"  {share.value}", old, _share(share.candidate, shift.candidate_runs))
    if a.success and b.success:
        old, new = (_share(side.runs.count, side.runs.total) for side in (a.success, b.success))
        yield _Row("Passed", old, new, _tested(compared.success_test))
        for x, y in zip(a.success.pass_k[1:4], b.success.pass_k[1:4], strict=False):
            yield _Row(f"  pass^{x.k}", f"{x.value:.3f}", f"{y.value:.3f}")
    old, new = (_share(side.runs_with_errors, side.runs) for side in (a, b))
    yield _Row("Runs with an error", old, new, _tested(compared.errors_test))
    if a.decision or b.decision:
        old, new = (percent(side.decision.runs.rate) if side.decision else "-" for side in (a, b))
        yield _Row("Agree within a task", old, new)
    for label, (name, unit) in _MEASURES.items():
        before, after = getattr(a, name), getattr(b, name)
        if before is not None or after is not None:
            old, new = ("-" if x is None else f"{x:,.0f}{unit}" for x in (before, after))
            change = f"{after / before - 1:+.1%}" if before and after is not None else ""
            yield _Row(label, old, new, change)


def _shift_text(shift: Shift | None, noun: str) -> str:
    if shift is None:
        return f"not known: one variant has no run with a {noun}"
    result = "differs" if shift.test.p_value < LEVEL else "shows no difference beyond chance"
    share = percent(shift.divergence)
    basis = "over all runs, as the variants share too few tasks"
    if shift.shared_tasks:
        basis = f"on the {plural(shift.shared_tasks, 'task')} that both ran"
    text = f"the mix {result} ({p_value(shift.test)}); divergence {share} {basis}"
    if max(shift.too_rare, shift.on_other_tasks) >= _WORTH_SAYING:
        text += f"; but {left_out_text(shift, noun)}"
    return text


def left_out_text(shift: Shift | Gate, noun: str) -> str:
    """The larger share of the candidate's runs that the divergence says nothing about."""
    if shift.on_other_tasks > shift.too_rare:
        share = percent(shift.on_other_tasks)
        return f"{share} of the candidate's runs differ on tasks that the baseline did not run"
    advice = "; --decision picks a field with fewer values" if noun == "decision" else ""
    share = percent(shift.too_rare)
    return f"{share} of the candidate's runs have a {noun} too rare to compare{advice}"


def print_variants(compared: VariantComparison) -> None:
    terminal.field("Decision", _shift_text(compared.decision, "decision"))
    terminal.field("Tool path", _shift_text(compared.path, "tool path"))
    terminal.say()
    rows = [_Row("", "baseline", "candidate"), *_rows(compared)]
    size = max(len(text) for row in rows for text in row[1:3]) + 2
    room = max(terminal.width() - 2 * size - max(len(row.remark) for row in rows) - 2, 16)
    room = min(room, max(terminal.cells(row.label) for row in rows))
    for row in rows:
        label = terminal.pad(terminal.abridge(row.label, room), room)
        text = f"{label}{row.baseline:>{size}}{row.candidate:>{size}}  {row.remark}"
        terminal.say(Styled(text, "plain" if row.label else "bold"))
