"""What a user can ask of an ingest."""

from dataclasses import dataclass, replace
from typing import Any

from agentrr.workers import Workers

BUCKET_SIZE = 32 * 2**20
_SHAPING = ("format", "name", "mapping", "run_by")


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

    def shaping(self) -> dict[str, str]:
        """The options that shape the result, which the header keeps."""
        return {key: value for key in _SHAPING if (value := getattr(self, key))}

    def after(self, shaping: dict[str, str], root: str) -> "IngestOptions":
        """For reading a bundle again: its own options, but for those that are given anew."""
        kept: dict[str, Any] = {key: getattr(self, key) or shaping.get(key) for key in _SHAPING}
        return replace(self, reread_of=root, **kept)
