from pathlib import Path

from agentrr.diff.level import Level
from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import argument, flag
from agentrr_cli.options import compare as compare_options
from agentrr_cli.options.compare import choose
from agentrr_cli.render import terminal


def command(
    a: str = argument("A", "A run: a name, an id or a file."),
    b: str = argument("B", "The run to compare it with."),
    level: Level | None = compare_options.LEVEL,
    decision: str | None = compare_options.DECISION,
    ignore: list[str] | None = compare_options.IGNORE,
    noise_from: tuple[str, str] | None = compare_options.NOISE_FROM,
    fail_on_gaps: bool = compare_options.FAIL_ON_GAPS,
    full: bool = flag("--full", "Show every step and field that differs."),
    config: Path | None = options.CONFIG,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Compare two runs step by step."""
    from agentrr_cli.render.comparison import print_diff
    from agentrr_cli.render.comparison_json import diff_document

    finder = options.finder(store)
    chosen = choose(finder, config, level, decision, ignore, noise_from, fail_on_gaps)
    comparison = chosen.compare(a, b)
    if as_json:
        terminal.emit_json(diff_document(comparison, chosen.from_file))
    else:
        print_diff(comparison, chosen.file_note, full)
        if comparison.differs:
            terminal.suggest(options.command_line(store, "bisect-divergence", a, b, *chosen.flags))
    finish(finding=comparison.differs or (chosen.fail_on_gaps and bool(comparison.gaps)))
