from agentrr_cli import options, terminal
from agentrr_cli.options import DEFAULT_STORE, JsonOption, RunArgument, StoreOption


def command(
    reference: RunArgument, store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False
) -> None:
    """Play a run back step by step."""
    from agentrr_cli.render.documents import run_document
    from agentrr_cli.render.playback import browse, play

    run = options.finder(store).run(reference)
    if as_json:
        terminal.emit_json(run_document(run))
    elif terminal.is_interactive():
        browse(run)
    else:
        play(run)
