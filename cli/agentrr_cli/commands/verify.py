import re
from typing import Annotated

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import terminal
from agentrr_cli.exits import finish
from agentrr_cli.options import DEFAULT_STORE, JsonOption, StoreOption, WorkersOption


def command(
    bundles: Annotated[
        list[str] | None, typer.Argument(metavar="[BUNDLE]...", help="Default: the whole store.")
    ] = None,
    root: Annotated[
        str | None, typer.Option(metavar="HEX", help="The root that the bundle must have.")
    ] = None,
    workers: WorkersOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Recompute every hash of a bundle, and report any damage."""
    from agentrr.bundle.verify import verify
    from agentrr.store.folder import Store
    from agentrr_cli.render.verdicts import print_verdicts

    if root is not None and not re.fullmatch(r"[0-9a-f]{64}", root := root.strip().lower()):
        raise AgentrrError("--root takes all 64 hex digits of a root, as `ingest` printed it")
    folder = Store(store)
    paths = [folder.find(bundle) for bundle in bundles] if bundles else folder.bundles()
    if not paths:
        raise AgentrrError(f"nothing to verify: the store {store} holds no bundle")
    if root is not None and len(paths) > 1:
        raise AgentrrError(f"--root is for one bundle, and there are {len(paths)}; name one")
    if not bundles:
        folder.forget()  # so that later answers rest on nothing that was not checked here
    with terminal.progress() as progress:
        verdicts = [verify(path, root, workers, progress) for path in paths]
    ok = all(verdict.ok for verdict in verdicts)
    if as_json:
        terminal.emit_json({"ok": ok, "bundles": verdicts})
    else:
        print_verdicts(verdicts, anchored=root is not None)
    finish(finding=not ok)
