"""A script that enters a network of its own, lends agentrr its sockets, and becomes the agent.

It runs in a bare interpreter and imports little, because every trial waits for it. Its arguments
are a socket to agentrr, the server's port, and a folder of files to put over those in /etc.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import errno
import fcntl
import marshal
import os
import struct
import sys

# By machine: its AUDIT_ARCH, the number of seccomp(), and the calls that name an address.
SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 317, {"connect": 42, "sendto": 44, "sendmsg": 46, "sendmmsg": 307}),
    "aarch64": (0xC00000B7, 277, {"connect": 203, "sendto": 206, "sendmsg": 211, "sendmmsg": 269}),
}
HOST = "127.0.0.1"
BACKLOG = 1024
MESSAGE_SIZE = 4096

_CLONE_NEWNS, _CLONE_NEWUSER, _CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 1
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000


def _checked(result: int, what: str) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)
    return result


def _unshare(libc: ctypes.CDLL) -> None:
    uid, gid, flags = os.geteuid(), os.getegid(), _CLONE_NEWNET | _CLONE_NEWNS
    # In a user namespace, root would lose the right to read other users' files.
    if uid == 0 and libc.unshare(flags) == 0:
        return
    _checked(libc.unshare(flags | _CLONE_NEWUSER), "unshare")
    maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())


def _mount_files(libc: ctypes.CDLL, folder: str) -> None:
    def mount(source: str, target: str, flags: int) -> None:
        paths = os.fsencode(source), os.fsencode(target)
        _checked(libc.mount(*paths, None, ctypes.c_ulong(flags), None), f"mount {target}")

    mount("none", "/", _MS_REC | _MS_SLAVE)  # or the mounts below would show on the host
    for name in os.listdir(folder):
        if os.path.exists(f"/etc/{name}"):
            mount(f"{folder}/{name}", f"/etc/{name}", _MS_BIND)


def _open_sockets(port: int) -> list[_socket.socket]:
    """The server's listener, the DNS server's socket, and one for all other datagrams."""
    listener = _socket.socket()
    dns, datagrams = (_socket.socket(type=_socket.SOCK_DGRAM) for _ in range(2))
    fcntl.ioctl(dns.fileno(), _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    # With no address but 127.0.0.1, glibc's AI_ADDRCONFIG takes IPv4 to be missing.
    alias = struct.pack("16sH2x4s16x", b"lo:1", _socket.AF_INET, _socket.inet_aton("127.0.0.2"))
    fcntl.ioctl(dns.fileno(), _SIOCSIFADDR, alias)
    listener.bind((HOST, port))
    listener.listen(BACKLOG)
    dns.bind((HOST, 53))
    datagrams.bind(listener.getsockname())
    return [listener, dns, datagrams]


def _watch_addresses(libc: ctypes.CDLL) -> int:
    """Have each call that names an address wait for agentrr. Returns where they are announced."""
    architecture, seccomp, calls = SYSTEM_CALLS[os.uname().machine]
    # A jump gives the number of instructions to skip if the values are equal, and if they are not.
    program = [
        (_LOAD, 0, 0, 4),
        (_JUMP_IF_EQUAL, 0, 8, architecture),
        (_LOAD, 0, 0, 0),
        (_JUMP_IF_EQUAL, 5, 0, calls["connect"]),
        (_JUMP_IF_EQUAL, 4, 0, calls["sendmsg"]),
        (_JUMP_IF_EQUAL, 3, 0, calls["sendmmsg"]),
        (_JUMP_IF_EQUAL, 0, 3, calls["sendto"]),
        (_LOAD, 0, 0, 56),  # the length of its address, which is 0 for a plain send()
        (_JUMP_IF_EQUAL, 1, 0, 0),
        (_RETURN, 0, 0, _NOTIFY),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    result = libc.syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header)
    if result < 0 and ctypes.get_errno() == errno.EINVAL:  # before Linux 5.19
        result = libc.syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER, header)
    return _checked(result, "seccomp")


def main(channel: int, port: int, folder: str) -> None:
    os.set_inheritable(channel, False)  # so that its end tells agentrr that the agent has started
    libc = ctypes.CDLL(None, use_errno=True)
    try:
        _unshare(libc)
        _mount_files(libc, folder)
        sockets = _open_sockets(port)
        descriptors = [*(opened.fileno() for opened in sockets), _watch_addresses(libc)]
    except OSError as error:
        os.write(channel, marshal.dumps(f"{error.filename or 'network'}: {error.strerror}"))
        return
    os.write(channel, marshal.dumps(descriptors))
    if order := b"".join(iter(lambda: os.read(channel, MESSAGE_SIZE), b"")):
        command, environment = marshal.loads(order)
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these
            _signal.signal(number, _signal.SIG_DFL)
        try:
            os.execvpe(command[0], command, environment)
        except OSError as error:
            os.write(channel, marshal.dumps(error.errno))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
