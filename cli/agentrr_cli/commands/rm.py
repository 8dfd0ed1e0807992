from pathlib import Path

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.options import argument, flag
from agentrr_cli.render import terminal


def command(
    bundle: str = argument(None, "Its name, its path, or the start of its root."),
    yes: bool = flag("--yes -y", "Do not ask."),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Delete a bundle, with all its runs."""
    from agentrr.store.folder import Store

    path = Store(store).find(bundle)
    Store(store).check_removable(path)
    if not yes:
        if not terminal.is_interactive():
            raise AgentrrError(f"this would delete {path} for good; add --yes to do so")
        if not typer.confirm(terminal.visible(f"Delete {path} for good?"), err=True):
            raise AgentrrError("nothing was deleted")
    Store(store).remove(path)
    if as_json:
        terminal.emit_json({"removed": str(path)})
    else:
        terminal.say(f"Deleted {path}")
