"""Whether a step changes anything outside the agent. Every command asks here."""

from functools import lru_cache
from itertools import pairwise
from typing import Literal

from agentrr.diff import vocabulary
from agentrr.model import Span
from agentrr.text.words import name_words


def is_write(step: Span) -> bool:
    return step.kind == "state" or (step.kind == "tool" and writes(step.title))


def writes(tool: str) -> bool:
    return _effect(tool) == "write"


def reads(tool: str) -> bool:
    """Not the opposite of `writes`: some names say neither."""
    return _effect(tool) == "read"


@lru_cache(maxsize=1024)
def _effect(tool: str) -> Literal["read", "write"] | None:
    """A guess from the first verb in the name."""
    for phrase in pairwise((*name_words(tool), "")):
        if phrase in vocabulary.WRITE_PHRASES:
            return "write"
        if phrase in vocabulary.READ_PHRASES or phrase[0] in vocabulary.READ_VERBS:
            return "read"
        if phrase[0] in vocabulary.WRITE_VERBS:
            return "write"
    return None
