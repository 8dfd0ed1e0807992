import pytest
from hypothesis import HealthCheck, settings

from driver import Agentrr

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def agentrr(tmp_path, monkeypatch):
    """The command, in an empty folder that is also the current one."""
    monkeypatch.chdir(tmp_path)
    for variable in ("AGENTRR_STORE", "AGENTRR_CONFIG", "COLUMNS"):
        monkeypatch.delenv(variable, raising=False)
    return Agentrr()
