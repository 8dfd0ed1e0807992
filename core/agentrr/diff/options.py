"""How to compare. compare/settings.py makes these from flags and agentrr.toml."""

from dataclasses import dataclass, field

from agentrr.diff.ignores import Ignores
from agentrr.diff.level import Level
from agentrr.model.paths import FieldPath
from agentrr.settings import Settings, Table


@dataclass(frozen=True)
class ToolLists(Table):
    """The [tools] section of agentrr.toml: names, or patterns such as `crm_*`."""

    writes: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if both := sorted({*self.writes} & {*self.reads}):
            raise ValueError(f"{both[0]} is in both writes and reads")

    @classmethod
    def of(cls, settings: Settings | None) -> "ToolLists":
        return settings.section("tools", cls) if settings and "tools" in settings.tables else cls()


@dataclass(frozen=True)
class CompareOptions:
    level: Level = Level.CONTENT
    decision: FieldPath | None = None
    ignores: Ignores = field(default_factory=Ignores)
    tools: ToolLists = field(default_factory=ToolLists)
