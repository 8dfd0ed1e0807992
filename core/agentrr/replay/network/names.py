"""DNS inside the namespace. Each name gets a loopback address of its own, and none is asked on."""

import socket
import struct
from contextlib import suppress
from ipaddress import IPv4Address

_FIRST_ADDRESS = IPv4Address("127.128.0.1")
_HEADER_SIZE = 12
_ADDRESS_QUESTION = struct.pack("!HH", 1, 1)  # type A, class IN
_ANSWER_FLAGS = 0x8580  # a response, with authority and recursion, and no error
_NAME_IN_QUESTION = b"\xc0\x0c"
_SECONDS_TO_LIVE = 3600


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, IPv4Address] = {}
        self._names: dict[str, str] = {}

    def name_of(self, address: str) -> str:
        """The name that was looked up to get this address, or else the address."""
        return self._names.get(address, address)

    def answer_one(self, server: socket.socket) -> None:
        with suppress(OSError, IndexError):  # a datagram that is no query gets no answer
            query, sender = server.recvfrom(4096)
            server.sendto(self._answer(query), sender)

    def _answer(self, query: bytes) -> bytes:
        labels, at = [], _HEADER_SIZE
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size])
            at += 1 + size
        question, record = query[_HEADER_SIZE : at + 5], b""
        if question.endswith(_ADDRESS_QUESTION):
            name = b".".join(labels).lower().decode("ascii", "replace")
            address = self._addresses.setdefault(name, _FIRST_ADDRESS + len(self._addresses))
            self._names[str(address)] = name
            data = struct.pack("!IH4s", _SECONDS_TO_LIVE, 4, address.packed)
            record = _NAME_IN_QUESTION + _ADDRESS_QUESTION + data
        header = query[:2] + struct.pack("!5H", _ANSWER_FLAGS, 1, bool(record), 0, 0)
        return header + question + record
