from pathlib import Path

from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import flag, option
from agentrr_cli.render import terminal


def command(
    where: str | None = option("SQL", "A condition over the `runs` view."),
    fail_on: list[str] | None = option(
        "PATTERN", "Exit 1 if a run shows it; `any` is every failure."
    ),
    listed: str | None = option("--list PATTERN", "List the runs of a pattern or a group."),
    success: str | None = option("SQL", "When a run passed; ranks groups by how their runs fare."),
    limit: int = option("N", "Groups to print.", 15, min=1),
    include_forks: bool = flag("--include-forks", "Count forked runs too."),
    store: Path = options.STORE,
    config: Path | None = options.CONFIG,
    as_json: bool = options.JSON,
) -> None:
    """Group the failures of many runs by pattern, and rank them."""
    from agentrr.analysis.triage.groups import triage_store
    from agentrr.analysis.triage.patterns import triage_request
    from agentrr.query.scope import Scope
    from agentrr.settings import load_settings
    from agentrr_cli.render.triage import TriageView, print_hits

    selectors = [word.strip() for text in fail_on or () for word in text.split(",")]
    scope = Scope(where, include_forks)
    request = triage_request(scope, load_settings(config), selectors, listed, success)
    catalog = options.finder(store).catalog
    found, hits, failed_on = triage_store(catalog, request)
    view = TriageView(found, request, store)
    if hits is not None:
        print_hits(hits, as_json)
    elif as_json:
        terminal.emit_json(view.document() | {"failed_on": list(failed_on)})
    else:
        view.print(limit)
    for selector, groups in failed_on.items():
        terminal.note(f"--fail-on {selector}: found in {terminal.plural(len(groups), 'group')}")
    finish(finding=bool(failed_on), incomplete=bool(catalog.damaged))
