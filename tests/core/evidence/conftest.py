import pytest


@pytest.fixture(autouse=True)
def _always(no_user_settings):
    """No test here sees the user's trusted keys, SSH agent or proxy."""
