"""Each pattern is reached through its clues."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrr.text.secrets import PATTERNS, find_credentials


@pytest.mark.parametrize("kind", PATTERNS)
@settings(max_examples=25)
@given(data=st.data())
def test_any_match_is_found(kind, data):
    secret = data.draw(st.from_regex(PATTERNS[kind].encode(), fullmatch=True))
    assert (kind, 5) in find_credentials(b"key: %b " % secret)
