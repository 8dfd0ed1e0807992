from pathlib import Path

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.options import argument, option
from agentrr_cli.render import terminal


def command(
    reference: str = options.RUN,
    path: str | None = argument("[PATH]", "Such as tool:refund.input.amount or outcome.", None),
    value: str | None = option("TEXT", "Follow this value; with a path, from there."),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Show where a value in a run came from."""
    from agentrr.compare.provenance import provenance
    from agentrr.model import short_id
    from agentrr.store.turns import earlier_turns
    from agentrr_cli.render.provenance import print_provenance, provenance_document

    if path is None and value is None:
        raise AgentrrError("name a path, such as outcome or tool:NAME.input.KEY, or give --value")
    finder = options.finder(store)
    run, bundles = finder.locate(reference)
    earlier = earlier_turns(finder.catalog, run, bundles) if bundles else []
    found = provenance(run, path, value, earlier)
    if as_json:
        terminal.emit_json(provenance_document(found) | {"run": run.run_id})
        return
    print_provenance(found, run)
    first = (found.parts[0] if found.parts and found.is_group else found).likeliest.mention
    where = reference if first.run is run else short_id(first.run.run_id)
    step = [] if first.step in ("input", "outcome") else ["--step", first.step]
    terminal.suggest(options.command_line(store, "show", where, *step))
