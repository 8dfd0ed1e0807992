"""The entry point: the commands, and the one place where errors become exit codes."""

import importlib
import os
import pkgutil
import sys
from pathlib import Path

import typer

from agentrr import __version__
from agentrr.defaults import CONFIG_VARIABLE, STORE_VARIABLE
from agentrr.errors import AgentrrError
from agentrr.process import allow_deep_json
from agentrr_cli import commands
from agentrr_cli.exits import CANNOT, INTERRUPTED
from agentrr_cli.options import flag, option
from agentrr_cli.render import terminal

# The main job comes first in the help, in its own order.
_FIRST = ("ingest", "ls", "show", "diff", "bisect_divergence", "replay", "verify", "query")


def application(first_word: str | None = None) -> typer.Typer:
    """The Typer app. To start faster, it has only the command that `first_word` names, if any.

    Each module of `commands` defines one: its `command` function, or its `app` of subcommands.
    """
    app = typer.Typer(
        name="agentrr",
        callback=_shared_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        epilog="Exit codes: 0 done, the same or intact; 1 a finding; 2 could not do the job.",
    )
    found = {module.name for module in pkgutil.iter_modules(commands.__path__)}
    modules = {name.replace("_", "-"): name for name in [*_FIRST, *sorted(found - set(_FIRST))]}
    for name in [first_word] if first_word in modules else modules:
        module = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name, cls=getattr(module, "CLASS", None))(module.command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        terminal.say(f"agentrr {__version__}")
        raise typer.Exit


def _shared_options(
    store: Path | None = option("DIR", "The folder of bundles."),
    config: Path | None = option("FILE", "The settings file."),
    version: bool = flag("--version", "Print the version.", callback=_print_version, is_eager=True),
) -> None:
    """Find out why two runs of an AI agent decided differently, from their exported traces."""
    # Through the environment, these reach the command's options and any program that it starts.
    for variable, value in ((STORE_VARIABLE, store), (CONFIG_VARIABLE, config)):
        if value is not None:
            os.environ[variable] = str(value)


def main() -> None:
    allow_deep_json()
    try:
        terminal.prepare()
        try:
            application(*sys.argv[1:2])(prog_name="agentrr")
        finally:
            terminal.flush()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        # Even a bug exits 2: a script would take Python's own 1 for a finding.
        if os.environ.get("AGENTRR_DEBUG") and not isinstance(error, AgentrrError):
            sys.excepthook(type(error), error, error.__traceback__)
        terminal.fail(_explain(error))
        sys.exit(CANNOT)


def _explain(error: Exception) -> str:
    if isinstance(error, AgentrrError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"internal error, {type(error).__name__}: {error}\nAGENTRR_DEBUG=1 shows where."
