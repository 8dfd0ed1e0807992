import re
from pathlib import Path

from agentrr_cli import options
from agentrr_cli.exits import finish
from agentrr_cli.options import argument, flag, option
from agentrr_cli.render import terminal

# What a person is shown unless they ask for more. Scripts get everything.
_RUNS_SHOWN, _MATCHES_SHOWN = 20, 5


def command(
    text: str = argument("TEXT", "What to find, such as an order number or an e-mail address."),
    ignore_case: bool = flag("--ignore-case -i", "Take upper and lower case as the same."),
    is_regex: bool = flag("--extended-regexp -E", "TEXT is a regular expression."),
    names_only: bool = flag("--list -l", "Print only the runs, one a line."),
    where: str | None = options.WHERE,
    since: str | None = options.SINCE,
    until: str | None = options.UNTIL,
    limit: int | None = option("N", "Only the newest N runs that match.", min=1),
    max_count: int | None = option("--max-count -m N", "At most N matches of each run.", min=1),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Find the runs that hold a text, in any field.

    Exits 0 if it is found and 1 if not.
    """
    from agentrr.model.times import Window
    from agentrr.query.pattern import Pattern
    from agentrr.query.search import search
    from agentrr.store.references import reference_to
    from agentrr_cli.render.found import found_document, print_found

    pattern, window = Pattern(text, ignore_case, is_regex), Window.parse(since, until)
    catalog = options.finder(store).catalog
    is_read = not (as_json or names_only)
    limit = limit or (_RUNS_SHOWN if is_read else None)
    with terminal.progress() as progress:
        result = search(catalog, pattern, where, window, limit, is_read or as_json, progress)
    if as_json:
        terminal.emit_json(found_document(result, max_count))
    elif names_only:
        for run in terminal.until_pipe_closes(result.runs):
            is_one_word = re.fullmatch(r"[\w.-]+", run.name or "", re.ASCII)  # even to a shell
            terminal.say(reference_to(catalog, run.id, run.name if is_one_word else None))
    elif result.runs:
        print_found(result, max_count or _MATCHES_SHOWN)
        newest = reference_to(catalog, result.runs[-1].id, result.runs[-1].name)
        terminal.suggest(options.command_line(store, "show", newest))
    options.warn_of_undated(result.undated)
    options.note_if_empty(catalog, store)
    if catalog.bundles and not result.runs:
        if is_read:
            has_case = not ignore_case and text.lower() != text.upper()
            terminal.note("No run matches." + (" -i ignores case." if has_case else ""))
        current = catalog.bundles.keys() - catalog.replaced
        if unread := sum(catalog.bundles[name].counts.rejected for name in current):
            records = terminal.plural(unread, "record")
            terminal.warn(f"did not search {records} that ingest could not read")
    finish(finding=not result.runs, incomplete=bool(catalog.damaged) or not catalog.bundles)
