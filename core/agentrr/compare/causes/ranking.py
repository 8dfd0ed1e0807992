"""Which origin best explains a changed decision. From recordings alone, it is only a suspect."""

import re
from decimal import Decimal

from agentrr.compare.causes.log import DifferenceLog
from agentrr.compare.differences import Difference, OriginSet, Weight
from agentrr.decision.read import is_short
from agentrr.diff.fields import Change
from agentrr.diff.wording import changed_words

_ROUTINE_KEY = re.compile(
    r"fingerprint|(from_)?cache(d|_hit)?|etag|server|host|node|shard|attempts?"
)
_DATE_WORD = re.compile(r"\d{4}-\d\d-\d\d|(mon|tues|wednes|thurs|fri|satur|sun)day")


def rank(
    log: DifferenceLog, candidates: list[Difference], behind_decision: OriginSet
) -> list[Difference]:
    """The likeliest first; of equals, the earliest."""
    return sorted(candidates, key=lambda origin: -_score(log, origin, behind_decision))


def _score(log: DifferenceLog, origin: Difference, behind_decision: OriginSet) -> float:
    own = origin.origins
    score = 10.0 * origin.weight + 30 * bool(own & behind_decision)
    if origin.weight > Weight.WORDING:
        score += 4 * bool(own & log.led_to_write) + 3 * bool(own & log.quoted)
    if origin.cause == "tool_error":
        return score + (2 if origin.weight is Weight.MAJOR else 0)
    if origin.changes and all(map(_is_routine, origin.changes)):
        return score - 5
    if origin.cause in ("tool_result", "state", "guardrail"):
        return score + max(map(size, origin.changes), default=0)
    return score + (1 if origin.cause != "sampling" else 0.5)


def _is_routine(change: Change) -> bool:
    """What changes all the time, and mostly to no effect: a cache flag, or today's date."""
    if _ROUTINE_KEY.fullmatch(str(change.path[-1])):
        return True
    words = set.union(*changed_words([change]))
    return "today" in str(change.a).lower() and all(map(_DATE_WORD.fullmatch, words))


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
