"""The content of a report, before it is laid out. Every text in it may come from a trace."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from agentrr import __version__
from agentrr_cli.render.finding import Fact
from agentrr_cli.render.terminal import plural
from agentrr_cli.render.verify import LIMIT

Mark: TypeAlias = Literal["cause", "origin", "effect", "failed", "same"]


class Passage(NamedTuple):
    heading: str
    text: str | None  # None if the heading says it all
    omitted: int = 0  # characters


class StepView(NamedTuple):
    anchor: str
    label: str
    mark: Mark
    timing: str
    bar: tuple[float, float] | None  # start and width, as shares of the longer run
    facts: list[Fact]
    passages: list[Passage]


class RunView(NamedTuple):
    title: str
    facts: list[Fact]
    steps: list[StepView]
    omitted: int  # steps


class StepLink(NamedTuple):
    label: str
    anchor: str | None


class PathRow(NamedTuple):
    a: list[StepLink]
    b: list[StepLink]
    mark: Mark
    notes: list[Fact]


class Report(NamedTuple):
    headline: str
    warnings: list[str]
    summary: list[Fact]
    runs: list[RunView]
    gaps: list[str]
    evidence: list[tuple[str, list[Fact]]]  # under the titles of the runs that they are about
    commands: list[str]
    paths: Sequence[PathRow] = ()
    conclusion: Sequence[tuple[str, list[Fact]]] = ()  # parts, each under its title


MARK_WORDS: dict[Mark, str] = {
    "cause": "likely cause",
    "origin": "origin",
    "effect": "effect",
    "failed": "failed",
    "same": "",
}
NO_GAPS = "None found. A trace cannot show what its instrumentation never saw."
FOOTER = (
    f"Made by agentrr {__version__}. This page is a reading of the evidence, not the evidence: "
    f"anyone can edit it, so run the commands. {LIMIT}"
)


def omitted_note(count: int, noun: str) -> list[str]:
    return [f"{plural(count, f'more {noun}')}; --full shows all."] if count else []
