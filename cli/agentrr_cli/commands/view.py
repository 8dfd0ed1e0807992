from pathlib import Path

import typer

from agentrr.diff.level import Level
from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.exits import INTERRUPTED, finish
from agentrr_cli.options import argument
from agentrr_cli.options import compare as compare_options
from agentrr_cli.options.compare import CompareSettings, choose
from agentrr_cli.render import terminal


def command(
    references: list[str] | None = argument(
        "[RUN [RUN]]", "One run, two side by side, or none for the list.", None
    ),
    where: str | None = options.WHERE,
    level: Level | None = compare_options.LEVEL,
    decision: str | None = compare_options.DECISION,
    ignore: list[str] | None = compare_options.IGNORE,
    noise_from: tuple[str, str] | None = compare_options.NOISE_FROM,
    config: Path | None = options.CONFIG,
    store: Path = options.STORE,
) -> None:
    """Browse runs on the terminal, alone or side by side."""
    references = references or []
    if len(references) > 2:
        raise AgentrrError("give at most two runs")
    if references and where:
        raise AgentrrError("--where chooses the runs to list; name no run")
    chosen = choose(options.finder(store), config, level, decision, ignore, noise_from)
    if not terminal.is_screen():
        for reference in references:
            chosen.finder.entries(reference)  # a wrong name is the more useful thing to hear of
        instead = options.command_line(store, ("ls", "show", "diff")[len(references)], *references)
        raise AgentrrError(f"the viewer needs a terminal; for text or --json, use `{instead}`")
    open_viewer(chosen, references, where)


def open_viewer(settings: CompareSettings, references: list[str], where: str | None = None) -> None:
    from agentrr_cli.view.app import Viewer
    from agentrr_cli.view.source import RunSource

    source = RunSource(settings, where)
    settings.finder.warn = source.warnings.append  # printed now, the viewer would cover them
    try:
        viewer = Viewer(source, references)
        viewer.browse()
    finally:
        for warning in source.warnings:
            terminal.warn(warning)
    if viewer.return_code == INTERRUPTED:
        raise typer.Exit(INTERRUPTED)
    finish(incomplete=not references and bool(settings.finder.catalog.damaged))
