from pathlib import Path
from typing import TYPE_CHECKING

from agentrr.errors import AgentrrError
from agentrr_cli import options
from agentrr_cli.options import argument, flag, option
from agentrr_cli.options.cluster import CLUSTER, chosen_workers
from agentrr_cli.render import terminal

if TYPE_CHECKING:
    from agentrr.ingest.report import IngestReport


def command(
    paths: list[str] = argument(
        "PATH...", "Files, folders, zips, s3:// or gs:// prefixes, a bundle, or - for stdin."
    ),
    output: Path | None = option("--output -o PATH", "Write here, not into the store."),
    name: str | None = option("--name", "Name the bundle, and the run if there is just one."),
    format_name: str | None = option("--format NAME", "Do not detect the format."),
    map_file: Path | None = option("--map FILE", "Say which keys of a log mean what, in TOML."),
    encoding: str | None = option("NAME", "Do not detect the encoding of text files."),
    run_by: str | None = option("KEY", "Join traces by an attribute, `session` or `file`."),
    strict: bool = flag("--strict", "Write nothing if any record is unreadable."),
    dry_run: bool = flag("--dry-run", "Show what would be read from where; keep nothing."),
    workers: int | None = options.WORKERS,
    cluster: str | None = CLUSTER,
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Read traces and logs into one bundle."""

    from msgspec.structs import asdict

    from agentrr import api
    from agentrr.ingest import job
    from agentrr.ingest.object_storage import is_object_url
    from agentrr.ingest.options import IngestOptions
    from agentrr.store.folder import prepare_folder
    from agentrr.text.decoding import read_text
    from agentrr_cli.render.ingested import print_dry_run, warn_about

    if dry_run:
        mapping = read_text(map_file, terminal.warn) if map_file else None
        settings = IngestOptions(
            format_name, name, strict, workers, mapping=mapping, run_by=run_by, encoding=encoding
        )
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
    finder = options.finder(store)
    destination = output or finder.store
    local = [Path(path) for path in paths if not is_object_url(path)]
    with (
        chosen_workers(workers, cluster, local, prepare_folder(destination)) as chosen,
        terminal.progress() as progress,
    ):
        report = api.Store(lambda: finder, progress=progress).ingest(
            paths,
            name=name,
            format=format_name,
            map=map_file,
            encoding=encoding,
            run_by=run_by,
            strict=strict,
            output=output,
            workers=chosen,
        )
    print_result(report, output or store, as_json)


def print_result(report: "IngestReport", store: Path, as_json: bool) -> None:
    """How a command that wrote a bundle ends. `store` may be that bundle."""
    from agentrr.ingest.job import name_new_runs
    from agentrr_cli.render.ingested import print_report, warn_about

    warn_about(report)
    references = name_new_runs(options.finder(store), report)
    if as_json:
        terminal.emit_json(report)
        return
    print_report(report, references)
    words = {1: ["show", *references], 2: ["diff", *references]}.get(report.runs, ["ls"])
    terminal.suggest(options.command_line(store, *words))
