"""The weaker isolation, where there is no namespace: lead Python's own sockets to agentrr.

This file is copied as the agent's `sitecustomize`, so it imports only the standard library and runs
on Python 3.8 and later. It does not see native code or other programs, but notes those it starts.
"""

from __future__ import annotations

import _socket
import errno
import importlib
import ipaddress
import json
import os
import re
import socket
import sys
from typing import Any

SETTINGS_FILE, EVENTS_FILE = "network.json", "events.jsonl"

_HOST = "127.0.0.1"
_FIRST_ADDRESS = ipaddress.IPv4Address("127.128.0.1")
_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_IGNORES_PYTHONPATH = re.compile(r"-[bBdiOPqRsuvx]*[IES]")
_INTERNET = (socket.AF_INET, socket.AF_INET6)


def loads_hooks(command: list[str]) -> bool:
    """Whether the command is plainly Python, with no flag that ignores PYTHONPATH."""
    for word in command[1:]:
        if word.endswith(".py") or word in ("-m", "-c"):
            break
        if _IGNORES_PYTHONPATH.match(word):
            return False
    return _PYTHON.fullmatch(os.path.basename(command[0])) is not None


class _Hook:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        with open(os.path.join(folder, SETTINGS_FILE), encoding="utf-8") as file:
            settings = json.load(file)
        self._port, self._token = settings["port"], settings["token"]
        self._addresses: dict[str, str] = {}

    def install(self) -> None:
        def connect(sock: socket.socket, address: Any) -> None:
            self._connect(sock, address)

        def connect_ex(sock: socket.socket, address: Any) -> int:
            try:
                self._connect(sock, address)
            except OSError as error:
                return error.errno or errno.ETIMEDOUT
            return 0

        def listen(sock: socket.socket, *backlog: int) -> None:
            _socket.socket.listen(sock, *backlog)
            if sock.family in _INTERNET:  # the agent's other processes may connect to it
                open(os.path.join(self._folder, f"port-{sock.getsockname()[1]}"), "w").close()

        def getaddrinfo(host: Any, *others: Any, **named: Any) -> Any:
            return resolve(host and self._address_of(host), *others, **named)

        resolve = socket.getaddrinfo
        for method in (connect, connect_ex, listen):
            setattr(socket.socket, method.__name__, method)
        vars(socket).update(getaddrinfo=getaddrinfo, gethostbyname=self._address_of)
        sys.addaudithook(self._audit)
        self._log("loaded")

    def _log(self, *event: object) -> None:
        with open(os.path.join(self._folder, EVENTS_FILE), "a", encoding="utf-8") as file:
            file.write(json.dumps(event) + "\n")

    def _address_of(self, host: str | bytes) -> str:
        name = os.fsdecode(host).lower().rstrip(".")
        if name in ("localhost", socket.gethostname().lower()):
            return _HOST
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return self._addresses.setdefault(name, str(_FIRST_ADDRESS + len(self._addresses)))
        return name

    def _name_of(self, address: str | bytes) -> str:
        host = os.fsdecode(address).lower() or _HOST
        return next((name for name, given in self._addresses.items() if given == host), host)

    def _is_inside(self, address: Any) -> bool:
        """Whether this is agentrr's server, or one of the agent's own."""
        is_own = os.path.exists(os.path.join(self._folder, f"port-{address[1]}"))
        is_local = address[0] in (_HOST, f"::ffff:{_HOST}", "localhost", "::1", "0.0.0.0")
        return is_local and (is_own or address[1] == self._port)

    def _connect(self, sock: socket.socket, address: Any) -> None:
        is_tcp = sock.family in _INTERNET and sock.type == socket.SOCK_STREAM
        if not is_tcp or self._is_inside(address):
            _socket.socket.connect(sock, address)
            return
        host = _HOST if sock.family == socket.AF_INET else f"::ffff:{_HOST}"
        preface = f"\0{self._token} {self._name_of(address[0])} {address[1]}\n"
        timeout = sock.gettimeout()
        sock.settimeout(None)
        try:
            _socket.socket.connect(sock, (host, self._port))
            _socket.socket.sendall(sock, preface.encode())
        finally:
            sock.settimeout(timeout)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and arguments[1]:
            sock, address = arguments
            is_tcp = sock.type == socket.SOCK_STREAM
            if sock.family == socket.AF_UNIX:
                self._log("unisolated", f"Unix socket {os.fsdecode(address)}")
            elif sock.family in _INTERNET and not (is_tcp and self._is_inside(address)):
                self._log("tcp" if is_tcp else "udp", self._name_of(address[0]), address[1])
                raise OSError(errno.ENETUNREACH, "agentrr: the agent is offline")
        elif event == "subprocess.Popen":
            self._note_program(arguments[1], arguments[3])
        elif event in ("os.exec", "os.posix_spawn"):
            self._note_program(arguments[1], arguments[2])
        elif event == "os.system":
            self._note_program(["sh"], None)

    def _note_program(self, words: Any, environment: Any) -> None:
        command = [os.fsdecode(word) for word in words]
        path = (os.environ if environment is None else environment).get("PYTHONPATH", "")
        if command and not (loads_hooks(command) and self._folder in os.fsdecode(path)):
            self._log("unisolated", f"program {os.path.basename(command[0])}")


def _start(folder: str) -> None:
    try:
        _Hook(folder).install()
    except BaseException as error:
        # Python would print a failure of sitecustomize and go on, with the network open.
        print(f"agentrr: the network hook could not start: {error!r}", file=sys.stderr, flush=True)
        os._exit(2)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # the one that this hides, such as the tool hook
    except ModuleNotFoundError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _start(os.path.dirname(__file__))
