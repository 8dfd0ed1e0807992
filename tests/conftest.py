import functools

import pytest
import typer
from hypothesis import HealthCheck, settings

from agentrr_cli import main
from support.driver import ROOT, Agentrr, needs_programs

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The application, and Typer's parser for it, would be built anew for each call.
main.application = functools.cache(main.application)
typer.main.get_command = functools.cache(typer.main.get_command)

PROGRAMS = {
    ROOT / "tests/core/evidence": ("ssh-keygen", "openssl", "unzip", "sha256sum"),
    ROOT / "tests/e2e/test_recipes.py": ("jq",),
}


def pytest_collection_modifyitems(items):
    for place, programs in PROGRAMS.items():
        mark = needs_programs(*programs)
        for item in items:
            if item.path.is_relative_to(place):
                item.add_marker(mark)


@pytest.fixture
def agentrr(tmp_path, monkeypatch):
    """The command, in an empty folder that is also the current one."""
    monkeypatch.chdir(tmp_path)
    for variable in ("AGENTRR_STORE", "AGENTRR_CONFIG", "COLUMNS"):
        monkeypatch.delenv(variable, raising=False)
    return Agentrr()
