import typer

from agentrr.errors import AgentrrError
from agentrr_cli.options import DEFAULT_STORE, JsonOption, StoreOption, argument, flag
from agentrr_cli.render import terminal


def command(
    bundle: str = argument(None, "Its name, its path, or the start of its root."),
    yes: bool = flag("--yes -y", "Do not ask."),
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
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
