"""SSH signatures, through `ssh-keygen -Y`. agentrr never reads a key."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from agentrr.errors import AgentrrError
from agentrr.evidence.signing.programs import Refused, run, temporary_file
from agentrr.text.decoding import lossy_text

NAMESPACE = "agentrr-seal"
_KEY = re.compile(r" with (\S+) key (\S+)\s*\Z")


def sign(seal: bytes, key: Path) -> bytes:
    if not key.is_file():
        raise AgentrrError(f"--key {key}: no such file")
    with temporary_file("seal.txt", seal) as path:
        options = "-q", "-n", NAMESPACE, "-f", str(key.absolute())
        try:
            run("ssh-keygen", "-Y", "sign", *options, path, stdin=None)
        except Refused as refusal:
            reason = str(refusal).rpartition("\n")[2] or "see its message above"
            raise AgentrrError(f"ssh-keygen could not sign with {key}: {reason}") from None
        return Path(f"{path}.sig").read_bytes()


def key_of(signature: bytes, seal: bytes) -> str | None:
    """The type and fingerprint of whatever key made the signature. None if it does not fit."""
    with temporary_file("seal.sig", signature) as path, suppress(Refused):
        out = run("ssh-keygen", "-Y", "check-novalidate", "-n", NAMESPACE, "-s", path, stdin=seal)
        found = _KEY.search(lossy_text(out))
        return f"{found[1]} {found[2]}" if found else "unknown"
    return None


def signers_of(signature: bytes, seal: bytes, signers: Path, when: datetime | None) -> list[str]:
    """The names that `signers` allows the key at that time, or now. Raises Refused if none."""
    with temporary_file("seal.sig", signature) as path:
        options = ["-f", str(signers.absolute()), "-s", path]
        if when is not None:
            options.append(f"-Overify-time={when:%Y%m%d%H%M%S}")
        names, reason = [], "its key is not among the signers"
        try:
            listed = lossy_text(run("ssh-keygen", "-Y", "find-principals", *options))
        except Refused as refusal:
            listed, reason = "", _key_problem(refusal) or reason
        for name in filter(None, listed.split("\n")):
            try:
                run("ssh-keygen", "-Y", "verify", *options, "-n", NAMESPACE, "-I", name, stdin=seal)
                names.append(name)
            except Refused as refusal:
                reason = _key_problem(refusal) or reason
    if not names:
        raise Refused(reason)
    return names


def _key_problem(refusal: Refused) -> str | None:
    """ssh-keygen's reason, where a line of the signers names the key but does not allow it."""
    found = re.search(r":\d+: ((?:key|certificate) .*)", str(refusal))
    return found[1].strip() if found else None
