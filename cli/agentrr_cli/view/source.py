"""Where the viewer gets its runs and comparisons. What only some screens need is loaded late."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agentrr.decision.writes import ToolEffects
from agentrr.model import Run
from agentrr.query.pattern import Pattern
from agentrr.store.references import RunFinder
from agentrr.store.turns import earlier_turns
from agentrr_cli.options import tool_effects
from agentrr_cli.options.compare import CompareSettings

if TYPE_CHECKING:
    from agentrr.compare.runs import Comparison
    from agentrr.query.scope import ListedRun


class OpenRun(NamedTuple):
    run: Run
    bundles: Sequence[Path]  # none for an export


class OpenPair(NamedTuple):
    runs: tuple[OpenRun, OpenRun]
    comparison: "Comparison"


@dataclass(frozen=True)
class RunSource:
    settings: CompareSettings
    where: str | None = None
    warnings: list[str] = field(default_factory=list)  # the store's, such as of a damaged bundle

    @property
    def finder(self) -> RunFinder:
        return self.settings.finder

    def effects(self, opened: OpenRun) -> ToolEffects:
        return tool_effects(self.settings.file, opened.run)

    def open(self, reference: str) -> OpenRun:
        return OpenRun(*self.finder.locate(reference))

    def pair(self, a: OpenRun, b: OpenRun) -> OpenPair:
        comparison = self.settings.compare(a.run, b.run)
        return OpenPair((a, b._replace(run=comparison.b)), comparison)  # a copy, if it is a

    def earlier_turns(self, opened: OpenRun) -> list[Run]:
        return earlier_turns(self.finder.catalog, *opened) if opened.bundles else []

    def runs(self) -> "list[ListedRun]":
        """Newest first."""
        from agentrr.query.database import open_database
        from agentrr.query.scope import list_runs

        with open_database(self.finder.catalog) as database:
            return list_runs(database, self.where, None)[::-1]

    def search(self, text: str, limit: int) -> tuple[list[str], bool]:
        """The ids of the newest runs that hold the text, and whether older ones do too."""
        from agentrr.query.search import search

        found = search(self.finder.catalog, Pattern(text, True), self.where, limit=limit)
        return [run.id for run in found.runs], found.has_more
