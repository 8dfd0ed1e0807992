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

    folder = Store(store)
    path = folder.finish_removals(bundle)
    if path is not None and not folder.matching(bundle):
        terminal.note("An earlier `rm` was interrupted; what it left is now gone.")
    else:
        folder.check_removable(path := folder.find(bundle))
        if not yes:
            _confirm(path)
        folder.remove(path)
    if as_json:
        terminal.emit_json({"removed": str(path)})
    else:
        terminal.say(f"Deleted {path}")


def _confirm(path: Path) -> None:
    if not terminal.is_interactive():
        raise AgentrrError(f"this would delete {path} for good; add --yes to do so")
    if not typer.confirm(terminal.visible(f"Delete {path} for good?"), err=True):
        raise AgentrrError("nothing was deleted")
