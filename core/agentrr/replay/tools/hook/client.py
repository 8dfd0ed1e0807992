"""The client through which the hook and `agentrr mcp` reach the replay server."""

from __future__ import annotations

import json
import os
import socket
import threading
from typing import Any

from .messages import ControlMessage, HookSettings

SETTINGS_FILE = "agentrr-replay.json"


class ControlClient:
    settings: HookSettings

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, SETTINGS_FILE)
        self._size = -1
        self._thread = threading.local()
        self.refresh()

    def refresh(self) -> None:
        """While recording, the list of tools grows as the model is offered them."""
        if (size := os.stat(self._path).st_size) != self._size:
            with open(self._path, encoding="utf-8") as file:
                self.settings, self._size = json.load(file), size

    @property
    def is_sending(self) -> bool:
        return bool(getattr(self._thread, "asking", False))

    def send(self, message: ControlMessage) -> Any:
        """Over a bare socket, which no proxy setting or HTTP instrumentation of the agent sees."""
        body = json.dumps(message).encode()
        head = f"POST {self.settings['control_path']} HTTP/1.0\r\nContent-Length: {len(body)}"
        self._thread.asking = True
        try:
            with socket.socket() as connection:
                connection.settimeout(None)
                connection.connect(("127.0.0.1", self.settings["port"]))
                connection.sendall(f"{head}\r\nHost: 127.0.0.1\r\n\r\n".encode() + body)
                reply = b"".join(iter(lambda: connection.recv(2**16), b""))
        finally:
            self._thread.asking = False
        status, _, content = reply.partition(b"\r\n\r\n")
        if status.split(b" ")[1:2] != [b"200"]:
            raise ConnectionError(f"agentrr did not answer its tool hook: {content[:200]!r}")
        return json.loads(content)
