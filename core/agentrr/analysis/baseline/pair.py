"""Let the store choose among the suspects of two runs.

Two customers differ in every field, and a reading jitters from one call to the next. Two runs
cannot show which of these a decision turns on. The agent's other runs can.
"""

from dataclasses import replace
from functools import partial

from agentrr.analysis.baseline.cases import case_of, is_number, system_prompts
from agentrr.analysis.baseline.explain import (
    Baseline,
    changes_at,
    deciding_reply,
    judge_among,
    origin_for,
)
from agentrr.analysis.baseline.sample import sample_runs
from agentrr.analysis.cohorts.flatten import Feature
from agentrr.compare.causes.explain import Strength
from agentrr.compare.differences import Difference, Reason
from agentrr.compare.runs import Comparison, compare
from agentrr.decision.identity import is_identity
from agentrr.diff import weights
from agentrr.diff.fields import Change
from agentrr.errors import AgentrrError
from agentrr.model import Span
from agentrr.query.database import open_database
from agentrr.store.catalog import Catalog

_RUN_A = 1  # its number among the cases; run b is case 0
_FEWEST_ALIKE = 10


def weigh_in_store(comparison: Comparison, catalog: Catalog) -> Comparison:
    """The comparison as it was, unless the stored runs clearly point elsewhere or bear it out."""
    a, b, options = comparison.a, comparison.b, comparison.options
    with open_database(catalog) as database:
        others = [run for run in sample_runs(database, catalog, b).runs if run.run_id != a.run_id]
    if len(others) < _FEWEST_ALIKE:
        return comparison
    try:
        baseline = judge_among([case_of(run, options) for run in (b, a, *others)], options, _RUN_A)
    except AgentrrError:  # the store has nothing to say
        return comparison
    judgement = baseline.judgement
    if judgement.feature and judgement.strength in (Strength.STRONG, Strength.MODERATE):
        is_apart = _RUN_A in judgement.contrast or judgement.oddity is not None
        if is_apart:
            return _led_by(comparison, judgement.feature, baseline, Strength.MODERATE)
    if judgement.feature and judgement.oddity and _is_only_own_data(comparison):
        return _led_by(comparison, judgement.feature, baseline, Strength.WEAK)
    alike, _ = judgement.tallies
    is_exception = alike.otherwise >= max(weights.NEARLY_ALL * alike.total, _FEWEST_ALIKE)
    if judgement.feature is None and is_exception:
        comparison = _as_exception(compare(a, b, options, partial(_is_usual, baseline)), baseline)
    if _is_filled_in(comparison, baseline):
        return replace(comparison, strength=Strength.WEAK, uses=[])
    return comparison


def _is_only_own_data(comparison: Comparison) -> bool:
    """Any two customers differ so, which makes anything unusual in the run a better guess."""
    lead, is_acted_on = comparison.decisive, any(use.is_acted_on for use in comparison.uses)
    return lead is not None and lead.reason is Reason.CASE_DATA and not is_acted_on


def _is_filled_in(comparison: Comparison, baseline: Baseline) -> bool:
    """Whether a prompt is blamed for values that nearly every run's prompt has anew."""
    if not comparison.uses or comparison.decisive is None or comparison.decisive.cause != "prompt":
        return False
    prompts = ["\n".join(system_prompts(case.run).values()) for case in baseline.cases]
    is_own = (sum(use.value in text for text in prompts) == 1 for use in comparison.uses)
    return len(set(prompts)) > weights.MOST * len(prompts) and all(is_own)


def _led_by(
    comparison: Comparison, feature: Feature, baseline: Baseline, strength: Strength
) -> Comparison:
    step, cause, _ = feature
    stored_runs = len(baseline.cases) - 2
    for lead in (comparison.decisive, *comparison.suspects):
        if lead is None or lead.cause != cause:
            continue
        is_at_step = lead.labels[1] == step or cause not in ("tool_result", "tool_error")
        telling = changes_at(lead.changes, feature, cause)
        # In a conversation, the reply that another model gave stands for that model.
        if is_at_step and (telling or cause == "model_version"):
            is_quoted = comparison.strength is Strength.STRONG and lead.changes[0] in telling
            if lead is comparison.decisive and is_quoted:
                return comparison
            lead.changes.sort(key=lambda change: change not in telling)
            return _with_lead(comparison, lead, lead, strength, stored_runs)
    # The two runs alone put it down to something earlier, such as the user's other words.
    lead, found = origin_for(comparison, feature, baseline.table, _RUN_A, baseline.judgement)
    return _with_lead(comparison, lead, found, strength, stored_runs)


def _as_exception(comparison: Comparison, baseline: Baseline) -> Comparison:
    """Runs with data like run b's decided otherwise, so its data is no cause, even if quoted."""
    lead = comparison.decisive
    if lead is None or lead.cause not in ("tool_result", "input"):
        return comparison
    if lead.cause == "tool_result" and lead.reason is not Reason.CASE_DATA:
        step = lead.pair.step if lead.pair else None
        if step is None or not all(_is_usual(baseline, step, c) for c in lead.changes):
            return comparison
    if lead.cause == "input" and any(use.is_acted_on for use in comparison.uses):
        return comparison
    return _with_lead(comparison, *deciding_reply(comparison), Strength.NONE, 0)


def _with_lead(
    comparison: Comparison,
    lead: Difference,
    stands_for: Difference | None,
    strength: Strength,
    stored_runs: int,
) -> Comparison:
    lead.is_suspect, lead.is_ordinary = True, False
    differences = [lead if d is stands_for else d for d in comparison.differences]
    ranked = (comparison.decisive, *comparison.suspects)
    touched = {d.pair for d in differences if d.origins & lead.origins} - {lead.pair}
    reached = [pair for pair in comparison.pairs if pair in touched]
    return replace(
        comparison,
        differences=differences if lead in differences else [*differences, lead],
        first=lead if comparison.first is stands_for else comparison.first,
        decisive=lead,
        suspects=[origin for origin in ranked if origin and origin is not stands_for],
        strength=strength,
        uses=[],
        reached=comparison.reached if lead is comparison.decisive else reached,
        stored_runs=stored_runs,
    )


def _is_usual(baseline: Baseline, step: Span, change: Change) -> bool:
    """Whether runs that decided as run a did have run b's value too, or each one of their own."""
    column = baseline.table.get((step.label, "tool_result", change.path))
    if column is None:
        return is_identity(change.path[-1], change.b) or change.b is None
    judgement, own = baseline.judgement, column[0]
    seen = [column[at] for at in judgement.counterparts if at in column]
    if is_number(own):
        numbers = list(filter(is_number, seen))
        return bool(numbers) and bool(min(numbers) <= own <= max(numbers))
    return own in seen or len(set(seen)) > weights.MOST * len(seen)
