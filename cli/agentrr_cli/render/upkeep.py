"""What `compact` did, and what `rm --older-than` would delete."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from agentrr.model.times import format_time
from agentrr_cli.render import terminal
from agentrr_cli.render.rows import print_table
from agentrr_cli.render.terminal import field, plural

if TYPE_CHECKING:
    from agentrr.store.compact import Compaction
    from agentrr.store.removal import OldBundle

_SHOWN = 5


def print_compaction(result: "Compaction") -> None:
    if result.bundle is None:
        terminal.say("Nothing to compact: that takes two bundles.")
    else:
        merged = plural(len(result.from_roots), "bundle")
        terminal.say(f"Compacted {merged} into one, with {plural(result.runs, 'run')}.")
        terminal.say()
        field("Bundle", result.bundle)
        field("Root", result.root or "")
        for at, root in enumerate(result.from_roots[:_SHOWN]):
            field("" if at else "From", root)
        if more := len(result.from_roots[_SHOWN:]):
            field("", f"and {more:,} more; the bundle's manifest and --json list all")
    for reason, count in Counter(kept.reason for kept in result.kept).items():
        first = next(Path(kept.path).name for kept in result.kept if kept.reason == reason)
        others = f" and {count - 1:,} more" if count > 1 else ""
        field("Kept", f"{first}{others}: {reason}")
    if names := result.lost_names:
        others = f" and {len(names) - _SHOWN:,} more" if names[_SHOWN:] else ""
        field("Gone", f"the names of copies and parts of runs: {', '.join(names[:_SHOWN])}{others}")


def print_old_bundles(old: "Sequence[OldBundle]", moment_ns: int, to_stderr: bool) -> None:
    rows = [
        [
            Path(bundle.path).name,
            bundle.runs,
            "-" if bundle.last_ns is None else format_time(bundle.last_ns)[:16].replace("T", " "),
            f"kept: {bundle.kept_because}" if bundle.kept_because else "to delete",
        ]
        for bundle in old
    ]
    with redirect_stdout(sys.stderr if to_stderr else sys.stdout):
        if rows:
            print_table(["bundle", "runs", "last run (UTC)", ""], rows, fit=False)
        else:
            terminal.say(f"No bundle's runs all ended before {format_time(moment_ns)[:19]}Z.")
