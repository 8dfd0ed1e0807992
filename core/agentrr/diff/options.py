"""How to compare. compare/settings.py makes these from flags and agentrr.toml."""

from dataclasses import dataclass, field

from agentrr.diff.ignores import Ignores
from agentrr.diff.level import Level
from agentrr.model.paths import FieldPath


@dataclass(frozen=True)
class CompareOptions:
    level: Level = Level.CONTENT
    decision: FieldPath | None = None
    ignores: Ignores = field(default_factory=Ignores)
