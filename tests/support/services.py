"""The agents of the corpus, and the mock on 127.0.0.1 that plays their models and their shop."""

import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from support.corpus import CORPUS
from support.environments import node_modules_of, python_with

SERVICES = CORPUS / "services"
WRITTEN_ADDRESS = "127.0.0.1:18731"  # of the mock, in the services' settings
# The stacks whose pins agree, and which therefore share an environment.
TOGETHER = "langgraph-service", "langgraph-rag", "agents-sdk-handoff", "agents-sdk-cents", "litellm"


class Mock(NamedTuple):
    address: str
    log: Path

    def hits(self):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [line.strip() for line in lines]


@pytest.fixture
def mock(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    command = [sys.executable, "-B", SERVICES / "common/mock.py", str(port), tmp_path / "mock"]
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex((host, port)) == 0:
                        break
                time.sleep(0.05)
            assert process.poll() is None
            yield Mock(f"{host}:{port}", tmp_path / "mock/hits.log")
        finally:
            process.terminate()


@pytest.fixture
def service(agentrr, mock, monkeypatch, tmp_path):
    """Enter a copy of a service, with its variables set. Returns the program that runs it."""

    def enter(name):
        for folder in ("common", name):
            shutil.copytree(SERVICES / folder, folder, copy_function=shutil.copyfile)
        for settings in (Path("common/env.sh"), *Path(name).glob("config.yaml")):
            settings.write_text(settings.read_text().replace(WRITTEN_ADDRESS, mock.address))
        sourced = subprocess.check_output(["bash", "-c", ". common/env.sh; env -0"], text=True)
        for line in filter(None, sourced.split("\0")):
            monkeypatch.setenv(*line.split("=", 1))
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")  # the stacks would compile on every start
        monkeypatch.setenv("DB", str(tmp_path / "state.db"))
        monkeypatch.chdir(name)
        if Path("package.json").exists():
            Path("node_modules").symlink_to(node_modules_of(SERVICES / name / "package.json"))
            return "node_modules/.bin/tsx"
        stacks = TOGETHER if name in TOGETHER else [name]
        return python_with(*(SERVICES / stack / "requirements.txt" for stack in stacks))

    return enter
