import sys
from enum import StrEnum
from pathlib import Path

from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import argument, flag, option
from agentrr_cli.render import terminal
from agentrr_cli.render.terminal import Styled


class QueryFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def command(
    sql: str | None = argument(
        None, "One SELECT, or - for stdin. Without it, list the views.", None
    ),
    form: QueryFormat = option("--format", "How to print the rows.", QueryFormat.TABLE),
    as_csv: bool = flag("--csv", "The same as --format csv."),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Run SQL over every stored run."""
    from agentrr.query.database import open_database
    from agentrr_cli.render.rows import print_csv, print_json, print_table

    form = QueryFormat.JSON if as_json else QueryFormat.CSV if as_csv else form
    catalog = options.finder(store).catalog
    if sql is not None and not catalog.bundles and not catalog.damaged:
        terminal.warn(f"the store {store} is empty")
    with open_database(catalog) as database:
        if sql is None:
            views = database.views()
            columns = ["view", "column", "type"]
            rows = iter([(view, *column) for view, fields in views.items() for column in fields])
        else:
            result = database.select(sys.stdin.read() if sql == "-" else sql)
            columns, rows = result.columns, result.rows
        if form is QueryFormat.JSON:
            print_json(columns, rows)
        elif form is QueryFormat.CSV:
            print_csv(columns, rows)
        elif sql is not None:
            print_table(columns, rows, fit=sys.stdout.isatty())
        else:
            for view, fields in views.items():
                terminal.say(Styled(view, "bold"))
                terminal.wrap(", ".join(name for name, _ in fields), lead="  ")
            example = "SELECT name, count(*) FROM steps WHERE error IS NOT NULL GROUP BY name"
            terminal.suggest(options.command_line(store, "query", example))
    finish(incomplete=bool(catalog.damaged))
