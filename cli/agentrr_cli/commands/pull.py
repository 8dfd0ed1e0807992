from pathlib import Path

from agentrr_cli import options
from agentrr_cli.options import argument, flag, option
from agentrr_cli.render import terminal


def command(
    platform: str = argument("PLATFORM", "langfuse, langsmith, phoenix, jaeger or tempo."),
    traces: list[str] | None = option("--trace ID", "This trace; may be repeated."),
    session: str | None = option("ID", "The traces of this session or thread."),
    since: str | None = options.SINCE,
    until: str | None = options.UNTIL,
    url: str | None = option("--url URL", "The server; default from the platform's variables."),
    project: str | None = option(
        "--project --service NAME", "The project to look in; for Jaeger and Tempo, the service."
    ),
    output: Path | None = option("--output -o PATH", "Write here, not into the store."),
    name: str | None = option("--name", "Name the bundle, and the run if there is just one."),
    strict: bool = flag("--strict", "Write nothing if any record is unreadable."),
    store: Path = options.STORE,
    as_json: bool = options.JSON,
) -> None:
    """Fetch traces from a tracing platform into one bundle.

    Keys come from the platform's usual variables, such as LANGFUSE_PUBLIC_KEY and
    LANGFUSE_SECRET_KEY, LANGSMITH_API_KEY or PHOENIX_API_KEY.
    """
    import os

    from agentrr.ingest.options import IngestOptions
    from agentrr.model.times import Window
    from agentrr.pull.job import TraceChoice, pull
    from agentrr.store.folder import StoreFolder
    from agentrr_cli.commands.ingest import print_result
    from agentrr_formats.remote.registry import platform_named

    kind = platform_named(platform)
    selection = TraceChoice(traces or (), session, Window.parse(since, until))
    source = kind(url, project, os.environ)
    settings = IngestOptions(name=name, strict=strict)
    with terminal.progress() as progress:
        destination, readers = output or StoreFolder(store), options.readers()
        report = pull(source, selection, readers, destination, settings, terminal.warn, progress)
    print_result(report, output or store, as_json)
