"""A run's cost. Each amount counts once, though wrappers repeat the sum of what they hold."""

from collections.abc import Sequence

from agentrr.assembly.tree import Tree
from agentrr.model import Span
from agentrr.model.cost import COST, dollars


def settle_costs(spans: Sequence[Span], tree: Tree) -> float | None:
    """Leave a cost only on the innermost spans that have one, and return their sum."""
    priced = [span for span in spans if COST in span.attributes]
    if not priced:
        return None
    above = tree.nearest(set(priced))
    for total in {above[span] for span in priced if span in above}:
        del total.attributes[COST]
    return dollars(sum(dollars(span.attributes.get(COST)) or 0 for span in priced))
