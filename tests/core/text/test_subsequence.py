import random
from itertools import pairwise

import pytest
from rapidfuzz import fuzz
from rapidfuzz.distance import LCSseq

from agentrr.text.subsequence import common_subsequence
from agentrr.text.words import likeness

SIZE = 12_000  # too long to be matched whole


def drawn(seed, kinds, size=SIZE):
    return random.Random(seed).choices(range(kinds), k=size)


def edited(items, every):
    return [-1 - at if at % every == 0 else item for at, item in enumerate(items) if at % 701]


TEXT, CYCLE = drawn(1, 2000), [at % 7 for at in range(SIZE)]
PAIRS = {
    "scattered edits": (TEXT, edited(TEXT, 200)),
    "long insertion": (TEXT, edited(TEXT[:4000] + drawn(2, 2000, 9000) + TEXT[4000:], 200)),
    "insertion amid dense edits": (range(SIZE), drawn(2, 1, 5000) + edited(range(SIZE), 3)),
    "moved passage": (TEXT, TEXT[3000:] + TEXT[:3000]),
    "nothing unique": (CYCLE, edited(CYCLE, 200)),
    "a rare item moved": ([*CYCLE[:70], 9, *CYCLE[70:]], [*CYCLE[:-70], 9, *CYCLE[-70:]]),
    "two letters": (drawn(3, 2), edited(drawn(3, 2), 50)),
    "nothing shared": (TEXT, [-1 - item for item in TEXT]),
}


@pytest.mark.parametrize("name", PAIRS)
def test_long_sequences_are_matched_nearly_as_well_as_can_be(name):
    for a, b in (PAIRS[name], PAIRS[name][::-1]):
        pairs = common_subsequence(a, b)
        assert all(a[i] == b[j] for i, j in pairs)
        assert all(i < k and j < m for (i, j), (k, m) in pairwise(pairs))
        assert len(pairs) >= 0.999 * LCSseq.similarity(list(a), list(b))


@pytest.mark.parametrize("space", [" ", ""])
def test_long_texts_are_as_alike_as_letter_by_letter(space):
    a, b = (space.join(f"w{abs(n)}" for n in side[:6000]) for side in PAIRS["scattered edits"])
    assert likeness(a, b) == pytest.approx(fuzz.ratio(a, b), abs=0.5)
