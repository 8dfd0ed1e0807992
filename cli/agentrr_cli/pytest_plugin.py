"""Collect each case as a pytest test.

pytest loads this in every project that has agentrr installed, so it imports no more of agentrr.
Each case runs in a process of its own, which changes folder and takes signals as it needs to.
"""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("agentrr").addoption(
        "--agentrr",
        action="append",
        default=[],
        metavar="OPTIONS",
        help="options of `agentrr test` for each case, as in --agentrr=--allow-open",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "agentrr: a case that `agentrr test add` made")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "CaseFile | None":
    if file_path.name != "case.toml":
        return None
    # Other tools have files of this name too.
    is_case = b"[expect" in file_path.read_bytes() or file_path.with_name("run.yaml").exists()
    return CaseFile.from_parent(parent, path=file_path) if is_case else None


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        item = CaseItem.from_parent(self, name=self.path.parent.name)
        item.add_marker("agentrr")
        yield item


class CaseItem(pytest.Item):
    def runtest(self) -> None:
        from xml.etree import ElementTree

        words = [word for text in self.config.getoption("agentrr") for word in shlex.split(text)]
        with TemporaryDirectory(prefix="agentrr-pytest-") as folder:
            results = Path(folder, "results.xml")
            test = ["test", str(self.path), f"--junit={results}", *words]
            done = subprocess.run(
                [sys.executable, "-m", "agentrr_cli", *test],
                cwd=self.config.invocation_params.dir,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            if done.returncode or not results.exists():
                pytest.fail(done.stdout + done.stderr, pytrace=False)
            still_open = ElementTree.parse(results).find(".//skipped")
        self.add_report_section("call", "agentrr", done.stdout + done.stderr)
        if still_open is not None:
            pytest.xfail(f"still open: {still_open.get('message')}")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"case {self.name}"
