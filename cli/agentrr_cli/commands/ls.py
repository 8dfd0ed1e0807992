from pathlib import Path
from typing import TYPE_CHECKING

import typer

from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import flag, option
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.model.times import Window
    from agentrr.store.catalog import Catalog


def command(
    where: str | None = options.WHERE,
    since: str | None = options.SINCE,
    until: str | None = options.UNTIL,
    limit: int | None = option("N", "Only the newest N.", min=1),
    bundles: bool = flag("--bundles", "List bundles, not runs."),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """List the stored runs, oldest first."""
    from agentrr.model.times import Window

    if bundles and (where or since or until or limit):
        raise typer.BadParameter("--where, --since, --until and --limit choose runs, not bundles")
    window = Window.parse(since, until)
    finder = options.finder(store)
    catalog = finder.newest(limit) if limit and not (where or since or until) else finder.catalog
    if bundles:
        _list_bundles(catalog, as_json)
    else:
        _list_runs(catalog, where, window, limit, as_json)
    options.note_if_empty(catalog, store)
    finish(incomplete=bool(catalog.damaged))


def _list_runs(
    catalog: "Catalog", where: str | None, window: "Window", limit: int | None, as_json: bool
) -> None:
    from agentrr.query.database import open_database
    from agentrr.query.scope import count_undated, list_runs, within
    from agentrr_cli.render.listing import print_runs

    with open_database(catalog) as database:
        runs = list_runs(database, within(window, where), limit)
        undated = count_undated(database, window, where)
    if as_json:
        terminal.emit_json({"runs": runs})
    elif runs:
        print_runs(runs)
    elif catalog.bundles:
        terminal.note("No run matches.")
    options.warn_of_undated(undated)


def _list_bundles(catalog: "Catalog", as_json: bool) -> None:
    from agentrr_cli.render.rows import print_table

    listed, rows = [], []
    for name, summary in catalog.stored.items():
        counts = {"runs": summary.counts.runs, "spans": summary.counts.spans}
        path = str(catalog.folder / name)
        listed.append({"name": name, "path": path, "root": summary.root, **counts})
        rows.append([name, *counts.values(), summary.root])
    if as_json:
        terminal.emit_json({"bundles": listed})
    elif rows:
        print_table(["name", "runs", "spans", "root"], rows, fit=False)
