"""Which origin best explains a changed decision. From recordings alone, it is only a suspect."""

from decimal import Decimal

from agentrr.compare.causes.log import DifferenceLog
from agentrr.compare.causes.variation import Variation, is_routine
from agentrr.compare.differences import Difference, OriginSet
from agentrr.decision.outcome import is_short
from agentrr.diff import weights
from agentrr.diff.fields import Change
from agentrr.diff.weights import Weight
from agentrr.diff.wording import is_edited_passage


def rank(
    log: DifferenceLog,
    candidates: list[Difference],
    behind_decision: OriginSet,
    variation: Variation,
) -> list[Difference]:
    """The likeliest first; of equals, the earliest."""
    return sorted(candidates, key=lambda origin: -_score(log, origin, behind_decision, variation))


def _score(
    log: DifferenceLog, origin: Difference, behind_decision: OriginSet, variation: Variation
) -> float:
    score: float = weights.PER_WEIGHT * origin.weight
    if origin.origins & behind_decision:
        score += weights.REACHED_DECISION
    if origin.weight > Weight.WORDING:
        score += weights.LED_TO_WRITE if origin.origins & log.led_to_write else 0
        score += weights.QUOTED if origin.origins & log.quoted else 0
    if origin.cause == "tool_error":
        return score + (weights.UNMENDED_FAILURE if origin.weight is Weight.MAJOR else 0)
    if origin.changes and all(map(is_routine, origin.changes)):
        return score + weights.ROUTINE
    if origin.cause in ("tool_result", "state", "guardrail"):
        telling = (c for c in origin.changes if not variation.is_ordinary(origin, c))
        return score + max(map(_size, telling), default=0)
    return score + (weights.SAMPLING if origin.cause == "sampling" else weights.SETTING)


def _size(change: Change) -> float:
    """A vanished value or a flipped flag outweighs a figure that barely moved."""
    a, b = change.a, change.b
    if isinstance(a, bool) or isinstance(b, bool) or (not a) != (not b):
        return weights.FLIPPED
    if isinstance(a, int | float | Decimal) and isinstance(b, int | float | Decimal):
        try:
            moved = abs(float(a) - float(b)) / max(abs(float(a)), abs(float(b)))
        except (OverflowError, ZeroDivisionError):
            return weights.SETTING
        is_count = isinstance(a, int) and isinstance(b, int)
        rate = weights.PER_RELATIVE_MOVE if is_count else weights.PER_MEASURED_MOVE
        return min(rate * moved, weights.SHORT_VALUE) if moved == moved else weights.FLIPPED
    is_pointed = (is_short(a) and is_short(b)) or is_edited_passage(change)
    return weights.SHORT_VALUE if is_pointed else weights.LONG_TEXT
