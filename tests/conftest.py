import functools
import shutil
from contextlib import chdir

import pytest
import typer
from hypothesis import HealthCheck, settings

from agentrr.process import allow_deep_json
from agentrr_cli import main
from support.driver import ROOT, Agentrr, needs_programs
from support.signed_bundles import ingest_loans

pytest_plugins = ["support.platforms", "support.signing_fixtures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
allow_deep_json()  # as `main` does, for the tests that call core directly

# The application, and Typer's parser for it, would be built anew for each call.
main.application = functools.cache(main.application)
typer.main.get_command = functools.cache(typer.main.get_command)

PROGRAMS = {
    ROOT / "tests/cli/test_report.py": ("ssh-keygen", "openssl"),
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


@pytest.fixture(scope="session")
def loan_bundle(tmp_path_factory):
    """A bundle of five loan runs, in a store that has their logs beside it. Do not change it."""
    with chdir(tmp_path_factory.mktemp("loans")):
        return ingest_loans(Agentrr(), "--store", ".agentrr").absolute()


@pytest.fixture
def bundle(agentrr, loan_bundle):
    """A copy of that store and its logs in the current folder. Returns the bundle's path."""
    folder = loan_bundle.parents[1]
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    return loan_bundle.relative_to(folder)
