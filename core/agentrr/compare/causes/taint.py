"""Follow changed words from the difference that brought them in to the later ones that use them."""

from collections.abc import Iterator

from agentrr.compare.differences import NO_ORIGINS, OriginSet
from agentrr.diff import weights
from agentrr.diff.fields import Change
from agentrr.diff.wording import Words, changed_words
from agentrr.text.words import hunks, words_in


class TaintIndex:
    """For each run, the origins that each of its changed words came in with."""

    def __init__(self) -> None:
        self._origins: tuple[dict[str, OriginSet], dict[str, OriginSet]] = {}, {}

    def add(self, words: Words, origins: OriginSet) -> None:
        for index, side in zip(self._origins, words, strict=True):
            for word in side:
                index[word] = index.get(word, NO_ORIGINS) | origins

    def explaining(self, words: Words) -> OriginSet:
        """The origins that most of these words came from; none if most are new."""
        hits = [origins for _, origins in self._hits(words)]
        is_explained = len(hits) >= weights.INHERITED_SHARE * (len(words[0]) + len(words[1]))
        return OriginSet.union(hits) if is_explained else NO_ORIGINS

    def quoted(self, words: Words) -> OriginSet:
        """The origins of any number or long word among these."""
        hits = self._hits(words)
        return OriginSet.union(found for word, found in hits if len(word) > 7 or not word.isalpha())

    def split(self, change: Change, is_related: bool) -> tuple[OriginSet, Change | None]:
        """The origins that a change came from, and the part of it that they do not explain.

        One or two shared words are chance, unless the text `is_related` to an earlier one anyway.
        """
        words = changed_words([change])
        origins = self.explaining(words)
        if not isinstance(change.a, str) or not isinstance(change.b, str):
            return origins, None if origins else change
        known = [side & index.keys() for index, side in zip(self._origins, words, strict=True)]
        if not origins and sum(map(len, known)) < (1 if is_related else 3):
            return NO_ORIGINS, change
        if (known[0], known[1]) == words:
            return origins, None
        rest_a = rest_b = ""
        for same, old, new in hunks(change.a, change.b)[0]:
            edited = [words_in(text) & side for text, side in zip((old, new), words, strict=True)]
            is_new = any(edited) and not (edited[0] & known[0] or edited[1] & known[1])
            is_count = all(word.isdigit() and len(word) < 3 for side in edited for word in side)
            rest_a += same + (old if is_new and not is_count else new)
            rest_b += same + new
        origins = origins or OriginSet.union(found for _, found in self._hits(words))
        return origins, None if rest_a == rest_b else Change(change.path, rest_a, rest_b)

    def _hits(self, words: Words) -> Iterator[tuple[str, OriginSet]]:
        for index, side in zip(self._origins, words, strict=True):
            yield from ((word, index[word]) for word in side if word in index)
