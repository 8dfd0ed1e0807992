"""How to compare. The [compare] section of agentrr.toml is in section.py."""

from dataclasses import dataclass, field
from enum import StrEnum

from agentrr.diff.ignores import Ignores
from agentrr.model.paths import FieldPath


class Level(StrEnum):
    EXACT = "exact"
    CONTENT = "content"
    ACTIONS = "actions"
    DECISION = "decision"


@dataclass(frozen=True)
class CompareOptions:
    level: Level = Level.CONTENT
    decision: FieldPath | None = None
    ignores: Ignores = field(default_factory=Ignores)
