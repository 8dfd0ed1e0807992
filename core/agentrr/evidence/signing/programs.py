"""Keys and certificates are left to ssh-keygen and openssl, which an auditor trusts already."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agentrr.errors import AgentrrError

_PACKAGES = {"ssh-keygen": "OpenSSH 8.9 or later", "openssl": "OpenSSL 3"}
_PATIENCE = 60


class Refused(Exception):
    """The program ran, and said no. The message is its reason."""


@dataclass(frozen=True)
class Workbench:
    """A private folder for what a program takes only as a file."""

    folder: Path

    def file(self, name: str, data: bytes) -> str:
        (self.folder / name).write_bytes(data)
        return str(self.folder / name)


@contextmanager
def workbench() -> Iterator[Workbench]:
    with tempfile.TemporaryDirectory(prefix="agentrr-") as folder:
        yield Workbench(Path(folder))


def is_installed(program: str) -> bool:
    return shutil.which(program) is not None


def run(*words: str, stdin: bytes | None = b"") -> bytes:
    """What the program prints. With no `stdin` it may ask for a passphrase or a touch."""
    if not is_installed(words[0]):
        raise AgentrrError(f"{words[0]} is needed for this; install {_PACKAGES[words[0]]}")
    may_ask = stdin is None
    try:
        done = subprocess.run(
            words,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=None if may_ask and os.isatty(2) else subprocess.PIPE,
            env=os.environ | {"TZ": "UTC", "LC_ALL": "C"},
            timeout=None if may_ask else _PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise Refused(f"{words[0]} did not finish") from None
    if done.returncode:
        raise Refused((done.stderr or b"").decode(errors="replace").strip())
    return done.stdout
