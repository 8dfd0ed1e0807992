"""The options of the commands that compare runs, merged with agentrr.toml."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from agentrr.diff.options import CompareOptions
    from agentrr.model.run import Run


class LevelName(StrEnum):
    EXACT = "exact"
    CONTENT = "content"
    ACTIONS = "actions"
    DECISION = "decision"


LevelOption = Annotated[
    LevelName | None, typer.Option("--level", help="What counts as a difference; default content.")
]
DecisionOption = Annotated[
    str | None,
    typer.Option(
        "--decision",
        metavar="PATH",
        help="The field that matters; default the outcome's short ones.",
    ),
]
IgnoreOption = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="PATH", help="Mask a field; may be repeated."),
]
NoiseFromOption = Annotated[
    tuple[str, str] | None,
    typer.Option(
        "--noise-from", metavar="RUN RUN", help="Mask what differs in two equivalent runs."
    ),
]
FailOnGapsOption = Annotated[
    bool, typer.Option("--fail-on-gaps", help="Exit 1 if anything was not recorded.")
]


@dataclass(frozen=True)
class CompareSettings:
    options: "CompareOptions"
    fail_on_gaps: bool
    flags: list[str]  # the command line's own, to repeat in a suggested command
    from_file: list[str] = field(default_factory=list)  # the settings that the file gave
    file: Path | None = None

    @property
    def file_note(self) -> str | None:
        return f"{self.file} set {', '.join(self.from_file)}" if self.from_file else None


def choose(
    find: "Callable[[str], Run]",
    config: Path | None,
    level: LevelName | None = None,
    decision: str | None = None,
    ignore: list[str] | None = None,
    noise_from: tuple[str, str] | None = None,
    fail_on_gaps: bool = False,
) -> CompareSettings:
    """A flag wins over the file, except that the masks of both apply."""
    from agentrr.diff.ignores import Ignores
    from agentrr.diff.options import CompareOptions, Level
    from agentrr.model.paths import parse_path
    from agentrr.settings import load_settings

    flags = ["--level", level.value] if level else []
    flags += ["--decision", decision] if decision else []
    flags += [word for path in ignore or () for word in ("--ignore", path)]
    flags += ["--noise-from", *noise_from] if noise_from else []
    flags += ["--config", str(config)] if config else []
    name, ignored, pairs = (
        level and level.value,
        list(ignore or ()),
        [noise_from] if noise_from else [],
    )
    settings, from_file = load_settings(config), []
    if settings is not None and "compare" in settings.tables:
        from agentrr.compare.section import CompareSection

        section = settings.section("compare", CompareSection)
        if section.level and not level:
            name = section.level.value
            from_file.append(f"level {name}")
        if section.decision and not decision:
            decision = section.decision
            from_file.append(f"decision {decision}")
        ignored += section.ignore
        pairs += section.noise_from
        from_file += [f"ignore {path}" for path in section.ignore]
        from_file += [f"noise from {a} and {b}" for a, b in section.noise_from]
        from_file += ["fail_on_gaps"] * (section.fail_on_gaps and not fail_on_gaps)
        fail_on_gaps |= section.fail_on_gaps
    options = CompareOptions(
        Level(name or "content"),
        None if decision is None else parse_path(decision),
        Ignores.of(map(parse_path, ignored)),
    )
    for a, b in pairs:
        from agentrr.compare.learn_noise import learn_noise

        options.ignores.rules += learn_noise(find(a), find(b), options)
    return CompareSettings(
        options, fail_on_gaps, flags, from_file, settings.path if settings else None
    )
