"""Whether a changed text only says the same thing another way. When unsure, it says no."""

import re
from collections.abc import Iterable

from agentrr.diff import vocabulary, weights
from agentrr.diff.fields import Change
from agentrr.text.words import hunks, likeness, value_words, word_list, words_in

Words = tuple[set[str], set[str]]  # run a's, and run b's
_DATE_LEAD = 60  # characters, from the words that announce a date to its last part


def is_targeted_edit(change: Change, by_any_word: bool) -> bool:
    """The same sentence with another figure; with `by_any_word`, or with a word or two replaced."""
    if not isinstance(change.a, str) or not isinstance(change.b, str):
        return False
    sides = [{w for w in side if w not in vocabulary.FILLER} for side in changed_words([change])]
    has_figures = all(any(map(_is_figure, side)) for side in sides)
    if has_figures and likeness(change.a, change.b) > weights.SAME_SENTENCE:
        return True
    if not by_any_word or max(map(len, sides)) > weights.EDITED_WORDS:
        return False
    is_negated = any(vocabulary.NEGATION.fullmatch(word) for side in sides for word in side)
    return (all(sides) or is_negated) and likeness(change.a, change.b) >= weights.SIMILAR_SENTENCE


def differs_in_filler(change: Change) -> bool:
    """Whether two sentences have the same words in the same order, but for "please" and such."""
    if not all(isinstance(side, str) and " " in side for side in (change.a, change.b)):
        return False
    a, b = (
        [w for w in word_list(side) if w not in vocabulary.FILLER] for side in (change.a, change.b)
    )
    return a == b


def differs_in_date(change: Change) -> bool:
    """Whether two texts differ only where they tell the current date or time."""
    if not isinstance(change.a, str) or not isinstance(change.b, str):
        return False
    if not vocabulary.TELLS_NOW.search(change.a):
        return False
    before = ""
    for same, old, new in hunks(change.a, change.b)[0][:-1]:
        before = (before + same)[-_DATE_LEAD:]
        words = re.findall(r"\d+|[^\W\d_]+", f"{old} {new}".lower())
        sentence = re.split(r"[.!?]\s|\n", before)[-1]
        if not vocabulary.TELLS_NOW.search(sentence) or not all(map(_is_of_clock, words)):
            return False
        before += old
    return True


def _is_of_clock(word: str) -> bool:
    """`t` and `z` stand in an ISO time, and `time` is the mask of a run's own."""
    return (
        word.isdigit()
        or word in ("t", "z", "time")
        or bool(vocabulary.CALENDAR_WORD.fullmatch(word))
    )


def is_edited_passage(change: Change) -> bool:
    """Whether one passage was revised, as against another passage being found."""
    return (
        is_targeted_edit(change, by_any_word=True)
        and len(word_list(change.b)) > weights.SHORT_WORDS
        and likeness(change.a, change.b) > weights.SAME_SENTENCE
    )


def _is_figure(word: str) -> bool:
    return not word.isalpha() and "'" not in word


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


def states_other_facts(change: Change) -> bool:
    """Whether a user's message has other figures or a negation, or was edited in a word or two."""
    if change.a is None or change.b is None or is_targeted_edit(change, by_any_word=True):
        return True
    words = value_words(change.a) ^ value_words(change.b)
    return any(_is_figure(word) or vocabulary.NEGATION.fullmatch(word) for word in words)
