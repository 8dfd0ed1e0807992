"""Whether a changed text only says the same thing another way. When unsure, it says no."""

import re
from collections.abc import Iterable

from rapidfuzz import fuzz

from agentrr.diff.fields import Change
from agentrr.text.words import words_in

NEGATION = re.compile(r"no|not|never|cannot|\w+n't")
_FILLER = re.compile(
    r"an?|the|please|thanks?|you|hi|hello|hey|sure|ok(ay)?|yes|yeah|just|kindly|i|i'd|i'm|am|is|it"
    r"|it's|my|me|to|for|of|would|could|can|like|want|need|that|this|there|so|well|and|now|help"
)
_MOST_WORDS = 2


def is_targeted_edit(change: Change, by_any_word: bool) -> bool:
    """The same sentence with another figure; with `by_any_word`, or with a word or two replaced."""
    if not isinstance(change.a, str) or not isinstance(change.b, str):
        return False
    sides = [{w for w in side if not _FILLER.fullmatch(w)} for side in changed_words([change])]
    likeness = fuzz.ratio(change.a, change.b)
    if likeness > 85 and all(any(map(_is_figure, side)) for side in sides):
        return True
    if not by_any_word or likeness < 50 or max(map(len, sides)) > _MOST_WORDS:
        return False
    return all(sides) or any(NEGATION.fullmatch(word) for side in sides for word in side)


def is_reshuffled(change: Change) -> bool:
    """Prose with the same words that matter, however they are arranged."""
    is_prose = all(isinstance(side, str) and " " in side for side in (change.a, change.b))
    return is_prose and all(_FILLER.fullmatch(w) for side in changed_words([change]) for w in side)


def _is_figure(word: str) -> bool:
    return not word.isalpha() and "'" not in word


Words = tuple[set[str], set[str]]


def changed_words(changes: Iterable[Change]) -> Words:
    """The words that only run a has, and those that only run b has."""
    only_a: set[str] = set()
    only_b: set[str] = set()
    for change in changes:
        first, second = words_in(change.a), words_in(change.b)
        only_a |= first - second
        only_b |= second - first
    return only_a, only_b


def distinctive(words: Words) -> Words:
    """Without flags and small numbers, which two unrelated values share by chance."""
    a, b = ({w for w in side if len(w) > 2 and w not in ("true", "false")} for side in words)
    return a, b
