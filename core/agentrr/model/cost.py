"""What a source recorded as a call's price. agentrr has no price list, and estimates nothing."""

import math

from agentrr.model import Json

COST = "agentrr.cost"  # the attribute of a span or a run, in US dollars


def note_cost(attributes: dict[str, Json], *recorded: Json) -> None:
    """Keep the first of these that is an amount, as a number or as text, unless one is kept."""
    for value in () if COST in attributes else recorded:
        if (amount := dollars(value)) is not None:
            attributes[COST] = amount
            return


def dollars(value: Json) -> float | None:
    if value is None or isinstance(value, bool):
        return None
    try:
        amount = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return round(amount, 12) if 0 <= amount < math.inf else None  # the rest is a float's noise
