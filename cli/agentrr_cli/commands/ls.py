from pathlib import Path
from typing import TYPE_CHECKING

import typer

from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import flag, option
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.store.catalog import Catalog


def command(
    where: str | None = option("SQL", "A condition over the `runs` view."),
    limit: int | None = option("N", "Only the newest N.", min=1),
    bundles: bool = flag("--bundles", "List bundles, not runs."),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """List the stored runs, oldest first."""
    if bundles and (where or limit):
        raise typer.BadParameter("--where and --limit choose runs, not bundles")
    catalog = options.finder(store).catalog
    if bundles:
        _list_bundles(catalog, as_json)
    else:
        _list_runs(catalog, where, limit, as_json)
    options.note_if_empty(catalog, store)
    finish(incomplete=bool(catalog.damaged))


def _list_runs(catalog: "Catalog", where: str | None, limit: int | None, as_json: bool) -> None:
    from agentrr.model import short_id
    from agentrr.model.times import format_time
    from agentrr.query.database import open_database
    from agentrr.query.scope import list_runs
    from agentrr_cli.render.rows import print_table

    with open_database(catalog) as database:
        runs = list_runs(database, where, limit)
    if as_json:
        terminal.emit_json({"runs": runs})
    elif runs:
        outcome_width = max(terminal.width() - max(len(run.name or "") for run in runs) - 48, 24)
        rows = []
        for run in runs:
            started = "-" if run.start_ns is None else format_time(run.start_ns)[:16]
            origin = "" if run.origin == "exported" else f"[{run.origin}] "
            outcome = terminal.abridge(origin + (run.outcome or "-"), outcome_width)
            names = short_id(run.id), run.name or "-"
            rows.append([*names, started.replace("T", " "), run.llm_calls, run.tool_calls, outcome])
        print_table(["id", "name", "started (UTC)", "llm", "tools", "outcome"], rows, fit=False)
    elif catalog.bundles:
        terminal.note("No run matches.")


def _list_bundles(catalog: "Catalog", as_json: bool) -> None:
    from agentrr_cli.render.rows import print_table

    listed, rows = [], []
    for name, summary in catalog.bundles.items():
        counts = {"runs": summary.counts.runs, "spans": summary.counts.spans}
        path = str(catalog.folder / name)
        listed.append({"name": name, "path": path, "root": summary.root, **counts})
        rows.append([name, *counts.values(), summary.root])
    if as_json:
        terminal.emit_json({"bundles": listed})
    elif rows:
        print_table(["name", "runs", "spans", "root"], rows, fit=False)
