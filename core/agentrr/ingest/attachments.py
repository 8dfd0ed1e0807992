"""Files that hold what was too large for a record, which names the file instead."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from blake3 import blake3

from agentrr.text.jsontext import to_bytes


@runtime_checkable
class HasAttachments(Protocol):
    """A reader whose records may refer to other files."""

    def attachment_key(self, name: str) -> str | None:
        """What records ask for an input of this name by. None if it is no attachment."""


@dataclass
class Attachments:
    """Only inputs can be read, so a path in a trace never opens a file."""

    folder: Path | None = None  # of links, so that a task need not carry every name
    used: set[str] = field(default_factory=set)

    def read(self, key: str) -> bytes | None:
        if self.folder is None or not (link := _link(self.folder, key)).exists():
            return None
        self.used.add(key)
        return link.read_bytes()


def link_attachments(paths: Mapping[str, Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for key, path in paths.items():
        _link(folder, key).symlink_to(path)


def _link(folder: Path, key: str) -> Path:
    return folder / blake3(to_bytes(key)).hexdigest(16)
