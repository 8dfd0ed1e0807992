from typing import Annotated

import typer

from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import DEFAULT_STORE, ConfigOption, JsonOption, StoreOption
from agentrr_cli.render import terminal


def command(
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="A condition over the `runs` view.")
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Exit 1 if a run shows it; `any` is every failure."),
    ] = None,
    listed: Annotated[
        str | None,
        typer.Option("--list", metavar="PATTERN", help="List the runs of a pattern or a group."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Groups to print.")] = 15,
    include_forks: Annotated[
        bool, typer.Option("--include-forks", help="Count forked runs too.")
    ] = False,
    store: StoreOption = DEFAULT_STORE,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Group the failures of many runs by pattern, and rank them."""
    from agentrr.analysis.scope import Scope
    from agentrr.analysis.triage.groups import checked_selector, hits_of, triage
    from agentrr.analysis.triage.patterns import own_patterns
    from agentrr.query.database import open_database
    from agentrr.settings import load_settings
    from agentrr_cli.render.triage import TriageView, print_hits

    settings = load_settings(config)
    own = own_patterns(settings)
    gates = [checked_selector(w.strip(), own) for text in fail_on or () for w in text.split(",")]
    listed = None if listed is None else checked_selector(listed, own)
    scope = Scope(where, include_forks)
    catalog = options.finder(store).catalog
    with open_database(catalog) as database:
        found = triage(database, scope, own)
        hits = None if listed is None else hits_of(database, listed)
    view = TriageView(found, scope, store, settings.path if settings and own else None)
    tripped = {gate: groups for gate in gates if (groups := found.matching(gate))}
    if hits is not None:
        print_hits(hits, as_json)
    elif as_json:
        terminal.emit_json(view.document() | {"failed_on": list(tripped)})
    else:
        view.print(limit)
    for gate, groups in tripped.items():
        terminal.note(f"--fail-on {gate}: found in {terminal.plural(len(groups), 'group')}")
    finish(finding=bool(tripped), incomplete=bool(catalog.damaged))
