"""Which origin best explains a changed decision. From recordings alone, it is only a suspect."""

from decimal import Decimal

from agentrr.compare.decision import is_short
from agentrr.compare.differences import Difference, Weight
from agentrr.compare.fields import Change
from agentrr.compare.ledger import Ledger


def rank(ledger: Ledger, candidates: list[Difference], behind_decision: int) -> list[Difference]:
    """The likeliest first; of equals, the earliest."""
    return sorted(candidates, key=lambda origin: -_score(ledger, origin, behind_decision))


def _score(ledger: Ledger, origin: Difference, behind_decision: int) -> float:
    bit = origin.origins
    score = 10.0 * origin.weight + 30 * bool(bit & behind_decision)
    if origin.weight > Weight.WORDING:
        score += 4 * bool(bit & ledger.before_write) + 3 * bool(bit & ledger.quoted)
    if origin.cause == "tool_error":
        return score + (2 if origin.weight is Weight.MAJOR else 0)
    if origin.cause in ("tool_result", "state", "guardrail"):
        return score + max(map(size, origin.changes), default=0)
    if origin.cause == "model_version" and all(c.path == ("fingerprint",) for c in origin.changes):
        return score - 5  # it changes often, and mostly to no effect
    return score + (1 if origin.cause != "sampling" else 0.5)


def size(change: Change) -> float:
    """From 0 to 2: a vanished value or a flipped flag outweighs a figure that barely moved."""
    a, b = change.a, change.b
    if isinstance(a, bool) or isinstance(b, bool) or (not a) != (not b):
        return 2
    if isinstance(a, int | float | Decimal) and isinstance(b, int | float | Decimal):
        try:
            moved = abs(float(a) - float(b)) / max(abs(float(a)), abs(float(b)))
        except (OverflowError, ZeroDivisionError):
            return 1
        return min(10 * moved, 1.5) if moved == moved else 2
    return 1.5 if is_short(a) and is_short(b) else 0.5
