"""The words for why two steps differ."""

from agentrr.compare.differences import Difference


def reason_text(difference: Difference) -> str:
    return difference.note
