from pathlib import Path

import pytest

from support.corpus import CORPUS
from support.services import mock, service  # noqa: F401

REASON = "needs other people's files, from ../shared/corpus"


def pytest_collection_modifyitems(items):
    if not CORPUS.is_dir():
        for item in items:
            if item.path.is_relative_to(Path(__file__).parent):
                # First, so that this is also the reason shown for an empty list of files.
                item.add_marker(pytest.mark.skip(REASON), append=False)
