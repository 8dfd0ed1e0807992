"""Merge the comparing flags with the [compare] and [tools] sections of agentrr.toml."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from agentrr.diff.ignores import Ignores
from agentrr.diff.level import Level
from agentrr.diff.options import CompareOptions, ToolLists
from agentrr.model import Run
from agentrr.model.paths import parse_path
from agentrr.settings import Settings, Table


@dataclass(frozen=True)
class CompareChoices(Table):
    """What a user can set, on the command line or in the file."""

    level: Level | None = None
    decision: str | None = None
    ignore: list[str] = field(default_factory=list)
    noise_from: list[tuple[str, str]] = field(default_factory=list)
    fail_on_gaps: bool = False


@dataclass(frozen=True)
class MergedChoices:
    options: CompareOptions
    fail_on_gaps: bool
    from_file: CompareChoices  # what the file gave, and no flag overrode
    file: Path | None


def merge_choices(
    flags: CompareChoices, settings: Settings | None, find: Callable[[str], Run] | None = None
) -> MergedChoices:
    """A flag wins over the file, except that the masks of both apply.

    Noise is learned from other runs only if there is a way to `find` them.
    """
    written, tools = CompareChoices(), ToolLists.of(settings)
    if settings is not None and "compare" in settings.tables:
        written = settings.section("compare", CompareChoices)
    from_file = CompareChoices(
        None if flags.level else written.level,
        None if flags.decision else written.decision,
        written.ignore,
        written.noise_from,
        written.fail_on_gaps and not flags.fail_on_gaps,
    )
    decision = from_file.decision or flags.decision
    options = CompareOptions(
        flags.level or written.level or Level.CONTENT,
        None if decision is None else parse_path(decision),
        Ignores.of(map(parse_path, flags.ignore + written.ignore)),
        tools,
    )
    if find is not None and (examples := flags.noise_from + written.noise_from):
        from agentrr.compare.learn_noise import learn_noise

        for a, b in examples:
            options.ignores.rules += learn_noise(find(a), find(b), options)
    fail_on_gaps = flags.fail_on_gaps or written.fail_on_gaps
    return MergedChoices(options, fail_on_gaps, from_file, settings.path if settings else None)
