"""Compare two runs, and ask the rest of their store what two runs alone cannot show."""

from agentrr.compare.causes.explain import Strength
from agentrr.compare.differences import Reason
from agentrr.compare.runs import Comparison, compare
from agentrr.diff.fields import Change
from agentrr.diff.options import CompareOptions
from agentrr.model import Run, Span
from agentrr.store.catalog import Catalog
from agentrr.store.references import RunFinder

_NEAREST_RUNS = 1000  # their bundles are asked, so that a diff does not slow as the store grows
_FEWEST_RUNS = 24  # a smaller store bears nothing out


def compare_in_store(finder: RunFinder, a: Run, b: Run, options: CompareOptions) -> Comparison:
    def varies(step: Span, change: Change) -> bool:
        if len(finder.listed.entries) < 3:  # then DuckDB need not be loaded
            return False
        from agentrr.analysis.variation import varies_in_store

        return varies_in_store(_around(finder, b), options, step, change)

    comparison = compare(a, b, options, varies)
    if not _is_guess(comparison) or len(finder.listed.entries) < _FEWEST_RUNS:
        return comparison
    from agentrr.analysis.baseline.pair import weigh_in_store

    return weigh_in_store(comparison, _around(finder, b))


def _is_guess(comparison: Comparison) -> bool:
    """Whether something else may be as good a cause, as it always may be for two customers."""
    cause = comparison.decisive
    if cause is None or not comparison.decision.changed:
        return False
    if comparison.particulars or (cause.cause == "prompt" and _has_other_input(comparison)):
        return True
    if any(use.is_acted_on for use in comparison.uses):
        return False
    return comparison.strength is Strength.WEAK or cause.reason is Reason.CASE_DATA


def _has_other_input(comparison: Comparison) -> bool:
    return any(origin.cause == "input" for origin in comparison.origins)


def _around(finder: RunFinder, run: Run) -> Catalog:
    def near(catalog: Catalog) -> list[str]:
        return catalog.bundles_near(run.start_ns or 0, _NEAREST_RUNS)

    catalog = finder.checked(near)
    return catalog.within(near(catalog))
