"""The differences found so far, and the words by which one can be traced into another."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from agentrr.compare.align.pairs import StepPair
from agentrr.compare.differences import Cause, Difference, Weight
from agentrr.diff.fields import Change
from agentrr.diff.wording import Words, changed_words
from agentrr.text.jsontext import dumps
from agentrr.text.words import hunks, words_in

_MOSTLY = 0.6


def telling(words: Words) -> Words:
    """Without flags and small numbers, which two unrelated values share by chance."""
    first, second = ({w for w in own if len(w) > 2 and w not in ("true", "false")} for own in words)
    return first, second


class TaintIndex:
    """For each run, the origins that each word came in with."""

    def __init__(self) -> None:
        self._origins: Sequence[dict[str, int]] = defaultdict(int), defaultdict(int)

    def add(self, words: Words, origins: int) -> None:
        for table, own in zip(self._origins, words, strict=True):
            for word in own:
                table[word] |= origins

    def _hits(self, words: Words) -> Iterator[tuple[str, int]]:
        for table, own in zip(self._origins, words, strict=True):
            yield from ((word, table[word]) for word in own if word in table)

    def explaining(self, words: Words) -> int:
        """The origins that most of these words came from; none if most are new."""
        hits = [origins for _, origins in self._hits(words)]
        return _union(hits) if len(hits) >= _MOSTLY * (len(words[0]) + len(words[1])) else 0

    def split(self, change: Change, is_related: bool) -> tuple[int, Change | None]:
        """The origins that a change came from, and what is left of it that they do not explain.

        One shared word is chance, unless the text `is_related` to an earlier one anyway.
        """
        words = changed_words([change])
        origins = self.explaining(words)
        if not isinstance(change.a, str) or not isinstance(change.b, str):
            return origins, None if origins else change
        known = [own & table.keys() for table, own in zip(self._origins, words, strict=True)]
        if not origins and sum(map(len, known)) < (1 if is_related else 3):
            return 0, change
        if (known[0], known[1]) == words:
            return origins, None
        rest_a = rest_b = ""
        for same, old, new in hunks(change.a, change.b)[0]:
            sides = [words_in(text) & own for text, own in zip((old, new), words, strict=True)]
            is_new = any(sides) and not (sides[0] & known[0] or sides[1] & known[1])
            is_count = all(word.isdigit() and len(word) < 3 for own in sides for word in own)
            rest_a += same + (old if is_new and not is_count else new)
            rest_b += same + new
        origins = origins or _union(found for _, found in self._hits(words))
        return origins, None if rest_a == rest_b else Change(change.path, rest_a, rest_b)

    def quoted(self, words: Words) -> int:
        """The origins of any number or long word among these."""
        return _union(
            found for word, found in self._hits(words) if len(word) > 7 or not word.isalpha()
        )


def _last_name(change: Change) -> str | None:
    """A message's place in the history shifts from request to request, so indexes are left out."""
    return next((key for key in reversed(change.path) if isinstance(key, str)), None)


def _union(masks: Iterable[int]) -> int:
    union = 0
    for mask in masks:
        union |= mask
    return union


class DifferenceLog:
    def __init__(self) -> None:
        self.differences: list[Difference] = []
        self.origins: list[Difference] = []
        self.seen = TaintIndex()  # in any difference
        self.written = (
            TaintIndex()
        )  # in what a step was told to do, which a later result may reflect
        self.quoted = 0  # origins whose values turn up in what the model said later
        self.before_write = 0  # origins that led to another write
        self._at_least = dict.fromkeys(Weight, 0)
        self._by_row: dict[StepPair | None, list[Difference]] = defaultdict(list)
        self._known: dict[str, int] = {}

    def at_least(self, weight: Weight) -> int:
        return self._at_least[weight]

    def at(self, row: StepPair | None) -> list[Difference]:
        return self._by_row.get(row, [])

    def among(self, origins: int) -> list[Difference]:
        return [origin for origin in self.origins if origin.origins & origins]

    def enter(
        self, difference: Difference, cause: Cause, explained_by: int, once: bool = False
    ) -> int:
        """Enter it as an effect of `explained_by`, or else as an origin. Returns its origins.

        With `once`, a change that every request repeats is entered only the first time.
        """
        if once:
            marks = [dumps((_last_name(c), c.a, c.b)) for c in difference.changes]
            known = _union(self._known.get(mark, 0) for mark in marks)
            fresh = [
                c
                for c, mark in zip(difference.changes, marks, strict=True)
                if mark not in self._known
            ]
            if not fresh:
                return known
            difference.changes = fresh
            origins = self.enter(difference, cause, explained_by)
            self._known |= {mark: origins for mark in marks if mark not in self._known}
            return known | origins
        difference.origins = explained_by or 1 << len(self.origins)
        if not explained_by:
            difference.cause = cause
            self.origins.append(difference)
            self._raise_to(difference.weight, difference.origins)
        self.differences.append(difference)
        self._by_row[difference.row].append(difference)
        self.seen.add(changed_words(difference.changes), difference.origins)
        return difference.origins

    def pass_on(self, origins: int, weight: Weight = Weight.MINOR) -> None:
        """Wording stops being harmless once it reaches a tool or another agent."""
        if origins and not origins & self._at_least[weight]:
            latest = self.origins[origins.bit_length() - 1]
            latest.weight = weight
            latest.note = re.sub(
                "wording only.*", "other wording, which was passed on", latest.note
            )
            self._raise_to(weight, latest.origins)

    def _raise_to(self, weight: Weight, origins: int) -> None:
        for lesser in Weight:
            if lesser <= weight:
                self._at_least[lesser] |= origins
