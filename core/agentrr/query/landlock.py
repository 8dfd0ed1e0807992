"""Have the Linux kernel refuse one thread's writes to files, and those of the threads it starts.

DuckDB has no setting for this: a path that it may read, it may also write.
"""

import ctypes
import os
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on x86, Arm and RISC-V
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
# By the version that brought them: write, remove and create; move between folders; truncate.
_WRITE_RIGHTS = {1: 0x1FF2, 2: 0x2000, 3: 0x4000}


def version() -> int:
    """The kernel's version of Landlock, or 0 if it has none or this process may not use it."""
    if sys.platform != "linux":
        return 0
    try:
        return _call("syscall", _CREATE_RULESET, 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def forbid_writes(except_in: str) -> None:
    """For the rest of the calling thread's life. Does nothing where there is no Landlock."""
    supported = version()
    rights = sum(bits for since, bits in _WRITE_RIGHTS.items() if since <= supported)
    if not rights:
        return
    folder = os.open(except_in, os.O_RDONLY)
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    try:
        _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, folder), 0)
        _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        _call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
        os.close(folder)


def _call(function: str, *arguments: int | bytes) -> int:
    words = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
