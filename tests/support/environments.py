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
_VENV = [sys.executable, "-m", "venv", "."]
_PIP_INSTALL = ["bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
_NPM_INSTALL = [
    "npm",
    "install",
    "--prefix",
    ".",
    "--no-audit",
    "--no-fund",
    "--no-update-notifier",
]


def _installed(name, commands):
    """A folder in the cache, in which the commands have run to their end."""
    folder = CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    # Not `.lock`, which uv takes in an environment, and would wait five minutes for.
    with (folder / ".installing").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".installed").exists():
            for command in commands:
                subprocess.run(command, cwd=folder, check=True)
            (folder / ".installed").touch()
    return folder


def _key(files):
    return hashlib.sha256(
        b"".join([sys.version.encode(), *map(Path.read_bytes, files)])
    ).hexdigest()[:12]


def frameworks_python():
    """The Python that has every agent framework. Other pins give another environment."""
    pins = FIXTURES / "capture" / "requirements.txt"
    commands = _VENV, [*_PIP_INSTALL, "-r", pins]
    return _installed(f"frameworks-{_key([pins])}", commands) / "bin" / "python"


def python_with(*requirements):
    """A Python that meets all of these requirement files. uv installs large stacks in seconds."""
    listed = [word for file in requirements for word in ("-r", file)]
    install = ["bin/uv", "pip", "install", "--quiet", "--system-certs", "-p", "bin/python", *listed]
    commands = _VENV, [*_PIP_INSTALL, "uv"], install
    return _installed(f"python-{_key(requirements)}", commands) / "bin" / "python"


def node_modules(package):
    return _installed(f"node-{package}", [[*_NPM_INSTALL, package]]) / "node_modules"


def node_modules_of(manifest):
    """The dependencies of a package.json."""
    commands = ["cp", manifest, "package.json"], _NPM_INSTALL
    return _installed(f"node-{_key([manifest])}", commands) / "node_modules"


def conda_programs(*packages):
    """The `bin` of an environment from conda-forge."""
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", "./env"]
    command = [*create, "--override-channels", "--channel", "conda-forge", *packages]
    return _installed(f"conda-{'-'.join(packages)}", [command]) / "env" / "bin"
