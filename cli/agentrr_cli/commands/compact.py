from pathlib import Path

from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import argument, flag
from agentrr_cli.render import terminal


def command(
    bundles: list[str] | None = argument("[BUNDLE]...", "Default: the whole store.", None),
    include_signed: bool = flag("--include-signed", "Take signed ones too; their signatures go."),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Make one bundle of many, with the same runs and sources."""
    from agentrr.store.compact import compact
    from agentrr_cli.render.upkeep import print_compaction

    finder = options.finder(store)
    with terminal.progress() as progress:
        result = compact(finder, bundles or [], include_signed, progress)
    if as_json:
        terminal.emit_json(result)
    else:
        print_compaction(result)
    finish(incomplete=bool(finder.catalog.damaged))
