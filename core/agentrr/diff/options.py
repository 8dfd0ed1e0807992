"""How to compare. The [compare] section of agentrr.toml is in section.py."""

from dataclasses import dataclass, field
from enum import StrEnum

from agentrr.diff.ignores import Ignores
from agentrr.model.paths import Path


class Level(StrEnum):
    EXACT = "exact"
    CONTENT = "content"
    ACTIONS = "actions"
    DECISION = "decision"


@dataclass(frozen=True)
class Options:
    level: Level = Level.CONTENT
    decision: Path | None = None
    ignores: Ignores = field(default_factory=Ignores)
