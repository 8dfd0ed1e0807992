"""Compare two runs, and ask the rest of their store which fields vary in the ordinary way."""

from agentrr.compare.runs import Comparison, compare
from agentrr.diff.fields import Change
from agentrr.diff.options import CompareOptions
from agentrr.model import Run, Span
from agentrr.store.references import RunFinder


def compare_in_store(finder: RunFinder, a: Run, b: Run, options: CompareOptions) -> Comparison:
    def varies(step: Span, change: Change) -> bool:
        if len(finder.catalog.entries) < 3:  # then DuckDB need not be loaded
            return False
        from agentrr.analysis.variation import varies_in_store

        return varies_in_store(finder.catalog, options, step, change)

    return compare(a, b, options, varies)
