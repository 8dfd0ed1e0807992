from pathlib import Path

from agentrr_cli import options
from agentrr_cli.options import flag, option
from agentrr_cli.render import terminal


def command(
    reference: str = options.RUN,
    label: str | None = option("--step LABEL", "One step, such as llm#2 or tool:search."),
    full: bool = flag("--full", "Abridge nothing in a step."),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Show a run, or what the agent knew at one step."""
    from agentrr.model.paths import find_step
    from agentrr_cli.render.documents import run_document, step_document
    from agentrr_cli.render.run import print_heading, print_tree
    from agentrr_cli.render.step import print_step

    run = options.finder(store).run(reference)
    step = None if label is None else find_step(run, label)
    if as_json:
        terminal.emit_json(run_document(run) if step is None else step_document(run, step))
    elif step is not None:
        print_step(run, step, full)
    else:
        print_heading(run)
        terminal.say()
        print_tree(run)
        if steps := run.steps:
            step = next((step for step in steps if step.error is not None), steps[-1])
            terminal.suggest(options.command_line(store, "show", reference, "--step", step.label))
