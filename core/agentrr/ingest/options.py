"""What a user can ask of an ingest."""

from dataclasses import dataclass, replace
from typing import Any

from agentrr.workers import Workers

BUCKET_SIZE = 32 * 2**20
_STORED = ("format", "name", "mapping", "run_by", "encoding", "pulled")


@dataclass(frozen=True)
class IngestOptions:
    format: str | None = None
    name: str | None = None
    strict: bool = False
    workers: Workers = None
    bucket_size: int = BUCKET_SIZE
    reread_of: str | None = None  # the root of the bundle that the inputs came from
    mapping: str | None = None  # the text of a `--map` file
    run_by: str | None = None
    encoding: str | None = None  # of every text input; detected if None
    pulled: str | None = None  # the arguments of the pull whose replies the inputs are, all of them

    def stored(self) -> dict[str, str]:
        """The options that affect the runs. The bundle's header keeps them."""
        return {key: value for key in _STORED if (value := getattr(self, key))}

    def for_reread(self, stored: dict[str, str], root: str) -> "IngestOptions":
        """The options to read a bundle again with: those stored, unless set anew."""
        kept: dict[str, Any] = {key: getattr(self, key) or stored.get(key) for key in _STORED}
        return replace(self, reread_of=root, **kept)
