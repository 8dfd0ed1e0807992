"""A real Dask scheduler and workers on 127.0.0.1, from an environment of their own."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache

from support.driver import ROOT, Result

_LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@cache
def python():
    """Dask and pandas stay out of the main environment, where they would slow every import."""
    folder = ROOT / ".venv-cluster"
    installed, project = folder / ".installed", (ROOT / "pyproject.toml").read_text()
    if not installed.exists() or installed.read_text() != project:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [folder / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*install, "--editable", f"{ROOT}[cluster]", "pandas"], check=True)
        installed.write_text(project)
    return folder / "bin" / "python"


def start(*words):
    command = [python(), "-m", "agentrr_cli", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def result_of(process, code):
    try:
        out, err = process.communicate(timeout=180)
    finally:
        process.kill()
    return Result(process.returncode, out, err).expect(code)


def agentrr_with_dask(*words, code=0):
    return result_of(start(*words), code)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start_scheduler(self):
        contact = self.folder / "scheduler.json"
        self.scheduler = self._dask("scheduler", "--port", "0", "--scheduler-file", contact)
        wait_for(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]

    def add_workers(self, count=1, preload=""):
        """Each runs `preload` first. With no nanny, one that dies stays dead."""
        script = self.folder / f"preload{len(self.processes)}.py"
        script.write_text(preload)
        words = self.address, "--no-nanny", "--nthreads", "1", "--preload", script
        workers = [self._dask("worker", *words) for _ in range(count)]
        for worker in workers:
            wait_for(lambda log=worker.log: "Registered to" in log.read_text())
        return workers

    def _dask(self, role, *words):
        log = self.folder / f"{role}{len(self.processes)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [python(), "-m", "dask", role, *_LOCAL, *words],
                cwd=self.folder,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)},
                stdout=file,
                stderr=file,
            )
        process.log = log
        self.processes.append(process)
        return process


@contextmanager
def running_cluster(folder):
    cluster = Cluster(folder)
    try:
        cluster.start_scheduler()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
