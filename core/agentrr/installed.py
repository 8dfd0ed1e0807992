"""The readers and model APIs that are installed. Core finds them by entry point, not by import."""

from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from agentrr.errors import AgentrrError

if TYPE_CHECKING:
    from agentrr.ingest.reader import Reader
    from agentrr.replay.adapter import ProtocolAdapter

_OWN = "agentrr"


@cache
def _load(group: str) -> list[Any]:
    """Our own comes first, so that another package cannot change how a known format is read."""
    points = sorted(entry_points(group=group), key=lambda point: (point.name != _OWN, point.name))
    if not points:
        raise AgentrrError("agentrr's formats are not registered; install it with `pip install .`")
    return [point.load() for point in points]


def readers() -> "list[Reader]":
    return [reader for listed in _load("agentrr.readers") for reader in listed]


def protocols() -> "ProtocolAdapter":
    adapter: ProtocolAdapter = _load("agentrr.protocols")[0]
    return adapter
