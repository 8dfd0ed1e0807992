from pathlib import Path
from typing import Annotated

import typer

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.options import DEFAULT_STORE, JsonOption, StoreOption, WorkersOption
from agentrr_cli.options.cluster import ClusterOption, chosen_workers
from agentrr_cli.render import terminal


def command(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Files, folders, zips, a bundle, or - for stdin."),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="Write here, not into the store."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Name the bundle, and the run if there is just one.")
    ] = None,
    format_name: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help="Do not detect the format.")
    ] = None,
    map_file: Annotated[
        Path | None,
        typer.Option("--map", metavar="FILE", help="Say which keys of a log mean what, in TOML."),
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Do not detect the encoding of text files.")
    ] = None,
    run_by: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Join traces by an attribute, `session` or `file`."),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Write nothing if any record is unreadable.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be read from where; keep nothing.")
    ] = False,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Read traces and logs into one bundle."""
    from dataclasses import replace

    from msgspec.structs import asdict

    from agentrr.ingest import job
    from agentrr.ingest.options import IngestOptions
    from agentrr.store.folder import Store, prepared
    from agentrr.text.decoding import read_text
    from agentrr_cli.render.ingested import print_dry_run, print_report, warn_about

    mapping = read_text(map_file, terminal.warn) if map_file else None
    settings = IngestOptions(
        format_name, name, strict, workers, mapping=mapping, run_by=run_by, encoding=encoding
    )
    if dry_run:
        if cluster is not None:
            raise AgentrrError("--dry-run works on this machine alone; leave out --cluster")
        with terminal.progress() as progress:
            report = job.dry_run(paths, options.readers(), settings, progress)
        warn_about(report)
        if as_json:
            terminal.emit_json(asdict(report) | {"bundle": None})
        else:
            print_dry_run(report)
        return
    destination = output or Store(store)
    with (
        chosen_workers(workers, cluster, map(Path, paths), prepared(destination)) as chosen,
        terminal.progress() as progress,
    ):
        settings = replace(settings, workers=chosen)
        report = job.ingest(paths, options.readers(), destination, settings, progress)
    warn_about(report)
    references = job.name_new_runs(options.finder(output or store), report)
    if as_json:
        terminal.emit_json(report)
        return
    print_report(report, references)
    words = {1: ["show", *references], 2: ["diff", *references]}.get(report.runs, ["ls"])
    terminal.suggest(options.command_line(output or store, *words))
