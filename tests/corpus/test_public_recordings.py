"""Other people's HAR files and vcrpy cassettes."""

import pytest

from support.corpus import PUBLIC, public_files
from support.sdks import assert_served_in_every_form

RECORDINGS = [path for folder in ("vcr", "har") for path in sorted((PUBLIC / folder).glob("*"))]


def test_they_have_their_stated_counts(agentrr):
    rows = public_files("har", "vcr")
    assert len(rows) == 12
    for row in rows:
        report = agentrr.json("ingest", PUBLIC / row["file"])
        assert (report["llm_calls"], report["rejected"]) == (int(row["llm_calls"]), 0)


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_each_is_served_byte_for_byte_and_in_every_other_form(agentrr, path):
    assert_served_in_every_form(path)
