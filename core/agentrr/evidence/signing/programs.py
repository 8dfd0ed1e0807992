"""Run ssh-keygen and openssl. Keys and certificates are left to them, as auditors trust them."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agentrr.errors import AgentrrError
from agentrr.text.decoding import lossy_text

_PACKAGES = {"ssh-keygen": "OpenSSH 8.9 or later", "openssl": "OpenSSL 3"}
_TIMEOUT_SECONDS = 60


class Refused(Exception):
    """A program failed, or rejected its input. The message is the reason."""


@contextmanager
def temporary_file(name: str, data: bytes) -> Iterator[str]:
    """The path of a file in a private folder, for input that a program takes only as a file."""
    with tempfile.TemporaryDirectory(prefix="agentrr-") as folder:
        Path(folder, name).write_bytes(data)
        yield os.path.join(folder, name)


def run(*words: str, stdin: bytes | None = b"") -> bytes:
    """What the program prints. With no `stdin` it may ask for a passphrase or a touch."""
    if not shutil.which(words[0]):
        raise AgentrrError(f"{words[0]} is needed for this; install {_PACKAGES[words[0]]}")
    may_ask = stdin is None
    try:
        done = subprocess.run(
            words,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=None if may_ask and os.isatty(2) else subprocess.PIPE,
            env=os.environ | {"TZ": "UTC", "LC_ALL": "C"},
            timeout=None if may_ask else _TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Refused(f"{words[0]} did not finish") from None
    if done.returncode:
        raise Refused(lossy_text(done.stderr or b"").strip())
    return done.stdout
