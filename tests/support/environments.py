"""Other people's packages for the heavy tests, installed once for every checkout on a machine."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

from support.driver import FIXTURES

# Read on import, because tests move HOME.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "agentrr-tests")


def _installed(name, commands):
    """A folder in the cache, in which the commands have run to their end."""
    folder = CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".installed").exists():
            for command in commands:
                subprocess.run(command, cwd=folder, check=True)
            (folder / ".installed").touch()
    return folder


def frameworks_python():
    """The Python that has every agent framework. Other pins give another environment."""
    pins = FIXTURES / "capture" / "requirements.txt"
    key = hashlib.sha256(sys.version.encode() + pins.read_bytes()).hexdigest()[:12]
    install = ["bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    commands = [sys.executable, "-m", "venv", "."], [*install, "-r", pins]
    return _installed(f"frameworks-{key}", commands) / "bin" / "python"


def node_modules(package):
    quiet = "--no-audit", "--no-fund", "--no-update-notifier"
    install = ["npm", "install", "--prefix", ".", *quiet, package]
    return _installed(f"node-{package}", [install]) / "node_modules"
