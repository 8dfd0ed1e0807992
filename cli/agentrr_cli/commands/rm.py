from pathlib import Path
from typing import TYPE_CHECKING

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import argument, flag, option
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.store.references import RunFinder


def command(
    bundle: str | None = argument(None, "Its name, its path, or the start of its root.", None),
    older_than: str | None = option("AGE", "Every bundle whose runs ended before: 30d, or a date."),
    include_signed: bool = flag("--include-signed", "With --older-than: signed ones too."),
    yes: bool = flag("--yes -y", "Do not ask."),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Delete a bundle with all its runs, or every old one."""
    finder = options.finder(store)
    if older_than is not None and bundle is None:
        _remove_old(finder, older_than, include_signed, yes, as_json)
    elif bundle is not None and older_than is None:
        _remove_one(finder, bundle, yes, as_json)
    else:
        raise AgentrrError("name one bundle, or give --older-than AGE")


def _remove_one(finder: "RunFinder", bundle: str, yes: bool, as_json: bool) -> None:
    from agentrr.store.removal import remove_bundles

    folder = finder.store
    path = folder.finish_removals(bundle)
    if path is not None and not folder.matching(bundle):
        terminal.note("An earlier `rm` was interrupted; what it left is now gone.")
        remove_bundles(finder, [])
    else:
        folder.check_removable(path := folder.find(bundle))
        if not yes:
            _confirm(str(path))
        remove_bundles(finder, [path])
    if as_json:
        terminal.emit_json({"removed": str(path)})
    else:
        terminal.say(f"Deleted {path}")


def _remove_old(
    finder: "RunFinder", age: str, include_signed: bool, yes: bool, as_json: bool
) -> None:
    from agentrr.model.times import parse_moment
    from agentrr.store.removal import bundles_before, remove_bundles
    from agentrr_cli.render.upkeep import print_old_bundles

    moment, catalog = parse_moment("--older-than", age), finder.catalog
    old = bundles_before(catalog, finder.store, moment, include_signed)
    doomed = [bundle for bundle in old if bundle.kept_because is None]
    print_old_bundles(old, moment, to_stderr=as_json)
    what = terminal.plural(len(doomed), "bundle")
    if doomed and not yes:
        _confirm(what)
    remove_bundles(finder, [Path(bundle.path) for bundle in doomed])
    if as_json:
        terminal.emit_json({"removed": [bundle.path for bundle in doomed], "bundles": old})
    elif doomed:
        terminal.say(f"Deleted {what}")
    finish(incomplete=bool(catalog.damaged))


def _confirm(what: str) -> None:
    if not terminal.is_interactive():
        raise AgentrrError(f"this would delete {what} for good; add --yes to do so")
    if not typer.confirm(terminal.visible(f"Delete {what} for good?"), err=True):
        raise AgentrrError("nothing was deleted")
