"""The canary gate: pass or fail on the divergence, or say that the runs are too few to tell."""

from typing import Literal

import msgspec

from agentrr.analysis.drift.agreement import (
    Agreement,
)
from agentrr.analysis.drift.buckets import GateRule
from agentrr.analysis.drift.variants import VariantComparison
from agentrr.stats import LEVEL, runs_to_bound

_RUNS_FOR_ZERO = 30  # no number of runs proves a rate of 0


_ROUNDING = 1e-12


class Gate(msgspec.Struct, kw_only=True):
    verdict: Literal["passed", "failed", "too_few_runs"] = "too_few_runs"
    measure: str  # decision or path
    divergence: float | None = None
    limit: float
    runs: int = 0
    runs_needed: int
    beyond_chance: bool = False  # the 95% interval is all on one side of the limit; or p < 0.05
    unknown: float = 0  # the share of runs with no value; with variants, the candidate's excess
    too_rare: float = 0  # both as in the variants' shift
    on_other_tasks: float = 0

    @property
    def leaves_out_too_many(self) -> bool:
        """Leaving runs out must not earn a pass: those that crash, for one, record no decision."""
        return max(self.unknown, self.too_rare, self.on_other_tasks) > self.limit + _ROUNDING


def apply_gate(
    rule: GateRule, agreed: Agreement | None, compared: VariantComparison | None
) -> Gate:
    """Too few runs never pass. They do fail, where chance cannot explain what they show."""
    measure, limit = rule.measure, rule.max_divergence
    needed = rule.min_runs or (runs_to_bound(limit) if limit > _ROUNDING else _RUNS_FOR_ZERO)
    result = Gate(measure=measure, limit=limit, runs_needed=needed)
    if compared:
        if shift := compared.decision if measure == "decision" else compared.path:
            result.divergence, result.runs = shift.divergence, shift.compared_runs
            result.beyond_chance = shift.test.p_value < LEVEL
            result.too_rare, result.on_other_tasks = shift.too_rare, shift.on_other_tasks
            known = shift.baseline_runs / compared.baseline.runs
            result.unknown = max(known - shift.candidate_runs / compared.candidate.runs, 0)
    elif agreed:
        rate = agreed.runs
        result.divergence, result.runs = (rate.total - rate.count) / rate.total, rate.total
        result.beyond_chance = not 1 - rate.high <= limit < 1 - rate.low
        result.unknown = agreed.unknown / (rate.total + agreed.unknown)
    if result.divergence is None:
        return result
    enough = result.runs >= needed
    if result.divergence > limit + _ROUNDING:
        if enough or result.beyond_chance:
            result.verdict = "failed"
    elif enough and not result.leaves_out_too_many:
        result.verdict = "passed"
    return result
