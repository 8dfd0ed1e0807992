"""The content of a report, before it is laid out. Every text in it may come from a trace."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from agentrr import __version__
from agentrr.model import Span
from agentrr_cli.render.finding import Fact, StyledLine
from agentrr_cli.render.marks import Mark
from agentrr_cli.render.terminal import plural
from agentrr_cli.render.verify import LIMIT

Bar: TypeAlias = tuple[float, float]  # start and width, as shares of the longer run


class ReportPassage(NamedTuple):
    heading: str
    text: str | None  # None if the heading says it all
    omitted: int = 0  # characters


class StepLink(NamedTuple):
    label: str
    anchor: str | None
    done: str = ""


class StepView(NamedTuple):
    anchor: str
    label: str
    mark: Mark
    badges: list[str]
    done: StyledLine
    facts: list[Fact]
    passages: list[ReportPassage]


class TimelineRow(NamedTuple):
    link: StepLink
    done: StyledLine
    kind: Mark | Literal["said", "quiet"]  # the user's words; a reply that only asks for calls
    badges: list[str]
    timing: str
    bar: Bar | None


class Fold(NamedTuple):
    title: StyledLine
    rows: "Sequence[TimelineRow | Fold]"
    bar: Bar | None
    omitted: int  # steps
    is_agent: bool = False
    is_open: bool = False


class RunView(NamedTuple):
    title: str
    facts: list[Fact]
    failures: list[list[TimelineRow]]  # those with the same message are together
    failures_omitted: int
    timeline: list[TimelineRow | Fold]
    steps: list[StepView]
    omitted: int  # steps


class PathRow(NamedTuple):
    a: list[StepLink]
    b: list[StepLink]
    mark: Mark
    notes: list[Fact]
    matters: bool  # in a long table, the other rows are folded away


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


NO_GAPS = "None found. A trace cannot show what its instrumentation never saw."
FOOTER = (
    f"Made by agentrr {__version__}. This page is a reading of the evidence, not the evidence: "
    f"anyone can edit it, so run the commands. {LIMIT}"
)


def anchor(side: int, step: Span) -> str:
    return f"{'ab'[side]}{step.pos}"


def omitted_note(count: int, noun: str) -> list[str]:
    return [f"{plural(count, f'more {noun}')}; --full shows all."] if count else []
