"""See and answer the agent's socket calls, through seccomp's notifications (Linux 5.6 or later).

This is how agentrr learns of a port that nobody named beforehand. It is not what keeps the agent
in: a call that is missed here runs inside the namespace, where it reaches nothing.
"""

import ctypes
import fcntl
import ipaddress
import os
import re
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentrr.replay.network.launcher import SYSTEM_CALLS

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_CONTINUE = 1
_PIDFD_GETFD = 438
_LONGEST_ADDRESS = 128
_LIBC = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class SocketCall:
    """A call that connects or sends to an address."""

    thread: int
    descriptor: int
    is_connect: bool
    address: tuple[str, int] | str  # a host and a port, or the path of a Unix socket

    def borrow_socket(self) -> socket.socket:
        """The caller's own socket: what is done to this one is done to that."""
        status = Path(f"/proc/{self.thread}/status").read_bytes()
        (process,) = re.findall(rb"^Tgid:\s*(\d+)", status, re.MULTILINE)
        return socket.socket(fileno=copy_descriptor(int(process), self.descriptor))


def copy_descriptor(pid: int, descriptor: int) -> int:
    process = os.pidfd_open(pid)
    copied = int(_LIBC.syscall(_PIDFD_GETFD, process, descriptor, 0))
    os.close(process)
    if copied < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return copied


def answer_one(notifications: int, decide: Callable[[SocketCall], int | None]) -> None:
    """`decide` gives the call's errno, or 0 for success, or None to let the kernel run it."""
    notification = bytearray(_NOTIFICATION.size)
    with suppress(FileNotFoundError):  # the caller was interrupted, or has ended
        fcntl.ioctl(notifications, _RECEIVE, notification)
        ticket, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
        error = None
        try:
            with suppress(OSError, ValueError, OverflowError, struct.error):  # bad arguments
                call = _read_call(thread, number, arguments)
                error = decide(call) if call else None
        finally:
            flags = _CONTINUE if error is None else 0
            fcntl.ioctl(notifications, _SEND, _RESPONSE.pack(ticket, 0, -(error or 0), flags))


def _read_call(thread: int, number: int, arguments: list[int]) -> SocketCall | None:
    calls = SYSTEM_CALLS[os.uname().machine][2]
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        if number == calls["connect"]:
            place, size = arguments[1:3]
        elif number == calls["sendto"]:
            place, size = arguments[4:6]
        else:  # a message's header begins with its address
            place, size = struct.unpack("PI", os.pread(memory.fileno(), 12, arguments[1]))
        size = min(size & 0xFFFFFFFF, _LONGEST_ADDRESS)
        address = _address(os.pread(memory.fileno(), size, place)) if place else None
    return (
        SocketCall(thread, arguments[0], number == calls["connect"], address) if address else None
    )


def _address(data: bytes) -> tuple[str, int] | str | None:
    (family,), port = struct.unpack_from("H", data), int.from_bytes(data[2:4], "big")
    if family == socket.AF_INET:
        return socket.inet_ntoa(data[4:8]), port
    if family == socket.AF_INET6:
        address = ipaddress.IPv6Address(data[8:24])
        return str(address.ipv4_mapped or address), port
    return os.fsdecode(data[2:].partition(b"\0")[0]) if family == socket.AF_UNIX else None
