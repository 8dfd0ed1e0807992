"""Compare two runs, and ask the rest of their store which fields vary in the ordinary way."""

from agentrr.compare.runs import Comparison, compare
from agentrr.diff.fields import Change
from agentrr.diff.options import CompareOptions
from agentrr.model import Run, Span
from agentrr.store.catalog import Catalog
from agentrr.store.references import RunFinder

_NEAREST_RUNS = 1000  # their bundles are asked, so that a diff does not slow as the store grows


def compare_in_store(finder: RunFinder, a: Run, b: Run, options: CompareOptions) -> Comparison:
    def varies(step: Span, change: Change) -> bool:
        if len(finder.listed.entries) < 3:  # then DuckDB need not be loaded
            return False
        from agentrr.analysis.variation import varies_in_store

        def near(catalog: Catalog) -> list[str]:
            return catalog.bundles_near(b.start_ns or 0, _NEAREST_RUNS)

        catalog = finder.checked(near)
        return varies_in_store(catalog.within(near(catalog)), options, step, change)

    return compare(a, b, options, varies)
