import zipfile
from unittest import mock

import pytest

from agentrr.ingest import archives


@pytest.mark.parametrize(
    ("limits", "named"),
    [
        ({"_MAX_MEMBERS": 4}, "the limit of 4 files"),
        ({"_ALWAYS_ALLOWED": 4500, "_RATIO": 1}, "5,000 bytes or more, beyond the limit of 4,500"),
    ],
)
def test_a_zip_is_refused_by_a_named_limit_before_anything_is_unpacked(agentrr, limits, named):
    with zipfile.ZipFile("logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(5):
            archive.writestr(f"{number}.jsonl", " " * 1000)
    with mock.patch.multiple(archives, _copy=(copy := mock.Mock()), **limits):
        assert named in agentrr("ingest", "logs.zip", code=2).err
    copy.assert_not_called()
