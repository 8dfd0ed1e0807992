"""The content of a report, before it is laid out. Every text in it may come from a trace."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from agentrr_cli.render.finding import Fact

Mark: TypeAlias = Literal["cause", "origin", "effect", "failed", "same"]


@dataclass(frozen=True)
class Passage:
    heading: str
    text: str | None  # None if the heading says it all
    omitted: int = 0  # characters


@dataclass(frozen=True)
class StepView:
    anchor: str
    label: str
    mark: Mark
    timing: str
    bar: tuple[float, float] | None  # start and width, as shares of the longer run
    facts: list[Fact]
    passages: list[Passage]


@dataclass(frozen=True)
class RunView:
    title: str
    facts: list[Fact]
    steps: list[StepView]
    omitted: int  # steps


@dataclass(frozen=True)
class StepLink:
    label: str
    anchor: str | None


@dataclass(frozen=True)
class PathRow:
    a: list[StepLink]
    b: list[StepLink]
    mark: Mark
    notes: list[Fact]


@dataclass(frozen=True)
class EvidenceSection:
    title: str
    facts: list[Fact]


@dataclass(frozen=True, kw_only=True)
class Report:
    headline: str
    warnings: list[str]
    summary: list[Fact]
    runs: list[RunView]
    paths: list[PathRow] = field(default_factory=list)
    gaps: list[str]
    evidence: list[EvidenceSection]
    commands: list[str]
    footer: str


MARK_WORDS: dict[Mark, str] = {
    "cause": "likely cause",
    "origin": "origin",
    "effect": "effect",
    "failed": "failed",
    "same": "",
}
NO_GAPS = "None found. A trace cannot show what its instrumentation never saw."
