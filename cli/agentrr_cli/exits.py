"""Exit codes. Scripts depend on them."""

from typing import NoReturn

import typer

DONE = 0
FINDING = 1
CANNOT = 2
INTERRUPTED = 130


def finish(*, finding: bool = False, incomplete: bool = False) -> NoReturn:
    """End a command that has printed its answer. An incomplete answer outranks a finding."""
    raise typer.Exit(CANNOT if incomplete else FINDING if finding else DONE)
