from pathlib import Path
from typing import TYPE_CHECKING

import typer

from agentrr_cli import options
from agentrr_cli.options import flag, option
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.model import Run, Span


def command(
    reference: str = options.RUN,
    label: str | None = option("--step LABEL", "One step, such as llm#2 or tool:search."),
    full: bool = flag("--full", "Fold no repeats; with --step, abridge nothing."),
    brief: bool = flag("--brief", "One line a step; with --json, a document of bounded size."),
    start: str | None = option("--from LABEL", "Begin at this step."),
    limit: int | None = option("N", "Only N steps; with --step, the last N messages.", min=1),
    hashes: bool = flag("--hashes", "Every span, as a tree, with its hashes."),
    config: Path | None = options.CONFIG,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Tell what happened in a run, or what the agent knew at one step."""
    from agentrr.model.paths import find_step
    from agentrr_cli.render.documents import run_document
    from agentrr_cli.render.run import print_heading, print_tree

    if brief and (full or hashes):
        raise typer.BadParameter("--brief goes with neither --full nor --hashes")
    if start is not None and label is not None:
        raise typer.BadParameter("give --step or --from, not both")
    if (start or limit) and not brief and (as_json or hashes or label):
        raise typer.BadParameter("--from and --limit are for the story, or for --json --brief")
    run = options.finder(store).run(reference)
    if label is not None:
        _show_step(run, find_step(run, label), full, brief, limit, hashes, as_json)
    elif as_json and not brief:
        terminal.emit_json(run_document(run))
    elif hashes:
        print_heading(run)
        terminal.field("Hash", run.hash.hex())
        terminal.say()
        print_tree(run)
    else:
        first = None if start is None else find_step(run, start)
        if words := _tell(run, config, first, limit, full, brief, as_json):
            terminal.suggest(options.command_line(store, "show", reference, *words))


def _show_step(
    run: "Run",
    step: "Span",
    full: bool,
    brief: bool,
    limit: int | None,
    hashes: bool,
    as_json: bool,
) -> None:
    from agentrr_cli.render.brief import MESSAGES, brief_step_document
    from agentrr_cli.render.documents import step_document
    from agentrr_cli.render.step import print_step

    if as_json and brief:
        terminal.emit_json(brief_step_document(run, step, limit or MESSAGES))
    elif as_json:
        terminal.emit_json(step_document(run, step))
    elif brief:
        raise typer.BadParameter("with --step, --brief needs --json")
    else:
        print_step(run, step, full, hashes)


def _tell(
    run: "Run",
    config: Path | None,
    first: "Span | None",
    limit: int | None,
    full: bool,
    brief: bool,
    as_json: bool,
) -> list[str]:
    """Print the story. Returns the options with which to read on."""
    from agentrr_cli.render.brief import ROWS, story_document
    from agentrr_cli.render.run import print_heading
    from agentrr_cli.render.story import folded, page, story_of
    from agentrr_cli.render.story_text import LONG_RUN, StoryPrinter, print_totals

    effects = options.tool_effects(config, run)
    entries = story_of(run, effects)
    rest = entries[next((at for at, entry in enumerate(entries) if entry.span is first), 0) :]
    rows, following = page(rest if full else folded(rest), limit or (ROWS if as_json else None))
    if as_json:
        terminal.emit_json(story_document(run, entries, rows, following))
        return []
    print_heading(run)
    print_totals(run, entries, effects)
    terminal.say()
    StoryPrinter(run, brief or (len(rows) > LONG_RUN and not full)).print(rows)
    if following:
        return ["--from", following, "--limit", str(limit)]
    steps = [entry for entry in entries if entry.span.step]
    telling = [e for e in steps if e.failed] or [e for e in steps if e.wrote] or steps[-1:]
    return ["--step", telling[0].span.label] if telling else []
