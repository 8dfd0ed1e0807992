"""The phrase that best tells the texts of bad runs from those of good ones."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from agentrr.decision.identity import IDENTIFIER
from agentrr.diff.noise import MASK_MARK
from agentrr.diff.vocabulary import DATE_WORD
from agentrr.text.words import word_list

# Sentences as lower-case words, each with a space before and after it.
Sentences: TypeAlias = tuple[str, ...]

_LONGEST_TEXT = 20_000
SAMPLE = 100  # texts a side from which phrases are drawn
_SEED_WORDS, _MOST_WORDS = 3, 16
# No phrase runs across these. Who the customer is, and what day it is, are not wording.
_BREAK = re.compile(rf"[.!?;](?=\s|$)|[\n\u3002\uff01\uff1f]|{IDENTIFIER}|(?i:{DATE_WORD.pattern})")
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff])")


class Phrase(NamedTuple):
    words: str
    is_in_bad: bool  # or else the good runs have it, and the bad ones lack it
    tries: int  # how many phrases it was chosen from

    def is_in(self, text: Sentences) -> bool:
        spaced = f" {self.words} "
        return any(spaced in sentence for sentence in text)


def words_of(text: str) -> str:
    """A text has a phrase if this holds it, with a space on either side."""
    return f" {' '.join(word_list(_spaced(text)))} "


def _spaced(text: str) -> str:
    text = text[:_LONGEST_TEXT]
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", MASK_MARK.sub("\n", text))


@lru_cache(maxsize=4096)
def _sentences(text: str) -> Sentences:
    parts = map(word_list, filter(None, _BREAK.split(_spaced(text))))
    return tuple(f" {' '.join(words)} " for words in parts if words)


def best_phrases(good: Sequence[str], bad: Sequence[str]) -> Iterator[Phrase]:
    """The one that bad runs have most, against good runs, and the one that they most lack."""
    samples = [list(map(_sentences, texts)) for texts in (good, bad)]
    in_good, in_bad = map(_counts, samples)
    seen = in_good + in_bad
    leads = {
        words: in_bad[words] / len(samples[1]) - in_good[words] / len(samples[0])
        for words, count in seen.items()
        if 1 < count < len(samples[0]) + len(samples[1])
    }
    for is_in_bad, sign in ((True, 1), (False, -1)) if leads else ():
        words = max(leads, key=lambda words: (sign * leads[words], len(words), words))
        if sign * leads[words] > 0:
            seed = Phrase(words, is_in_bad, len(leads))
            yield _extended(seed, [text for text in samples[is_in_bad] if seed.is_in(text)])


def _counts(texts: Sequence[Sentences]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for text, times in Counter(texts).items():
        phrases = {
            " ".join(words[at : at + length])
            for words in map(str.split, text)
            for length in range(1, _SEED_WORDS + 1)
            for at in range(len(words) - length + 1)
        }
        for phrase in phrases:
            counts[phrase] += times
    return counts


def _extended(seed: Phrase, texts: Sequence[Sentences]) -> Phrase:
    """With the words around it that all these texts share, so that a reader can place it."""
    sentence = next(sentence for sentence in texts[0] if seed.is_in((sentence,)))
    before, _, after = sentence.partition(f" {seed.words} ")
    phrase = seed
    for words, form in ((after.split(), "{0} {1}"), (before.split()[::-1], "{1} {0}")):
        for word in words:
            longer = phrase._replace(words=form.format(phrase.words, word))
            if longer.words.count(" ") >= _MOST_WORDS or not all(map(longer.is_in, texts)):
                break
            phrase = longer
    return phrase
